"""Two or three nodes, one packet at a time."""

import numpy as np
import pytest

from peer.protocol import replay
from peer.protocol.challenger.records import CLUSTER as CLUSTER_WIDE
from peer.protocol.challenger.records import Topic, pack_record
from peer.protocol.cluster import Cluster
from peer.protocol.method import Rejected
from peer.protocol.node import TICKET_LIFE, Node
from peer.protocol.packet import GREETING
from peer.protocol.view import MAX_AGE
from peer.schema.columns import Schema
from peer.schema.scaler import Scaler

CLUSTER = Cluster(Schema.of_numbers("ab", "ny"), "adagolf")


def node(identity, seeds=(), cluster=CLUSTER, seed=None):
    return Node(cluster, identity, np.random.default_rng(identity if seed is None else seed), seeds)


def trained(identity):
    one = node(identity)
    one.observe(np.array([[1.0, 0.0], [-1.0, 0.0]]), np.array([1, 0]))
    one.tick(0.0)
    return one


def exchange(nodes, sender, sends, now):
    for address, packet in sends:
        exchange(nodes, address, nodes[address].receive(packet, sender, now), now)


def push(sender, recipient, now):
    sender.meet([("there", recipient)], now)
    return next(packet for address, packet in sender.tick(now) if packet.echo)


def test_a_newcomer_has_the_model_and_is_known_within_its_first_cycle():
    nodes = {"seed": trained(1), "new": node(2, seeds=["seed"])}
    exchange(nodes, "new", nodes["new"].tick(1.0), 1.0)
    assert np.array_equal(nodes["new"].model.weights, nodes["seed"].model.weights)
    assert nodes["seed"].view.members(1.0) == [(2, "new", 0.0)]


def test_a_hello_changes_nothing_and_gets_no_model():
    seed = trained(1)
    [(_, hello)] = node(2, seeds=["seed"]).tick(1.0)
    [(_, greeting)] = seed.receive(hello, "new", 1.0)
    assert (greeting.kind, greeting.payload, len(seed.view)) == (GREETING, None, 0)


@pytest.mark.parametrize("where", ["later", "elsewhere", "after a restart"])
def test_a_recorded_packet_is_worthless(where):
    recipient = node(2)
    recorded = push(trained(1), recipient, 1.0)
    now = 2.0 + TICKET_LIFE * (where == "later")
    target = {"later": recipient, "elsewhere": node(3), "after a restart": node(2, seed=99)}[where]
    for _ in range(MAX_AGE):
        target.tick(now)
    target.receive(push(node(4), target, now), "friend", now)
    assert target.receive(recorded, "attacker", now) == []
    assert (target.model, target.rejected) == (None, {"stale": 1})
    assert [address for _, address, _ in target.view.members(now)] == ["friend"]


def test_no_message_counts_twice_even_once_the_guard_has_forgotten_it(monkeypatch):
    monkeypatch.setattr(replay, "GENERATION", 4)
    sender, recipient = trained(1), node(2)
    guard, recordings = replay.ReplayGuard(recipient), []
    for number in range(30):
        now = 1 + number / 10
        recordings.append((bytes([number]) * 60, push(sender, recipient, now)))
        guard.admit(*recordings[-1], now)
        recipient.receive(recordings[-1][1], "sender", now)
    assert recipient.messages_received == 30

    duplicates = 0
    for sealed, packet in recordings:
        try:
            guard.admit(sealed, packet, now)
            recipient.receive(packet, "attacker", now)
        except Rejected:
            duplicates += 1
    assert recipient.messages_received == 30
    assert duplicates > 0 and duplicates + recipient.rejected["stale"] == 30


def test_a_bad_payload_is_counted_and_changes_nothing():
    recipient = node(2)
    packet = push(trained(1), recipient, 1.0)
    packet.payload = [[np.full(3, np.nan, "<f4").tobytes(), 5, None], True]
    assert recipient.receive(packet, "sender", 1.0) == []
    assert (recipient.rejected, recipient.model, len(recipient.view)) == ({"non_finite": 1}, None, 0)


def test_a_peer_that_is_its_own_seed_stops_calling_itself():
    nodes = {"me": node(1, seeds=["me"])}
    for now in range(10):
        exchange(nodes, "me", nodes["me"].tick(now), now)
    assert (nodes["me"].messages_sent, nodes["me"].twin, len(nodes["me"].view)) == (1, None, 0)


def test_an_advertised_address_replaces_the_source():
    sender, recipient = node(1), node(2)
    sender.address = "public"
    recipient.receive(push(sender, recipient, 1.0), "private", 1.0)
    assert recipient.view.members(1.0) == [(1, "public", 0.0)]


def test_leaving_hands_on_queued_models():
    nodes = {"a": trained(1), "b": node(2)}
    nodes["a"].meet([("b", nodes["b"])], 0.5)
    exchange(nodes, "a", nodes["a"].leave(0.5), 0.5)
    assert nodes["b"].model is not None
    assert not nodes["b"].view


def test_a_snapshot_under_another_schema_restores_only_addresses():
    before = trained(1)
    before.meet([("friend", node(2))], 0.0)
    same, wider = node(1), node(1, cluster=Cluster(Schema.of_numbers("abc", "ny"), "adagolf"))
    assert same.restore(before.snapshot()) and same.model is not None
    assert not wider.restore(before.snapshot()) and wider.model is None
    assert [address for address, _ in wider.tick(0.0)] == ["friend"]
    with pytest.raises(Rejected):
        node(1).restore([b"", "adagolf", [7], [], []])


def test_a_model_is_not_restored_under_another_epsilon():
    private, plain = (node(1, cluster=Cluster(CLUSTER.schema, epsilon=epsilon)) for epsilon in (8.0, None))
    assert not private.restore(plain.snapshot()) and not plain.restore(private.snapshot())
    assert private.restore(private.snapshot())


def test_addresses_outlive_an_unusable_model():
    before, after = trained(1), node(1)
    before.meet([("friend", node(2))], 0.0)
    with pytest.raises(Rejected):
        after.restore([*before.snapshot()[:-1], ["no model"]])
    assert [address for address, _ in after.tick(0.0)] == ["friend"]


def test_a_view_far_larger_than_its_cluster_fills():
    roomy = Cluster(CLUSTER.schema, "adagolf", view_size=1000)
    nodes = {str(identity): node(identity, ["1"], roomy) for identity in range(1, 13)}
    for now in range(30):
        for address, each in nodes.items():
            exchange(nodes, address, each.tick(now), now)
    assert min(len(each.view) for each in nodes.values()) >= 10


def test_a_peer_that_has_served_goes_on_when_a_new_scaler_empties_the_shared_model():
    cluster = Cluster(CLUSTER.schema, min_rows=1)
    teacher, learner = node(1, cluster=cluster), node(2, cluster=cluster)
    teacher.method.receive([0.0, None])
    features = np.random.default_rng(0).normal(size=(50, 2))
    teacher.observe(features, (features[:, 0] > 0).astype(np.intp))
    for now in range(10):
        teacher.tick(now)
        teacher.work()
    learner.method.receive(teacher.method.offer())
    served = learner.model.version
    scaler = pack_record(CLUSTER_WIDE, Topic.SCALER, 1, 10.0, Scaler.uniform(2, 64.0).pack())
    learner.method.receive([10.0, None, [scaler]])
    assert learner.model.version == served
