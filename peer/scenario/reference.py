"""What peers would get alone, and what one learner would get from all of their rows.

Each figure is the best of several settings, chosen in hindsight, so it flatters the alternative to gossip.
"""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from peer.learning.loss import HuberLoss
from peer.learning.metrics import row_losses
from peer.learning.model import Floats, Labels, outputs_for, to_probabilities
from peer.learning.outputs import in_units
from peer.scenario.refit import RowWindows, design_matrix, labels_of, output_probabilities
from peer.scenario.rich_learners import RichLearners
from peer.scenario.workload import Rows, Workload

FOLLOWED = 32  # peers whose rows are kept track of
REFITTED = 3  # of those, in turn, at each measurement
WINDOWS = (8, 32, 128, 512, 2048)  # rows
KEPT_TESTS, KEPT_ROWS = 10, 100_000  # the latest, whose probabilities are judged too
STEP_SIZES = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1.0])


class ReferenceLearner(ABC):
    def __init__(self, workload: Workload, kept: int, rich: bool) -> None:
        self._workload = workload
        self._design = design_matrix(workload.features)
        self._classes = len(workload.schema.classes)
        self._followed = min(FOLLOWED, workload.honest)
        chosen = workload.scenario.rng("yardstick").choice(workload.honest, self._followed, replace=False)
        self._place = np.full(workload.scenario.peers, -1)
        self._place[np.sort(chosen)] = np.arange(self._followed)
        self._rich = RichLearners(workload, self._followed) if rich else None  # one more setting, the last
        # Errors made and predictions tried, by (alone or central, setting): in all, and at each measurement.
        self._total: Floats | None = None
        # Alone and central: the latest (settings, rows, outputs) scores, and the right answers.
        self._scored: list[deque[tuple[Floats, Labels]]] = [deque(maxlen=kept), deque(maxlen=kept)]
        self._records: list[tuple[float, Floats]] = []

    @abstractmethod
    def observe(self, rows: Rows) -> None: ...

    @abstractmethod
    def _tally(self, cycle: float) -> Floats: ...

    def _errors(self, scores: Floats, truth: Labels) -> Floats:
        return self._workload.errors(labels_of(scores) if self._classes else scores[..., 0], truth)

    def measure(self, cycle: float) -> tuple[float | None, float | None]:
        """The errors alone and central now, under the settings that have done best so far."""
        tally = self._tally(cycle)
        self._records.append((cycle, tally))
        self._total = tally if self._total is None else self._total + tally
        return _errors(tally, best_in=self._total)

    def predictions(self) -> list[tuple[Floats, Labels] | None]:
        """Alone and central: the outputs under the setting with the least loss, and the truth."""
        best: list[tuple[Floats, Labels] | None] = []
        for scored in self._scored:
            if not scored:
                best.append(None)
                continue
            scores, truth = (
                np.concatenate([s for s, _ in scored], axis=1),
                np.concatenate([t for _, t in scored]),
            )
            if self._classes:
                outputs = min(map(to_probabilities, scores), key=lambda p: row_losses(p, truth)[1].sum())
            else:
                outputs = in_units(
                    scores[self._errors(scores, truth).sum(axis=1).argmin()], self._workload.schema
                )
            best.append((outputs, truth))
        return best

    def mean(self, from_cycle: float = 0) -> tuple[float | None, float | None]:
        """The same over all measurements from `from_cycle` on."""
        tallies = [tally for cycle, tally in self._records if cycle >= from_cycle]
        total = np.sum(tallies, axis=0)
        return _errors(total, best_in=total) if tallies else (None, None)


def _errors(tally: Floats, best_in: Floats) -> tuple[float | None, float | None]:
    wrong, tried = tally[:, (0, 1), best_in[0].argmin(axis=1)].tolist()
    alone, central = (w / t if t else None for w, t in zip(wrong, tried, strict=True))
    return alone, central


