"""What must hold for any message from a holder of the key. Also used by scripts/fuzz_wire.py."""

import json
from dataclasses import asdict

import msgpack
import numpy as np

from peer.learning.model import Model
from peer.protocol import wire
from peer.protocol.cluster import Cluster
from peer.protocol.method import Rejected
from peer.protocol.node import Node
from peer.schema.columns import Schema

FEATURES = np.random.default_rng(0).normal(size=(40, 3))
LABELS = (FEATURES[:, 0] > 0).astype(np.intp)
SENDER, RECIPIENT = 1, 2
MAX_JOBS = 200  # in one cycle; more is a loop


class Target:
    def __init__(self, method, **settings):
        self._cluster = Cluster(Schema.of_numbers("abc", "ny"), method, **settings)
        sender = self._node(SENDER)
        if method == "challenger":
            _make_every_kind_of_record(sender)
        else:
            for now in range(20):
                _run_cycle(sender, now)
        sender.meet([("10.0.0.2:7470", self._node(RECIPIENT))], 60)
        packet = sender.tick(60)[0][1]
        if method == "challenger":  # also the records that are too large to come unasked
            packet.payload[2] = [record.data for record in reversed(sender.method._replica.records.by_stamp)]
        self._example = wire.encode(packet, 7470)

    def example(self):
        return self._example

    def check(self, data):
        """The message is rejected, or it leaves a node that still learns, predicts, sends and restarts."""
        try:
            packet, _ = wire.decode(data)
        except Rejected:
            return
        node = self._node(RECIPIENT)
        sends = _run_cycle(node, 0)
        packet.echo = node.ticket(0) if packet.echo else packet.echo  # or little would get past the ticket
        sends += node.receive(packet, "10.0.0.1:7470", 0)
        for now in range(1, 8):
            sends += _run_cycle(node, now)
            if now == 5:  # again, for a node that now has records of its own
                sends += node.receive(packet, "10.0.0.1:7470", now)
        for _, sent in sends:
            wire.decode(wire.encode(sent, 7470))
        assert self._node(RECIPIENT).restore(msgpack.unpackb(msgpack.packb(node.snapshot())))

    def _node(self, identity):
        return Node(self._cluster, identity, np.random.default_rng(identity))


def _run_cycle(node, now, features=FEATURES, labels=LABELS):
    method = node.method
    node.advance(now)
    node.observe(features, labels)
    sends = node.tick(now)
    for _ in range(MAX_JOBS):
        if (job := method.job()) is None:
            break
        job.finish(job.compute())
    assert job is None
    for model in filter(None, (method.model, method.shared_model)):
        assert np.isfinite(model.probabilities(FEATURES)).all()
        msgpack.packb(model.age)
    json.dumps([asdict(method.report()), *map(asdict, method.sites())], allow_nan=False)
    return sends + node.spread()


def _make_every_kind_of_record(node):
    node.method.name = "sender"
    node.method.receive([0.0, None])
    for now in range(30):  # a column in another unit, and then a drift
        _run_cycle(node, now, FEATURES * [1, 1, 100], LABELS if now < 20 else 1 - LABELS)
    rng = np.random.default_rng(1)
    for now in range(30, 36):  # a rule that needs a feature map
        points = rng.normal(size=(200, 3))
        _run_cycle(node, now, points * [1, 1, 100], (np.abs(points[:, 1]) > 0.7).astype(np.intp))
    node.method.start_from(Model(np.ones((1, 4)), 100))
    node.method.exclude(3, True)
    node.method.offer()
