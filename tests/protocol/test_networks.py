"""What real networks do to a cluster, in virtual time."""

import numpy as np
import pytest

from peer.lab.simulator import Simulation
from peer.protocol.node import TICKET_LIFE, Node
from peer.protocol.packet import PUSH
from peer.protocol.view import MAX_AGE
from peer.scenario import Scenario

each_method = pytest.mark.parametrize("method", ["challenger", "adagolf"])


def simulation(peers, method="adagolf", cycles=30, **settings):
    sim = Simulation(Scenario(peers=peers, method=method, features=3, drift_every=0, **settings))
    sim.run(cycles)
    return sim


def in_view(sim, peer):
    return {sim.addresses.index(address) for _, address, _ in sim.nodes[peer].view.members(sim.cycle)}


def reached_from(sim, start):
    reached, frontier = set(), {start}
    while frontier:
        reached |= frontier
        frontier = set().union(*(in_view(sim, peer) for peer in frontier)) - reached
    return reached


def disagreement(sim, one, other):
    features = sim.workload.features[sim.workload.test_index]
    return np.mean(sim.nodes[one].model.predict(features) != sim.nodes[other].model.predict(features))


def restart(sim, peer, like=None, keep_state=True, kind=Node):
    """Start a new process at `peer`'s address, from the state folder of `like` (by default its own)."""
    old = sim.nodes[peer if like is None else like]
    rng = np.random.default_rng([sim.cycle, peer])
    sim.nodes[peer] = kind(sim.cluster, old.identity if keep_state else int(rng.integers(2**63)), rng)
    if keep_state:
        sim.nodes[peer].restore(old.snapshot())


def tapped(sim, cycles):
    """Run, and return each message as (sender, recipient, packet)."""
    messages = []
    sim.link = lambda *message: not messages.append(message)
    sim.run(cycles)
    sim.link = None
    return messages


@pytest.mark.parametrize(("method", "stop_at", "most"), [("challenger", 40, 1.1), ("adagolf", None, 1.35)])
def test_a_healthy_cluster_sends_about_one_message_per_peer_and_cycle(method, stop_at, most):
    sim = simulation(40, method, cycles=400 if stop_at else 30, stop_at=stop_at)
    assert 0.95 < len(tapped(sim, 40)) / 40 / 40 < most
    assert not any(node.rejected or node.twin for node in sim.nodes)


def test_news_and_replies_add_a_few_messages_per_peer_and_cycle_while_rows_come():
    sim = simulation(40, "challenger", cycles=30)
    assert 1 < len(tapped(sim, 40)) / 40 / 40 < 6
    assert not any(node.rejected or node.twin for node in sim.nodes)


def test_the_seed_of_a_large_cluster_gets_no_more_models_than_others():
    sim = simulation(400, cycles=20, rate=0.01)
    to_seed = [packet for _, recipient, packet in tapped(sim, 30) if recipient == 0 and packet.payload]
    assert len(to_seed) < 2 * 30


@pytest.mark.parametrize("seeds", ["one seed", "no seed"])
@pytest.mark.parametrize(("peers", "cut_off"), [(2, 1), (6, 3), (30, 2), (100, 50)])
def test_a_partition_that_outlasts_every_view_entry_heals_within_30_cycles(peers, cut_off, seeds):
    sim = simulation(peers, rate=0.01)
    for node in sim.nodes if seeds == "no seed" else ():
        node.contacts.seeds = []
    sim.link = lambda sender, recipient, _: (sender < cut_off) == (recipient < cut_off)
    sim.run(3 * MAX_AGE)
    assert reached_from(sim, 0) == set(range(cut_off))
    sim.link = None
    sim.run(30)
    crossing = sum(any((other < cut_off) != (p < cut_off) for other in in_view(sim, p)) for p in range(peers))
    assert crossing >= min(peers, 20)
    assert len(reached_from(sim, 0)) > 0.95 * peers and 0 in reached_from(sim, peers - 1)


@each_method
def test_the_halves_of_a_healed_partition_converge_on_one_model(method):
    sim = simulation(20, method, cycles=5, deal="by-class")
    sim.link = lambda sender, recipient, _: sender % 2 == recipient % 2  # each half sees one class
    for peer in range(20):
        restart(sim, peer, keep_state=False)
        sim.nodes[peer].contacts.seeds = sim.addresses[:2]
    sim.run(2 * MAX_AGE)
    assert disagreement(sim, 0, 1) > 0.5
    sim.link = None
    sim.run(30 if method == "challenger" else 300)
    assert np.mean([disagreement(sim, peer, peer + 1) for peer in range(0, 20, 2)]) < 0.2
    assert sim.error() < 0.2


@pytest.mark.parametrize("peers", [3, 60])
@pytest.mark.parametrize("away", [0, 2 * MAX_AGE])
def test_the_only_seed_restarts_empty_and_one_overlay_results(peers, away):
    sim = simulation(peers)
    sim.offline.add(0)
    sim.run(away)
    sim.offline.clear()
    restart(sim, 0, keep_state=False)
    newcomers = [sim.add_peer(seeds=[0]) for _ in range(3)]  # these might form an overlay of their own
    sim.run(30)
    assert {0, *newcomers} <= reached_from(sim, 1)
    assert all(1 in reached_from(sim, peer) and sim.nodes[peer].model is not None for peer in newcomers)


