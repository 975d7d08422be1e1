import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from peer.client import BadRows
from peer.daemon.config import Limits
from peer.daemon.pending import Pending
from peer.daemon.store import Store
from peer.daemon.stored_rows import StoredBatch, StoredRows
from peer.schema.times import to_seconds
from tests.operating.shop import chances, gap, orders, settle, start
from tests.peers import wait_until


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


def stored(peer):
    peer.stop()
    with closing(sqlite3.connect(peer.state / "state.db")) as db:
        return StoredRows.read(
            db.execute("SELECT last_row, value, time, details FROM batches ORDER BY last_row")
        )


def test_the_model_matches_one_that_never_had_the_forgotten_tenth(peers):
    rows = orders(3000, 0)
    # All of one class, so that keeping them would show.
    gone = {row["order"] for row in [row for row in rows if row["returned"] == "yes"][::4][:300]}
    site, never = start(peers), start(peers)
    other = start(peers, join=[site])
    site.client.learn(rows)
    never.client.learn([row for row in rows if row["order"] not in gone])
    settle([site, other], 3000)
    settle([never], 2700)
    assert gap(chances(other), chances(never, shared=True)) > 0.02
    answer = site.client.forget([*gone, "nobody"])
    assert (answer.forgotten, answer.unknown) == (300, ["nobody"])
    site.kill()
    site = start(peers, state=site.state, join=[other])
    settle([site, other], 2700)
    for peer in (site, other):
        assert gap(chances(peer), chances(never, shared=True)) < 0.012


def test_a_forgotten_row_leaves_no_trace_on_the_disk(peers):
    peer, rows = start(peers), orders(500, 0)
    peer.client.learn(rows)
    settle([peer], 500)
    peer.client.learn({"order": "person-1", "price": 71.234567, "country": "Atlantis", "returned": "no"})
    peer.client.predict([{"price": 72.345678}, {"price": 73.456789}], ids=["person-2", "person-3"])
    peer.client.label(["person-3"], ["yes"])
    traces = [
        b"person-",
        b"Atlantis",
        b"71.234567",
        b"72.345678",
        b"73.456789",
        repr(rows[7]["price"]).encode(),
    ]
    assert all(trace in on_disk(peer.state) for trace in traces)
    assert peer.client.forget(["person-1", "person-2", "person-3", "0-7"]).forgotten == 4
    assert not [trace for trace in traces if trace in on_disk(peer.state) + peer.log().encode()]
    assert peer.client.label(["person-2"], ["no"]).unknown == ["person-2"]
    assert peer.status()["pending_rows"] == 0 and peer.client.forget(["0-7"]).unknown == ["0-7"]
    assert stored(peer).numbers.tolist() == [number for number in range(500) if number != 7]
    peer = start(peers, state=peer.state)
    peer.client.learn(orders(40, 1))
    assert peer.status()["rows_accepted"] == 542


async def test_records_that_sqlite_has_moved_leave_no_trace_either(tmp_path):
    store, rng = Store(tmp_path, Limits(row_bytes=40_000)), np.random.default_rng(0)
    names = [f"person-{number:04}" for number in rng.permutation(3000)]
    for at in range(0, 3000, 10):
        ids = names[at : at + 10]
        json_rows = json.dumps([{"note": name, "class": "a"} for name in ids]).encode()
        await store.append([StoredBatch(10, json_rows, None, ids)], lambda places: None, None)
    await store.pending.hold(
        [Pending(name, None, name.encode() * rng.integers(1, 30), 1.0) for name in names], 1.0
    )
    for part in np.array_split(rng.permutation(names), 5)[:4]:
        assert await store.forget(part.tolist()) == set(part)
        await store.wipe()
        disk = on_disk(tmp_path)
        assert not [name for name in part if name.encode() in disk]
    await store.thin("class")
    await store.close()
    store = Store(tmp_path)  # which checks the whole file
    assert (store.rows_accepted, store.pending.count, len(store.removed)) == (3000, 600, 2400)
    await store.close()


def test_an_id_that_comes_again_replaces_its_row_and_a_label_can_be_corrected(peers):
    peer = start(peers)
    rows = [{"price": price, "returned": "no"} for price in (1, 2, 3, 4)]
    assert peer.post("/v1/learn", {"rows": rows, "ids": ["a", "b", 7, "a"]}) == {"accepted": 4}
    peer.client.learn([{"price": 5}], ["yes"], ids=["7"])
    assert peer.client.label(["a", "b"], ["no", "yes"]).unknown == ["a"]
    with pytest.raises(BadRows, match="2 ids for 1 rows"):
        peer.client.learn(rows[:1], ids=["c", "d"])
    assert [(row["price"], row["returned"]) for row in stored(peer).rows] == [
        (4, "no"),
        (5, "yes"),
        (2, "yes"),
    ]


