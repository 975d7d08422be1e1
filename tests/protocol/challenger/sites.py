"""A cluster in virtual time whose sites are fed by hand, and rows to feed it."""

import msgspec
import numpy as np

from peer.lab.simulator import Simulation
from peer.learning.fit import fit
from peer.protocol.challenger import Challenger, Config
from peer.protocol.method import Provenance
from peer.scenario import Scenario
from peer.schema.columns import Schema

SLOPES = np.array([2, -1.5, 1, 1, -0.5, 0.5])


def plane(rng, count, slopes=SLOPES):
    points = rng.normal(size=(count, len(slopes)))
    return points, (points @ slopes > 0).astype(np.intp)


def noisy(rng, count, slopes=SLOPES, bias=0.0):
    points = rng.normal(size=(count, len(slopes)))
    return points, (rng.logistic(size=count) < points @ slopes + bias).astype(np.intp)


def blobs(rng, count, classes=(0, 1, 2)):
    labels, points = rng.choice(classes, count), rng.normal(size=(count, len(SLOPES)))
    points[:, :2] += np.array([(0, 0), (2.5, 0), (1.2, 2.2)])[labels]
    return points, labels


def error(model, points, labels):
    return np.mean(model.predict(points) != labels)


def pooled_error(train, test):
    return error(fit(*train, train[1].max() + 1), *test)


class Sites(Simulation):
    def __init__(self, count, classes=2, width=SLOPES.size, schema=None, config=None, **settings):
        schema = schema or Schema.of_numbers([f"x{at}" for at in range(width)], map(str, range(classes)))

        def method(cluster, rng):
            return Challenger(msgspec.structs.replace(cluster, schema=schema), rng, config or Config())

        super().__init__(Scenario(peers=count, stop_at=0, features=2, **settings), method)
        self.fed = [0] * count
        self.run(5)

    def __getitem__(self, site):
        return self.nodes[site].method

    def feed(self, site, points, labels, ago=None, importances=None):
        provenance, end = None, self.fed[site] + len(labels)
        if ago is not None or importances is not None:
            times = self.cycle - (0 if ago is None else ago) + 1e-6 * np.arange(len(labels))
            provenance = Provenance(np.arange(self.fed[site], end), times, [end], None, importances)
        self.fed[site] = end
        self.nodes[site].observe(points, labels, provenance)

    def stream(self, cycles, draw, each=lambda: None):
        """`draw(site)` gives a site's rows for one cycle, or None. Returns what `each` gave after each."""
        seen = []
        for _ in range(cycles):
            for site in range(len(self.fed)):
                if self.online[site] and (rows := draw(site)) is not None:
                    self.feed(site, *rows)
            self.step()
            seen.append(each())
        return seen

    def reports(self, field):
        return [getattr(node.method.report(), field) for node in self.nodes]
