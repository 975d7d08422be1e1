"""A few challenger methods that gossip directly, fed with rows that a test makes up."""

import numpy as np

from peer.protocol.challenger import Challenger
from peer.protocol.cluster import Cluster
from peer.schema.columns import Schema


def cluster_of(width=5, classes=2, **settings):
    names = [f"x{number}" for number in range(width)]
    return Cluster(Schema.of_numbers(names, [str(label) for label in range(classes)]), **settings)


class Ring:
    def __init__(self, peers, width=5, classes=2, seed=0, **settings):
        self.rng = np.random.default_rng(seed)
        self.cluster = cluster_of(width, classes, **settings)
        self.width, self.classes = width, classes
        self.methods = [self.newcomer() for _ in range(peers)]
        self.distort = lambda features: features
        self.change_concept()

    def newcomer(self):
        return Challenger(self.cluster, self.rng)

    def change_concept(self):
        self.truth = self.rng.normal(size=(self.width, self.classes))

    def rows(self, count):
        features = self.rng.normal(size=(count, self.width))
        return self.distort(features), (features @ self.truth).argmax(axis=1)

    def run(self, cycles, rate=1):
        """`rate` is the rows per cycle of every peer, or a list of each one's."""
        count = len(self.methods)
        for _ in range(cycles):
            for number, method in enumerate(self.methods):
                method.observe(*self.rows(np.broadcast_to(rate, count)[number]))
                for payload in method.tick(count == 1):
                    self.methods[(number + self.rng.integers(1, count)) % count].receive(payload)

    def error(self, methods=None):
        features, labels = self.rows(1000)
        return np.mean([method.model.predict(features) != labels for method in methods or self.methods])
