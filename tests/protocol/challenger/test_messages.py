import copy
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peer.lab.simulator import Simulation
from peer.learning.evidence import layout_for
from peer.learning.rescaling import Frame
from peer.protocol import wire
from peer.protocol.challenger.backlog import Backlog
from peer.protocol.method import Rejected
from peer.scenario import Scenario
from tests.protocol.challenger.ring import Ring


def largest_message(method, features):
    """Through a change of concept, and with every column rescaled."""
    simulation, sizes = Simulation(Scenario(peers=25, method=method, features=features, drift_every=0)), []
    simulation.link = lambda sender, recipient, packet: sizes.append(wire.size(packet)) is None
    simulation.run(5)
    if method == "challenger":
        for node in simulation.nodes:
            node.method._move_to(Frame.of(np.full(features, 0.1), np.full(features, 0.6), 1))
            node.method._lineup.epoch = 1
            node.method._lineup.open_trial(0, 0, 0.0, 5, 25.0)
    simulation.run(10)
    return max(sizes)


def test_two_models_of_ten_features_fit_one_datagram():
    assert largest_message("challenger", 10) <= wire.DATAGRAM


def test_at_a_thousand_features_a_message_is_at_most_four_of_adagolfs():
    assert largest_message("challenger", 1000) <= 4 * largest_message("adagolf", 1000)


def trained(**settings):
    ring = Ring(2, **settings)
    ring.run(30, rate=2)
    return ring


RINGS = [trained(), trained(width=120), trained(classes=3)]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(range(len(RINGS))),
    st.sampled_from([0, 1, 4]),
    st.integers(0, 10**6),
    st.binary(max_size=8),
)
def test_a_damaged_payload_is_rejected_whole_or_leaves_a_working_model(ring, part, at, junk):
    sender, receiver = copy.deepcopy(RINGS[ring].methods)
    sender._veil.survey.due = True
    payload = sender.offer()
    at %= len(payload[part])
    payload[part] = payload[part][:at] + junk + payload[part][at + max(len(junk), 1) :]
    before = receiver.snapshot()
    try:
        receiver.receive(payload)
    except Rejected:
        assert receiver.snapshot() == before
    for _ in range(3):
        receiver.observe(*RINGS[ring].rows(2))
        sender.receive(receiver.tick(False)[0])
    assert np.isfinite(receiver.model.weights).all()


@pytest.mark.parametrize("payload", [[], [1, 2, 3, 4, 5], [b"", b"", None, None, None], ["x" * 300] * 5])
def test_a_payload_of_another_shape_is_malformed(payload):
    with pytest.raises(Rejected, match="malformed"):
        RINGS[0].methods[0].receive(payload)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_evidence_is_rejected_as_such(value):
    payload = RINGS[0].methods[0].offer()
    payload[1] = np.float32(value).tobytes() + payload[1][4:]
    with pytest.raises(Rejected, match="non_finite"):
        RINGS[0].methods[1].receive(payload)


def test_a_restored_peer_serves_at_once_and_learns_only_the_rows_that_were_waiting():
    ring = Ring(1)
    (before,), after = ring.methods, ring.newcomer()
    features, labels = ring.rows(500)
    before.observe(features, labels)
    ring.run(4, rate=0)
    after.restore(msgpack.unpackb(msgpack.packb(before.snapshot())))
    assert np.allclose(after.model.weights, before.model.weights, atol=0.01)

    after.observe(features[-before.backlog :], labels[-before.backlog :])
    ring.methods = [after]
    ring.run(12, rate=0)
    assert after.backlog == 0
    assert after.model.age == 500


def test_peers_fed_apart_then_restarted_and_joined_learn_each_others_classes():
    ring = Ring(2, classes=4)
    features, labels = ring.rows(1000)
    restarted = [ring.newcomer(), ring.newcomer()]
    for before, after, own in zip(list(ring.methods), restarted, (labels < 2, labels >= 2), strict=True):
        ring.methods = [before]
        before.observe(features[own], labels[own])
        ring.run(70, rate=0)
        before.hand_over()
        after.restore(msgpack.unpackb(msgpack.packb(before.snapshot())))
    ring.methods = restarted
    ring.run(150, rate=0)
    assert ring.error() < 0.1


def test_the_sample_snapshot_opens():
    """Made by a peer of `Ring(2)` after `run(20)` and `hand_over`."""
    ring, sample = Ring(2), Path(__file__).parents[2] / "samples" / "challenger-snapshot-1.bin"
    ring.methods[0].restore(msgpack.unpackb(sample.read_bytes()))
    assert ring.error(ring.methods[:1]) < 0.25


def test_the_backlog_catches_up_with_a_steady_stream():
    backlog = Backlog(layout_for(width=1, classes=2))
    for _ in range(60):
        backlog.add(np.zeros((500, 1)), np.arange(500) % 2)
        backlog.take()
    assert backlog.waiting < 250


def test_the_backlog_mixes_classes_keeps_their_order_and_stays_bounded():
    backlog = Backlog(layout_for(width=1, classes=2))
    backlog.add(np.arange(300_000.0)[:, None], np.repeat([0, 1], 150_000))
    assert 50_000 < backlog.waiting == 300_000 - backlog.skipped <= 100_000
    helpings = []
    while backlog.waiting:
        helpings.append(backlog.take())
        assert abs(helpings[-1][1].mean() - 0.5) < 0.15
    features, labels = (np.concatenate(parts) for parts in zip(*helpings, strict=True))
    for label, last in ((0, 149_999), (1, 299_999)):
        own = features[labels == label, 0]
        assert own[-1] == last and (np.diff(own) == 1).all()
