"""The five invariants of the default method, under loss, delay, churn and partitions."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from peer.protocol import wire
from peer.protocol.challenger import Config
from peer.protocol.challenger.records import Record, Topic
from peer.protocol.packet import PUSH
from peer.scenario import Faults
from tests.protocol.challenger.sites import SLOPES, Sites, blobs, error, noisy, plane, pooled_error

few = settings(max_examples=4, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
seeds = st.integers(0, 2**16)
networks = st.fixed_dictionaries(
    {
        "drop": st.sampled_from([0, 0.2, 0.5]),
        "delay": st.sampled_from([(0, 0), (1, 2), (1, 10)]),
        "churn": st.sampled_from([0, 0.2]),
        "partition": st.sampled_from([None, (8, 60)]),
    }
)


def settle(sites, cycles=250):
    """Let the faults go on for a while, and then mend the network."""
    sites.run(cycles // 2)
    sites.faults, sites._churn.online = Faults(), lambda _: True
    sites.run(cycles // 2)


def published(sites, cycles, site, draw=lambda _: None):
    """The records that a site writes meanwhile."""
    identity, found = sites.nodes[site].identity, {}

    def tap(sender, _, packet):
        for data in packet.payload[2] if packet.payload and len(packet.payload) > 2 else ():
            if (record := Record.parse(data)).site == identity and record.stamp >= start:
                found[data] = record
        return True

    start, sites.link = sites.cycle, tap
    sites.stream(cycles, draw)
    sites.link = None
    return list(found.values())


@few
@given(seeds, st.integers(2, 14), networks)
def test_peers_with_the_same_summaries_have_the_same_model(seed, count, network):
    rng, sites = np.random.default_rng(seed), Sites(count, seed=seed, **network)

    def compare():
        models = {}
        for site in range(count):
            records = sites[site]._replica.records.by_stamp
            held = frozenset(record.data for record in records if record.topic != Topic.REPORT)
            if solution := sites[site]._replica.shared.solve():
                assert models.setdefault(held, solution.model.version) == solution.model.version

    sites.stream(40, lambda _: noisy(rng, 3), compare)
    settle(sites)
    assert len({sites[site].shared_model.version for site in range(count)}) == 1


@few
@given(seeds, networks, st.sampled_from(["even", "class", "column"]), st.sampled_from([20, 4000]))
def test_the_model_is_the_pooled_one_in_any_order_and_at_any_pace(seed, network, order, pace):
    rng, sites = np.random.default_rng(seed), Sites(4, classes=3, seed=seed, **network)
    points, labels = train = blobs(rng, 4000)
    keys = {"even": np.arange(4000), "class": labels, "column": points[:, 0]}
    ordered = keys[order].argsort(kind="stable")
    # Each site has a part of the sorted file, or all take turns at it.
    parts = np.split(ordered, 4) if seed % 2 else [ordered[site::4] for site in range(4)]
    for at in range(0, 1000, pace):
        for site, part in enumerate(parts):
            sites.feed(site, points[part[at : at + pace]], labels[part[at : at + pace]])
        sites.step()
    settle(sites)
    test = blobs(rng, 5000)
    assert error(sites[0].shared_model, *test) < pooled_error(train, test) + 0.01
    assert sites[0].shared_model.age > 3900
    assert not any(sites.reports("drifts") + sites.reports("held"))


@few
@given(seeds, st.integers(1, 14), networks, st.sampled_from([1, 16]))
def test_with_no_new_rows_the_cluster_comes_to_rest(seed, count, network, min_rows):
    rng, sites = np.random.default_rng(seed), Sites(count, seed=seed, min_rows=min_rows, **network)
    sites.stream(30, lambda _: plane(rng, 4))
    settle(sites, 400)
    versions, packets = [sites[site].model.version for site in range(count)], []
    sites.link = lambda _, __, packet: not packets.append(packet)
    for node in sites.nodes:
        node.method._contributor._trainer.step = node.method._serving._adjuster.fit = pytest.fail
    sites.run(50)
    assert len(packets) < 1.6 * 50 * count  # one a cycle, and the overlay's probes
    assert max(map(wire.size, packets), default=0) < 400
    assert [sites[site].model.version for site in range(count)] == versions


@few
@given(seeds, networks)
def test_reading_a_model_changes_nothing(seed, network):
    def run(read):
        rng, sites = np.random.default_rng(seed), Sites(4, seed=seed, min_rows=1, **network)

        def look(*_):
            return [
                (sites[site].model, sites[site].shared_model, sites[site].report())
                for site in range(4)
                if read
            ] or True

        sites.link = look
        sites.stream(40, lambda _: noisy(rng, 2), look)
        return [sites[site].snapshot() for site in range(4)]

    assert run(read=True) == run(read=False)


@few
@given(seeds, networks, st.sampled_from([5, 16, 40]))
def test_what_a_site_sends_changes_only_by_min_rows_at_a_time(seed, network, min_rows):
    def run(last_rows):
        rng, sites = np.random.default_rng(seed), Sites(3, seed=seed, min_rows=min_rows, **network)
        sites.stream(30, lambda _: noisy(rng, int(rng.integers(1, 9))))
        sites.feed(0, *noisy(rng, min_rows))  # which completes a group
        if last_rows:
            sites.feed(0, *noisy(np.random.default_rng(last_rows), min_rows - 1, bias=5 * last_rows - 10))
        return [
            record.data for record in published(sites, 80, 0, lambda site: noisy(rng, 2) if site else None)
        ]

    assert run(0) == run(1) == run(3) != []


@few
@given(seeds, networks)
def test_summaries_and_reports_step_by_whole_groups(seed, network):
    rng, sites = np.random.default_rng(seed), Sites(3, seed=seed, **network)
    records = published(sites, 150, 0, lambda _: noisy(rng, 1))
    read = sites[0]._replica._decode
    rows = sorted({read(record).rows for record in records if record.topic == Topic.SUMMARY and record.body})
    assert len(rows) > 1 and np.diff([0, *rows]).min() >= 16
    assert all(read(record).rows >= 16 for record in records if record.topic == Topic.REPORT)


def test_a_forgotten_row_takes_its_group_along_until_enough_have_gone():
    rng, sites = np.random.default_rng(0), Sites(2)
    sites.feed(0, *noisy(rng, 320))
    ages = []
    for numbers in ([], [5], [6, 100], range(200, 213)):
        sites[0].forget(np.array(numbers, np.intp))
        sites.run(20)
        ages.append(sites[1].shared_model.age)
    assert ages == [320, 304, 288, 304]


def test_rows_that_are_forgotten_before_they_are_shared_hide_no_other():
    rng, sites = np.random.default_rng(0), Sites(2, linear=True)
    sites.feed(0, *noisy(rng, 3200))
    sites.run(20)
    ages = []
    for numbers in ([5, *range(3200, 3216)], range(3216, 3231), []):
        sites.feed(0, *noisy(rng, 16))
        sites.run(1)
        sites[0].forget(np.array(numbers, np.intp))
        sites.run(20)
        ages.append(sites[1].shared_model.age)
    assert ages == [3184, 3184, 3201]


def test_forgotten_rows_that_were_held_do_not_hide_a_shared_one():
    rng, sites = np.random.default_rng(0), Sites(3, linear=True)
    sites.stream(10, lambda _: noisy(rng, 48))
    sites.stream(5, lambda site: noisy(rng, 48, SLOPES if site else -SLOPES))
    sites.run(10)
    age = sites[1].shared_model.age
    assert sites.reports("held")[0] >= 200
    sites[0].forget(np.array([5, *range(592, 624)]))
    sites.run(10)
    assert sites[1].shared_model.age == age - 16
    assert sites.reports("waiting")[0] == 16


@few
@given(seeds, networks)
def test_a_site_uses_its_own_rows_at_once_and_sends_none_of_them(seed, network):
    rng, sites = np.random.default_rng(seed), Sites(3, seed=seed, **network | {"churn": 0})
    sites.run(40)
    points, labels = plane(rng, 15)
    sites.feed(0, points, labels)
    sites.run(1)
    assert error(sites[0].model, points, labels) < 0.2
    assert published(sites, 40, 0) == []
    assert sites[1].model is None and sites[0].shared_model is None
    assert sites.reports("waiting") == [15, 0, 0]


def test_raw_columns_work_at_once():
    rng, sites = np.random.default_rng(0), Sites(3)

    def raw(count):
        points, labels = plane(rng, count)
        return points * [1e4, 1e-4, 1, 300, 0.02, 1] + [5e4, 0, 100, -20, 3, 0], labels

    sites.stream(30, lambda _: raw(20))
    assert max(error(sites[site].model, *raw(2000)) for site in range(3)) < 0.04
    assert not any(sites.reports("drifts") + sites.reports("held"))


def test_past_its_memory_a_site_keeps_a_weighted_sample_with_the_rare_class_whole():
    rng, site = np.random.default_rng(0), Sites(1)
    site[0]._rows.buffer.limit = 4000
    fed = [noisy(rng, 1000, bias=-8) for _ in range(30)]
    site.stream(30, lambda _: fed[site.cycle - 5])
    site.run(10)
    labels, (points, truth) = site[0]._rows.buffer["labels"], noisy(rng, 50_000, bias=-8)
    assert len(labels) <= 5000 and labels.sum() == sum(part[1].sum() for part in fed)
    assert site[0].shared_model.age == pytest.approx(30_000, rel=0.08)
    assert site[0].model.probabilities(points)[:, 1].mean() == pytest.approx(truth.mean(), rel=0.2)


def test_a_summary_outlives_its_site_until_its_ttl():
    rng, sites = np.random.default_rng(0), Sites(3, config=Config(ttl=400))
    sites.stream(4, lambda _: plane(rng, 16))
    sites.run(30)
    sites.offline.add(2)
    assert [sites.run(300) or sites[0].shared_model.age for _ in range(2)] == [192, 128]


def test_a_site_at_rest_that_only_replies_reach_still_gets_news():
    rng, sites = np.random.default_rng(0), Sites(3)
    sites.link = lambda _, recipient, packet: recipient != 2 or packet.kind != PUSH
    sites.run(30)
    sites.feed(0, *plane(rng, 64))
    sites.run(30)
    assert sites[2].shared_model.version == sites[0].shared_model.version


def test_the_time_from_which_rows_count_can_be_saved_after_a_summary_has_gone():
    rng, sites = np.random.default_rng(0), Sites(3)
    sites.stream(4, lambda _: plane(rng, 16))
    sites[0].exclude(sites.nodes[2].identity, True)
    assert type(sites[0]._replica.shared.since) is float  # a snapshot cannot hold a numpy scalar
