"""Whole clusters in virtual time. Tests are named for the AdaGoLF paper's sections."""

from collections import Counter

import numpy as np
import pytest

from peer.lab.simulator import Simulation
from peer.lab.trial import run_trial
from peer.protocol import wire
from peer.scenario import Scenario
from tests.scenario.tables import write_table


def simulation(cycles=0, **settings):
    simulation = Simulation(Scenario(**{"method": "adagolf", "peers": 20} | settings))
    simulation.run(cycles)
    return simulation


def tapped(simulation, cycles):
    """Every message of the next cycles."""
    seen = []
    simulation.link = lambda *message: seen.append(message) or True
    simulation.run(cycles)
    return seen


def test_iii_c_peer_sampling_is_uniform():
    peers = 100  # five times the view
    pushes = [(a, b) for a, b, packet in tapped(simulation(30, peers=peers), 300) if packet.payload]
    received = np.bincount([b for _, b in pushes], minlength=peers)
    assert received == pytest.approx([received.mean()] * peers, rel=0.5)
    assert received.std() < 0.15 * received.mean()
    # Nor does a sender keep to a few: truly random picks would reach 95% of all pairs.
    assert len(set(pushes)) > 0.85 * peers * (peers - 1)


def test_v_d_a_model_makes_one_hop_a_cycle():
    cluster = simulation(peers=50, method="golf")
    walks = [packet for *_, packet in tapped(cluster, 200) if packet.payload and packet.payload[1]]
    assert len(walks) / (50 * 200) == pytest.approx(1, abs=0.1)
    assert np.mean([node.model.age for node in cluster.nodes]) == pytest.approx(200, rel=0.1)


def test_vii_a_old_models_do_not_adapt_but_adagolf_replaces_them():
    errors = {}
    for method in ("golf", "adagolf"):
        cluster = simulation(200, peers=10, method=method, drift_every=0)
        for node in cluster.nodes:  # as after a very long run
            weights, _, ttl = node.method.snapshot()[0]
            node.method.restore([[weights, 10**6, ttl]])
        cluster.workload.cause_drift(cluster.cycle)
        errors[method] = run_trial(cluster, 700, 600).error
    assert errors["adagolf"] < 0.15 and errors["golf"] > 0.3


def test_v_c_minadagolf_serves_better_models_than_adagolf():
    plain, best = (run_trial(simulation(method=method), 500).error for method in ("adagolf", "minadagolf"))
    assert best < plain < 0.15


def test_vii_b_at_a_low_rate_gossip_beats_learning_alone():
    result = run_trial(simulation(peers=50, rate=0.01), 500, compare=True)
    assert result.error_central < result.error < result.error_alone - 0.1


def test_vii_c_failures_slow_learning_but_do_not_stop_it():
    hard = simulation(300, faults="af-hard", drift_every=0)
    assert simulation(300).error() < hard.error()
    assert run_trial(hard, 2500, 2000).error < 0.2


def test_peers_that_each_hold_one_class_learn_them_all(tmp_path):
    table = write_table(tmp_path / "t.csv")
    cluster = simulation(peers=3, deal="by-class", bulk=30, rate=0, drift_every=0, **table)
    assert run_trial(cluster, 1000).error < 0.15


@pytest.mark.parametrize("method", ["golf", "minadagolf", "adagolf-printed"])
def test_a_lone_peer_learns(method):
    assert run_trial(simulation(peers=1, method=method), 900).error < 0.2


def test_no_message_crosses_a_partition_until_it_heals():
    cluster = simulation(peers=6, partition=(0, 50))
    heard = Counter()
    for peer, node in enumerate(cluster.nodes):

        def receive(packet, source, now, peer=peer, receive=node.receive):
            heard[(peer < 3) != (cluster.addresses.index(source) < 3), now < 50] += 1
            return receive(packet, source, now)

        node.receive = receive
    cluster.run(100)
    assert heard[True, True] == 0 and heard[False, True] and heard[True, False]


def test_an_offline_peer_stands_still_and_a_new_one_joins():
    cluster = simulation(20)
    cluster.offline.add(3)
    node = cluster.nodes[3]
    before = node.cycles, node.messages_received, node.method.first_needed(100, [])
    newcomer = cluster.add_peer()
    cluster.run(10)
    assert (node.cycles, node.messages_received, node.method.first_needed(100, [])) == before
    assert cluster.nodes[newcomer].model is not None


def test_bytes_are_those_of_the_wire():
    cluster = simulation()
    sizes = [wire.size(packet) for *_, packet in tapped(cluster, 300)]
    assert cluster.messages == len(sizes)
    assert cluster.bytes_sent == pytest.approx(sum(sizes), rel=0.05)


def test_a_row_in_file_order_is_predicted_before_it_is_learned(tmp_path):
    # Labels are coin tosses, so only a model that had seen the row could beat a half.
    rng = np.random.default_rng(1)
    rows = np.column_stack((rng.normal(size=(600, 20)), rng.integers(0, 2, 600)))
    np.savetxt(tmp_path / "t.csv", rows, delimiter=",", header=",".join("abcdefghijklmnopqrsty"), comments="")
    result = run_trial(simulation(peers=1, data=str(tmp_path / "t.csv"), label="y"), compare=True)
    assert (result.cycles, result.scoring) == (600, "test-then-train")
    assert min(result.error, result.error_alone, result.error_central) > 0.4