@pytest.mark.parametrize("peers", [4, 60])
def test_a_peer_restarts_on_a_new_address_and_its_old_entry_goes(peers):
    sim = simulation(peers)
    moved = sim.add_peer(seeds=[])
    restart(sim, moved, like=1)
    sim.offline.add(1)
    sim.run(20)
    views = [in_view(sim, peer) for peer in range(peers) if peer != 1]
    assert any(moved in view for view in views) and not any(1 in view for view in views)
    assert not any(node.twin for node in sim.nodes)


@pytest.mark.parametrize("peers", [2, 40])
def test_a_copied_state_folder_is_noticed_by_both_copies(peers):
    sim = simulation(peers)
    copy = sim.add_peer(seeds=[])
    restart(sim, copy, like=1)
    sim.run(30 + 3 * peers)
    twins = {peer: node.twin[0] for peer, node in enumerate(sim.nodes) if node.twin}
    assert twins == {1: sim.addresses[copy], copy: sim.addresses[1]}


def on_clock(clock):
    class OtherClock(Node):
        def tick(self, now):
            return super().tick(clock(now))

        def receive(self, packet, source, now):
            return super().receive(packet, source, clock(now))

    return OtherClock


@pytest.mark.parametrize(
    "clock",
    [lambda now: now + 3600, lambda now: now - 3600, lambda now: now - 3600 * (now > 50)],
    ids=["an hour ahead", "an hour behind", "steps backwards"],
)
def test_a_peer_with_another_clock_is_in_as_many_views_as_any(clock):
    sim = simulation(50)
    restart(sim, 1, kind=on_clock(clock))
    sim.run(19)
    rejected = sim.nodes[1].rejected.total()  # those for the process before
    seen = 0
    for _ in range(60):
        sim.step()
        seen += sum(1 in in_view(sim, peer) for peer in range(50))
    assert 14 < seen / 60 < 26
    assert sim.nodes[1].rejected.total() == rejected


def test_a_suspended_peer_is_forgotten_and_catches_up_within_10_cycles():
    sim = simulation(10, "challenger", cycles=5)
    sim.offline.add(1)
    sim.run(150)
    assert not any(1 in in_view(sim, peer) for peer in range(10))
    age = sim.nodes[1].model.age
    sim.offline.clear()
    sim.run(10)
    assert 1 in reached_from(sim, 0)
    assert sim.nodes[1].model.age > 10 * age
    assert max(sim.error([1]), sim.error()) < 0.05


def test_a_peer_whose_clock_stood_still_while_it_was_suspended_is_back_within_10_cycles():
    sim = simulation(4)
    restart(sim, 1, kind=on_clock(lambda now: now - 2 * TICKET_LIFE * (now > 100)))
    sim.run(20)
    sim.offline.add(1)
    sim.run(2 * TICKET_LIFE)
    sim.offline.clear()
    sim.run(10)
    assert 1 in in_view(sim, 0) | in_view(sim, 2) | in_view(sim, 3)


class Slow(Node):
    def tick(self, now):
        return super().tick(now) if int(now) % 100 == 0 else []


@pytest.mark.parametrize("trouble", ["one is 100 times slower", "30% are frozen"])
def test_the_rest_are_unaffected(trouble):
    calm, troubled = (simulation(10, "challenger", cycles=10) for _ in range(2))
    if trouble == "30% are frozen":
        troubled.offline.update(range(3))  # the seed too
    else:
        restart(troubled, 0, kind=Slow)
    rest, errors = list(range(3, 10)), []
    for sim in (calm, troubled):
        sim.run(70)
        errors.append(np.mean([sim.run(10) or sim.error(rest) for _ in range(5)]))
    assert errors[1] < errors[0] + 0.02
    assert set(rest) <= reached_from(troubled, 3)


def test_no_model_is_sent_to_a_frozen_or_very_slow_peer_once_its_entry_has_gone():
    sim = simulation(10)
    restart(sim, 0, kind=Slow)
    sim.offline.add(1)
    sim.run(170 + MAX_AGE + 5)  # the slow peer knows that it is slow after its second cycle
    walks = [to for _, to, packet in tapped(sim, 100) if packet.payload and packet.payload[1]]  # not copies
    assert set(walks) == set(range(2, 10))


@each_method
def test_half_the_peers_behind_nat_still_teach_and_learn(method):
    sim = simulation(20, method, cycles=0, deal="by-class")
    # Only odd peers see the second class, and only replies reach them.
    sim.link = lambda sender, recipient, packet: recipient % 2 == 0 or packet.kind != PUSH
    sim.run(100 if method == "challenger" else 400)
    assert np.mean([sim.run(10) or sim.error(range(1, 20, 2)) for _ in range(5)]) < 0.25
    assert sim.error(range(0, 20, 2)) < 0.25


@each_method
def test_a_rolling_restart_keeps_the_model_with_no_seed_and_no_new_row(method):
    sim = simulation(10, method, cycles=200, stop_at=200)
    before = sim.error()
    for peer in range(10):
        restart(sim, peer)
        assert sim.nodes[peer].model is not None
        sim.run(3)
    sim.run(10)
    assert sim.error() < before + 0.05
    assert reached_from(sim, 0) == set(range(10))
