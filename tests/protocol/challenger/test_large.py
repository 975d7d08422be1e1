"""A cluster so large that its sites take turns at everything that they publish."""

import numpy as np
import pytest

from peer.protocol import wire
from peer.protocol.challenger import Config
from peer.protocol.challenger.census import ROUND, Census
from peer.protocol.packet import ANSWER
from tests.protocol.challenger.sites import SLOPES, Sites, error, plane

PEERS = 300
RATE = 2 * Config().rate  # summaries and reports


@pytest.fixture
def sites():
    sites = Sites(PEERS, linear=True)
    sites.run(15)
    assert all(sites[site]._turns.large for site in range(PEERS))
    return sites


def written(sites, cycles, draw=lambda _: None):
    """How many records the whole cluster writes in each cycle."""

    def count():
        return sum(
            record is not None and record.stamp >= sites.cycle - 1
            for node in sites.nodes
            for record in (node.method._replica.records.get(node.identity, topic) for topic in (0, 1, 5))
        )

    return np.array(sites.stream(cycles, draw, count))


def is_bounded(counts):
    return counts.mean() < 2 * RATE and np.convolve(counts, np.ones(10)).max() < 35 * RATE


def test_sites_that_load_together_publish_at_a_bounded_rate_and_all_count_in_the_end(sites):
    rng, sizes = np.random.default_rng(0), []
    for site in range(PEERS):
        sites.feed(site, *plane(rng, 32))
    sites.link = lambda _, __, packet: not sizes.append(wire.size(packet))
    counts = written(sites, 30)
    sites.link = None
    assert is_bounded(counts) and max(sizes) <= wire.DATAGRAM
    assert error(sites[0].model, *plane(rng, 2000)) < 0.05
    sites.run(90)
    assert sum(sites.reports("waiting")) == 0
    sites.run(40)  # in which the last peers find their gaps among the older records
    assert {sites[site].shared_model.age for site in range(PEERS)} == {32 * PEERS}

    late = sites.add_peer()
    sites.run(10)
    assert sites[late].shared_model.age == 32 * PEERS


def test_a_drift_is_followed_at_the_same_rate(sites):
    rng = np.random.default_rng(0)
    sites.stream(30, lambda _: plane(rng, 2))
    counts = written(sites, 50, lambda _: plane(rng, 2, -SLOPES))
    assert is_bounded(counts) and set(sites.reports("drifts")) == {1}
    assert max(error(sites[site].model, *plane(rng, 1000, -SLOPES)) for site in range(20)) < 0.1


def test_the_only_site_with_rows_does_not_wait_for_a_whole_round_of_turns(sites):
    for site in range(3):
        sites.feed(site, *plane(np.random.default_rng(site), 64))
        sites.run(30)
        assert sites[PEERS - 1].shared_model.age == 64 * (site + 1)


def test_nor_does_a_site_with_many_rows_in_a_busy_cluster(sites):
    rng = np.random.default_rng(0)
    for site in range(3, PEERS):
        sites.feed(site, *plane(rng, 16))
    sites.run(10)
    for site in range(3):
        sites.feed(site, *plane(rng, 2000))
    sites.run(30)
    assert sites[PEERS - 1].shared_model.age > 6000


def test_a_forgotten_row_does_not_wait_for_a_turn(sites):
    sites.feed(0, *plane(np.random.default_rng(0), 64))
    sites.run(25)
    sites[0].forget(np.arange(16))
    sites.run(1)
    assert sites[0].shared_model.age == 48


@pytest.fixture
def few():
    """A quarter of the sites with a quarter of the turns, so that each waits as long."""
    sites = Sites(PEERS // 4, config=Config(rate=0.75, newsworthy=0.04), linear=True)
    sites.run(15)
    assert all(node.method._turns.large for node in sites.nodes)
    return sites


def turned(cycle):
    """Slopes that turn by a right angle in 200 cycles."""
    return np.repeat([np.cos(cycle * np.pi / 400), np.sin(cycle * np.pi / 400)], 3)


def test_a_gradual_drift_is_followed_by_dropping_old_rows(few):
    rng, errors = np.random.default_rng(0), []
    for _ in range(8):
        few.stream(20, lambda _: plane(rng, 4, turned(few.cycle)))
        rows = plane(rng, 1000, turned(few.cycle))
        errors.append(np.mean([error(few[site].model, *rows) for site in range(10)]))
    assert np.mean(errors[-4:]) < 0.12 and set(few.reports("drifts")) == {0}
    assert few[0]._replica.shared.since > few.cycle - 80


def test_a_summary_with_much_sway_is_renewed_within_half_a_round_of_turns(few):
    rng, first = np.random.default_rng(0), {}
    for site in range(len(few.nodes)):
        few.feed(site, *plane(rng, 32))
    for _ in range(45):
        few.run(1)
        for site, node in enumerate(few.nodes):
            if fit := node.method._contributor.fit:
                first.setdefault(site, fit)
    assert all(few[site]._contributor.fit is not first[site] for site in list(first)[:3])


def test_peers_whose_cycles_are_late_publish_less_but_still_get_turns(few):
    rng = np.random.default_rng(0)
    few.stream(20, lambda _: plane(rng, 4))
    on_time, late = written(few, 30, lambda _: plane(rng, 4)), []
    for _ in range(30):
        few._schedule = sorted((rng.random(), peer) for _, peer in few._schedule)
        late += [*written(few, 1, lambda _: plane(rng, 4))]
    assert 0.15 * on_time.sum() < sum(late) < 0.7 * on_time.sum()


def test_a_busy_cluster_seldom_replies(few):
    rng, kinds = np.random.default_rng(0), []
    few.stream(30, lambda _: plane(rng, 4))
    few.link = lambda _, __, packet: not kinds.append(packet.kind)
    few.stream(20, lambda _: plane(rng, 4))
    assert kinds.count(ANSWER) < 0.2 * 20 * len(few.nodes)


@pytest.mark.parametrize("peers", [100, 1000, 10_000])
def test_the_census_counts_peers_and_forgets_those_that_left(peers):
    census = Census(0, 1.0, 8)
    for site in range(1, peers):
        census.merge(Census(site, 1.0, 8).tick(0.0), 0.0)
    counted = census.peers
    assert counted == pytest.approx(peers, rel=0.4)
    census.tick(ROUND)
    assert census.peers == counted
    census.tick(2 * ROUND)
    assert census.peers < 20
