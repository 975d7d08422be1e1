"""Several real peers, and what their operator sees and does."""

import json

from tests.operating.shop import PROBES, chances, gap, orders, settle, start
from tests.peers import wait_until


def three_sites(peers, rows):
    first = start(peers, "north")
    sites = [first, *(start(peers, name, join=[first]) for name in ("south", "west"))]
    wait_until(lambda: all(len(site.client.sites()) == 3 for site in sites))
    for seed, site in enumerate(sites):
        site.client.learn(orders(rows, seed))
    settle(sites, 3 * rows)
    return sites


def states(peer):
    return {site["name"]: site["state"] for site in peer.client.sites()}


def test_an_operator_undoes_the_rows_that_one_site_released(peers, cli):
    north, south, west = sites = three_sites(peers, 800)
    yesterday, before, shared = (
        north.client.predict(PROBES).version,
        chances(north),
        chances(north, shared=True),
    )

    bad = orders(800, 7, inverted=True)
    west.client.learn(bad)
    wait_until(lambda: states(north)["west"] == "held")
    wait_until(lambda: "west" in cli(north, "events"))
    assert "price" in next(event for event in west.client.events() if event["kind"] == "held")["columns"]
    assert "Released" in cli(west, "sites", "release")
    settle(sites, 3200)
    assert gap(chances(north, shared=True), shared) > 0.08

    assert "shared after all" in cli(north, "events")
    assert yesterday in cli(north, "versions")
    cli(north, "pin", yesterday)
    assert (chances(north) == before).all()
    cli(north, "sites", "exclude", "west")
    settle(sites, 1600)
    assert gap(chances(south, shared=True), shared) < 0.03
    assert states(south) == {"north": "active", "south": "active", "west": "excluded"}
    wait_until(lambda: "excluded" in west.status()["diagnosis_codes"])

    north.kill()
    north = sites[0] = start(peers, "north", state=north.state, join=[south])
    assert north.client.predict(PROBES).version == yesterday and (chances(north) == before).all()
    assert "(pinned)" in cli(north, "status") and "excluded" in cli(north, "sites")

    assert "forgot 800 rows" in cli(west, "forget", "-", input="".join(f"{row['order']}\n" for row in bad))
    cli(south, "sites", "include", "west")
    settle(sites, 2400)
    cli(north, "unpin")
    assert north.status()["pinned"] is None
    assert gap(chances(north), before) < 0.02
    for site in sites:
        assert gap(chances(site), shared) < 0.03
        assert gap(chances(site, shared=True), shared) < 0.02 and not site.status()["diagnosis"]
    events = [(e["kind"], *e["sites"]) for e in json.loads(cli(north, "events", "--json"))["events"]]
    assert events == [
        ("held", "west"),
        ("release", "west"),
        ("pin", "north"),
        ("exclude", "west"),
        ("include", "west"),
        ("unpin", "north"),
    ]


def test_a_drift_is_told_by_its_sites_columns_and_direction(peers, cli):
    sites = three_sites(peers, 600)
    for step in range(4):
        for at, site in enumerate(sites):
            site.client.learn(orders(150, 10 + 3 * step + at, price_effect=-2.0))

    def drift():
        return next((e for e in sites[0].client.events() if e["kind"] == "drift" and e["columns"]), None)

    wait_until(lambda: drift() and drift()["columns"] == ["price"])
    change = {"column": "price", "value": None, "class": "yes", "direction": "down", "reversed": True}
    assert drift()["changes"] == [change]
    assert len(set(drift()["sites"]) & {"north", "south", "west"}) >= 2
    assert "high price now counts against 'yes'" in cli(sites[0], "events")


def test_a_small_site_sees_what_it_gains_also_after_a_restart(peers, cli):
    large = start(peers, "large")
    large.client.learn(orders(3000, 0))
    small = start(peers, "small", join=[large])
    settle([large, small], 3000)
    assert small.client.quality()["alone"]["log_loss"] is None
    for seed in range(1, 6):
        small.client.learn(orders(20, seed))
    quality = small.client.quality()
    assert [quality[name]["rows"] for name in ("site", "shared", "alone")] == [100] * 3
    assert (
        max(quality["site"]["log_loss"], quality["shared"]["log_loss"]) < quality["alone"]["log_loss"] - 0.03
    )
    assert sum(point["rows"] for point in quality["history"]) == 100
    assert "recall of yes" in cli(small, "quality")
    small.stop()
    assert start(peers, state=small.state).client.quality() == quality
