"""Which rows reach which peer in each cycle, and what the right answers are at the time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.data.streams import add_noise
from peer.learning.loss import loss_for
from peer.learning.model import Floats, Labels, Model
from peer.learning.outputs import in_units
from peer.scenario.pool import stream_pool, table_pool
from peer.scenario.settings import Scenario


@dataclass(slots=True)
class Rows:
    """One cycle's new rows, sorted by peer."""

    peers: Labels
    index: Labels  # into `Workload.features`
    labels: Labels  # as the peer is told
    truth: Labels  # before noise and lies

    def __len__(self) -> int:
        return len(self.peers)

    def __getitem__(self, kept: NDArray[Any] | slice) -> "Rows":
        return Rows(self.peers[kept], self.index[kept], self.labels[kept], self.truth[kept])

    def by_peer(self) -> Iterator[tuple[int, slice]]:
        if not len(self):
            return iter(())
        starts = [0, *(np.flatnonzero(self.peers[1:] != self.peers[:-1]) + 1).tolist()]
        parts = [slice(start, end) for start, end in pairwise([*starts, len(self)])]
        return zip(self.peers[starts].tolist(), parts, strict=True)


class Workload:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._pool = stream_pool(scenario) if scenario.data is None else table_pool(scenario)
        self.schema, self.features, self.notes = self._pool.schema, self._pool.features, self._pool.notes
        self.test_index = self._pool.test
        self.in_order = scenario.in_order  # then there is no test set: each row is predicted, then learned
        self.honest = scenario.peers - scenario.liars  # peers below this number are scored
        self._rng = scenario.rng("rows")
        self._caused: list[float] = []
        self._loss, self._variance = loss_for(len(self.schema.classes)), 1.0
        if self.schema.target:
            self._variance = float(self.labels_of(self._pool.train, 0).var()) or 1.0
            self.notes += ("an error is the mean squared error, as a share of the target's variance",)

    @property
    def cycles(self) -> int | None:
        """How long a table dealt out in order lasts; None for a source that never ends."""
        if not self.in_order:
            return None
        scenario = self.scenario
        left = len(self._pool.train) - scenario.bulk * scenario.peers
        return math.ceil(left / (scenario.rate * scenario.peers) - 1e-9) if left > 0 and scenario.rate else 1

    def rows(self, cycle: int) -> Rows:
        """Call once for each cycle, in order."""
        start, end = self._dealt_before(cycle), self._dealt_before(cycle + 1)
        train = self._pool.train
        if self.in_order:
            index = train[start:end]
        else:
            index = train[(self._rng.random(end - start) * len(train)).astype(np.intp)]
        truth = self.labels_of(index, cycle)
        peers = self._deal(start, self._loss.stratify(truth))
        labels = self._noisy(truth)
        if self.scenario.liars:
            lies = -truth if self.schema.target else (truth + 1) % len(self.schema.classes)
            labels = np.where(peers < self.honest, labels, lies)
        return Rows(peers, index, labels, truth)[peers.argsort(kind="stable")]

    def test_labels(self, cycle: float) -> Labels:
        return self.labels_of(self.test_index, cycle)

    def labels_of(self, index: Labels, cycle: float) -> Labels:
        """The right answers for these rows at `cycle`."""
        return self._pool.labels(index, self._phase(cycle))

    def errors(self, predicted: Labels, truth: Labels) -> Floats:
        """For each prediction: 1 for a wrong class, or its squared error over the target's variance."""
        return (
            np.square(predicted - truth) / self._variance
            if self.schema.target
            else 1.0 * (predicted != truth)
        )

    def error(self, model: Model | None, features: Floats, truth: Labels) -> float:
        """The mean over these rows. With no model, it is that of a guess."""
        if model is None and self.schema.classes:
            return 1 - 1 / len(self.schema.classes)
        return float(self.errors(0 * truth if model is None else model.predict(features), truth).mean())

    def cells(self, labels: Labels) -> list[Any]:
        """Labels as a user would write them."""
        if self.schema.target:
            return in_units(labels, self.schema).tolist()
        return [self.schema.classes[label] for label in labels.tolist()]

    def records(self, index: Labels, labels: Labels | None = None) -> list[dict[str, Any]]:
        """Rows as a user would send them to a peer."""
        columns = {name: values[index].tolist() for name, values in self._pool.raw.items()}
        if labels is not None:
            columns[self.schema.label] = self.cells(labels)
        return [
            {name: cell if cell == cell else None for name, cell in zip(columns, cells, strict=True)}
            for cells in zip(*columns.values(), strict=True)
        ]

    def cause_drift(self, cycle: float) -> None:
        """Jump to the next concept at `cycle`, on top of the schedule."""
        self._caused.append(cycle)

    def drifts(self, until: float) -> list[float]:
        """The cycles at which the concept jumped."""
        period = self.scenario.drift_period
        gradual = self.scenario.data is None and self.scenario.stream.endswith("incremental")
        planned = range(period, int(until) + 1, period) if period and not gradual else ()
        return sorted([*planned, *(cycle for cycle in self._caused if cycle <= until)])

    def repeat_error(self) -> float:
        """The error of repeating the previous row's label, which is hard to beat on a table in time order."""
        labels = self._pool.labels(self._pool.train, 0)
        return float(self.errors(labels[:-1], labels[1:]).mean())

    def _noisy(self, truth: Labels) -> Labels:
        noise, rng = self.scenario.noise, self._rng
        if not (self.schema.target and noise):
            return add_noise(truth, len(self.schema.classes), noise, rng)
        return np.where(rng.random(len(truth)) < noise, rng.standard_normal(len(truth)), truth)

    def _phase(self, cycle: float) -> float:
        period = self.scenario.drift_period
        return (cycle / period if period else 0.0) + sum(caused <= cycle for caused in self._caused)

    def _dealt_before(self, cycle: int) -> int:
        scenario = self.scenario
        if scenario.stop_at is not None:
            cycle = min(cycle, scenario.stop_at)
        # The small term keeps a product such as 0.01 * 100 * 29 from rounding down.
        return scenario.peers * scenario.bulk * (cycle > 0) + int(
            scenario.rate * scenario.peers * cycle + 1e-6
        )

    def _deal(self, start: int, truth: Labels) -> Labels:
        scenario, count, peers = self.scenario, len(truth), self.scenario.peers
        if scenario.deal == "by-class":
            # Peer p has class p mod K. With fewer peers than classes, class k goes to peer k mod N.
            classes = self._loss.strata  # a target's stand for classes
            if peers < classes:
                return truth % peers
            return truth + classes * self._rng.integers(0, (peers - truth + classes - 1) // classes)
        if scenario.share is not None and peers > 1:
            return self._rng.integers(1, peers, count) * (self._rng.random(count) >= scenario.share)
        dealt = np.arange(start, start + count) % peers
        if not self.in_order and (rest := count % peers):
            dealt[:rest] = self._rng.choice(peers, rest, replace=False)
        return dealt