def with_an_accident(peers):
    first = start(peers, "first")
    sites = [first, start(peers, join=[first])]
    for seed, site in enumerate(sites):
        site.client.learn(orders(600, seed))
    settle(sites, 1200)
    bad = orders(300, 5, inverted=True)
    first.client.learn(bad)
    return sites, bad


def test_held_rows_that_are_forgotten_are_held_no_more(peers):
    sites, bad = with_an_accident(peers)
    first = sites[0]
    wait_until(lambda: first.status()["rows_held"])
    first.client.forget([row["order"] for row in bad])
    wait_until(lambda: not first.status()["rows_held"], 10)
    settle(sites, 1200)


def test_the_count_of_held_rows_falls_as_some_are_forgotten(peers):
    sites, bad = with_an_accident(peers)
    first = sites[0]
    wait_until(lambda: first.status()["rows_held"] == 300)
    first.client.forget([row["order"] for row in bad[::3]])
    wait_until(lambda: first.status()["rows_held"] == 200, 10)
    wait_until(lambda: {site["name"]: site["held"] for site in sites[1].client.sites()}["first"] == 200, 10)
    first.kill()
    first = start(peers, state=first.state, join=sites[1:])
    wait_until(lambda: first.status()["rows_held"] == 200, 10)
    assert first.client.release() == 200


def test_a_table_is_fed_with_its_ids_and_times(peers, cli, tmp_path):
    table = tmp_path / "rows.csv"
    table.write_text(
        "Nr,when,x,y\n007,2024-03-01,1.5,a\n8,2024-01-01T01:00+01:00,2.5,b\n9,2999-01-01,3.5,a\n10,,4.5,b\n"
    )
    init = ["init", "--from", table, "--label", "y", "--out", tmp_path / "timed", "--force"]
    assert "when the row happened" in cli(None, *init, "--id", "nr", "--time", "when")
    assert "'y' can be only one of" in cli(None, *init, "--id", "y", code=2)
    peer = start(peers, cluster_dir=tmp_path / "timed")
    cli(peer, "feed", table)
    with table.open("a") as file:
        file.write("11,soon,5.5,a\n")
    assert "line 6, column 'when': 'soon' is not a time" in cli(peer, "feed", table, code=2)
    assert "'soon' is not a time" in cli(None, *init, "--time", "when", code=2)
    with pytest.raises(BadRows, match="row 1, column 'when'"):
        peer.client.predict([{"x": 1}, {"x": 1, "when": "soon"}], ids=[1, 2])
    wait_until(peer.client.ready)
    peer.client.predict({"x": 6.5, "when": 1_000_000_000}, ids=["late"])
    peer.client.label(["late"], ["a"])
    assert "forgot 1 row." in cli(peer, "forget", "007")
    rows = stored(peer)
    assert [row["x"] for row in rows.rows] == [2.5, 3.5, 4.5, 6.5]
    assert rows.times[[0, 3]].tolist() == [1_704_067_200, 1_000_000_000]
    assert rows.times[1] == pytest.approx(rows.times[2], abs=1e-3)  # the future counts as now


def test_a_backfill_from_before_a_drift_is_history(peers):
    def dated(rows, day):
        # One time for all, as a drift drops its first group of rows if some of them precede its onset.
        return [row | {"placed": f"2024-01-{day:02}T00:00:00"} for row in rows]

    peer = start(peers)
    peer.client.learn(dated(orders(600, 0), 10))
    settle([peer], 600)
    peer.client.learn(dated(orders(600, 1, price_effect=-2.0), 20))
    wait_until(lambda: peer.status()["drifts"] == 1)
    settle([peer], 600)
    now = chances(peer)
    peer.client.learn(dated(orders(2000, 2), 5))
    cycles = peer.status()["cycles"]
    wait_until(lambda: peer.status()["cycles"] > cycles + 20)
    assert gap(chances(peer), now) < 0.03 and peer.status()["drifts"] == 1


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "2024-01-31",
            "2024-01-31T01:00:00+01:00",
            "2024/1/31 0:00",
            "31.01.2024",
            "2024-01-31 00:00:00 UTC",
        ),
        *(20240131, 1706659200, "1706659200.0", 1706659200_000, 1706659200 * 10**9),
    ],
)
def test_times_are_read_however_they_are_written(cell):
    assert to_seconds(cell) == 1706659200


@pytest.mark.parametrize("cell", ["01/02/2024", "2024-13-01", True, 1e300, "1e999"])
def test_what_is_not_plainly_a_time_is_refused(cell):
    with pytest.raises(ValueError, match="is not a time"):
        to_seconds(cell)