class _Refitting(ReferenceLearner):
    """For a scenario with a test set: a linear model, fitted anew on a window of the latest rows."""

    def __init__(self, workload: Workload, rich: bool) -> None:
        super().__init__(workload, KEPT_TESTS, rich)
        self._alone = RowWindows(self._followed, max(WINDOWS), self._design, self._classes)
        self._central = RowWindows(1, max(WINDOWS), self._design, self._classes)
        self._rng = workload.scenario.rng("central")

    def observe(self, rows: Rows) -> None:
        places = self._place[rows.peers]
        kept = places >= 0
        self._alone.add(places[kept], rows.index[kept], rows.labels[kept])
        mixed = self._rng.permutation(len(rows))  # or a window would hold only the last peers' rows
        self._central.add(np.zeros(len(rows), np.intp), rows.index[mixed], rows.labels[mixed])
        if self._rich:
            self._rich.observe(rows[mixed], places[mixed])

    def _tally(self, cycle: float) -> Floats:
        test, truth = self._design[self._workload.test_index], self._workload.test_labels(cycle)
        turn = np.unique((REFITTED * len(self._records) + np.arange(REFITTED)) % self._followed)
        tally = np.ones((2, 2, len(WINDOWS) + bool(self._rich)))
        for side, (history, learners) in enumerate(((self._alone, turn), (self._central, np.arange(1)))):
            scores = np.empty((tally.shape[2], len(test), outputs_for(self._classes)))
            for setting, window in enumerate(WINDOWS):
                each = test @ history.fit(learners, window)
                tally[0, side, setting:], scores[setting:] = self._errors(each, truth).mean(), each[0]
                if window >= history.counts[learners].max():
                    break
            if self._rich:
                places = [-1] if side else turn.tolist()
                each = np.array([self._rich.scores(place, self._workload.test_index) for place in places])
                tally[0, side, -1], scores[-1] = self._errors(each, truth).mean(), each[0]
            self._scored[side].append((scores, truth))
        return tally


class _Online(ReferenceLearner):
    """For a table in order: gradient descent, which like a peer predicts a cycle's rows, then learns them."""

    def __init__(self, workload: Workload, rich: bool) -> None:
        super().__init__(workload, KEPT_ROWS, rich)
        outputs = outputs_for(self._classes)
        self._weights = np.zeros((self._followed + 1, len(STEP_SIZES), outputs, self._design.shape[1]))
        self._targets = np.eye(self._classes)[:, -outputs:]
        self._pending = np.zeros((2, 2, len(STEP_SIZES) + rich))

    def observe(self, rows: Rows) -> None:
        rows = rows[rows.index.argsort()]
        design, places = self._design[rows.index], self._place[rows.peers]
        rich = self._rich.foresee(rows.index, places) if self._rich else None
        # The central learner is last. A slice of it, or of it and one peer, can be updated in place.
        learners = [
            self._weights[-1:] if place < 0 else self._weights[place :: self._followed - place]
            for place in places.tolist()
        ]
        for at, (weights, row, truth) in enumerate(zip(learners, design, rows.truth, strict=True)):
            scores = weights @ row
            if rich is not None:
                scores = np.concatenate((scores, rich[-len(weights) :, at, None]), axis=1)
            for scored, own in zip(self._scored[-len(weights) :], scores, strict=True):
                scored.append((own[:, None], truth[None]))
            self._pending[0, -len(weights) :] += self._errors(scores, truth)
            self._pending[1, -len(weights) :] += 1
        for weights, row, label in zip(learners, design, rows.labels, strict=True):
            if self._classes:
                pushes = (self._targets[label] - output_probabilities(weights @ row)) * STEP_SIZES[:, None]
            else:
                pushes = -HuberLoss().gradient(weights @ row, label) * STEP_SIZES[:, None]
            weights += pushes[..., None] * row
        if self._rich:
            self._rich.observe(rows, places)

    def _tally(self, cycle: float) -> Floats:
        tally, self._pending = self._pending, np.zeros_like(self._pending)
        return tally


def reference_for(workload: Workload, linear: bool = False) -> ReferenceLearner:
    """`linear` is for a caller that cannot wait for longer fits. The streams' rules are linear anyway."""
    scenario = workload.scenario
    rich = scenario.data is not None and scenario.method == "challenger" and not (linear or scenario.linear)
    return _Online(workload, rich) if workload.in_order else _Refitting(workload, rich)
