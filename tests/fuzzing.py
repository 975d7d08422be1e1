"""What must hold for any message from a holder of the key. Also used by scripts/fuzz_wire.py."""

import numpy as np

from peer.protocol import wire
from peer.protocol.cluster import Cluster
from peer.protocol.method import Rejected
from peer.protocol.node import Node
from peer.schema.columns import Schema

FEATURES = np.random.default_rng(0).normal(size=(40, 3))
LABELS = (FEATURES[:, 0] > 0).astype(np.intp)


class Target:
    def __init__(self, method):
        self._cluster = Cluster(Schema.of_numbers("abc", "ny"), method)
        sender = self._node(1)
        for now in range(20):
            sender.observe(FEATURES, LABELS)
            sender.tick(now)
        sender.meet([("10.0.0.2:7470", self._node(2))], 20)
        self._example = wire.encode(sender.tick(20)[0][1], 7470)

    def example(self):
        return self._example

    def check(self, data):
        """The message is rejected, or it leaves a node that still learns, predicts and sends."""
        try:
            packet, _ = wire.decode(data)
        except Rejected:
            return
        node = self._node(2)
        packet.echo = node.ticket(0) if packet.echo else packet.echo  # or little would get past the ticket
        sends = node.receive(packet, "10.0.0.1:7470", 0)
        node.observe(FEATURES[:2], LABELS[:2])
        for _, sent in sends + node.tick(1):
            wire.decode(wire.encode(sent, 7470))
        assert node.model is None or np.isfinite(node.model.probabilities(FEATURES)).all()

    def _node(self, identity):
        return Node(self._cluster, identity, np.random.default_rng(identity))
