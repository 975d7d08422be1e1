"""One model in the making: the champion or its challenger."""

import numpy as np
from numpy.random import Generator

from peer.learning.evidence import Layout
from peer.learning.lesson import Lesson, lesson
from peer.learning.model import Floats, Labels


class Contender:
    """`evidence` is gossiped, and holds the network's rows: a peer adds its own as many times over as there
    are peers, and averaging thins them out. Until it has, the latest few count for far too much, so the
    weights come from `steady`, the evidence averaged over the last few cycles."""

    def __init__(self, layout: Layout, number: int, born: float, evidence: Floats | None = None) -> None:
        self.layout = layout
        self.number = number  # the epoch of its birth, the same at every peer
        self.born = born  # the network's experience then
        self.evidence = np.zeros(layout.size) if evidence is None else evidence.copy()
        self.steady = self.evidence.copy()
        self.rows = 0.0  # in the steady evidence, after forgetting
        self.cycles = 0  # at this peer, since it first held evidence
        self._solution: tuple[Floats, Floats] | None = None
        self._past: Floats | None = None  # the weights, averaged over the model's memory
        self._past_due = 0.0
        self._keep = 1.0  # forgetting that is still to do
        self.changed()

    @property
    def weights(self) -> Floats:
        return self._solve()[0]

    @property
    def confidence(self) -> float:
        """A factor on the scores that makes probabilities honest: discounting unlikely rows inflates them."""
        expected, made = self.layout.tally(self.steady).tolist()
        return min(max((expected + 1) / (made + 1), 0.25), 1.0)

    def changed(self) -> None:
        """Have the weights worked out afresh from the steady evidence."""
        self._solution = None
        self.rows = sum(self.layout.counts(self.steady).tolist())

    def average(self, evidence: Floats, share: float) -> None:
        self.evidence += share * (evidence - self.evidence)

    def judge(self, exact: Floats, blurred: Floats, labels: Labels, rng: Generator) -> tuple[Floats, Lesson]:
        """The exact rows' scores, and what the rows have to teach."""
        weights, covariance = self._solve()
        scores = exact @ weights.T
        return scores, lesson(scores, self.layout.variances(covariance, blurred), labels, rng)

    def learn(self, blurred: Floats, labels: Labels, taught: Lesson, times: float) -> None:
        layout, weights = self.layout, self.weights
        self.evidence[-layout.classes :] += times * np.bincount(labels, minlength=layout.classes)
        if not taught.blank:
            tally = layout.tally(self.evidence)
            tally[0] += times * taught.tally[0]
            tally[1] += times * taught.tally[1]
            layout.add(self.evidence, blurred, times * taught.precision, times * taught.pull, weights)

    def momentum(self, blurred: Floats, taught: Lesson) -> float:
        """Positive if the rows pull the way that the weights have been moving: the model lags."""
        weights = self.weights
        assert self._past is not None  # solving sets it
        moved = np.minimum(np.maximum(blurred @ (weights - self._past).T, -2.0), 2.0)
        return float(np.vdot(taught.pull, moved))

    def tick(self, forget: float, peers: float, rate: float) -> None:
        """Forget a share of the evidence. `rate` is the network's rows per cycle."""
        if not self.cycles and not self.layout.counts(self.evidence).any():
            return
        self.cycles += 1
        self._keep *= 1 - forget
        if self._keep < 0.99:
            self.evidence *= self._keep
            self._keep = 1.0
        memory = max(self.rows / (rate + 1e-9), 1.0)  # in cycles
        span = min(0.3 * self.cycles, 0.2 * memory, 0.2 * peers, 50.0)
        if span > 1:
            self.steady += (self.evidence - self.steady) / span
        else:
            self.steady[:] = self.evidence
        self._past_due += max(1 / memory, 3 / self.cycles)
        # A mature model moves little from one cycle to the next, and solving is most of the work.
        if not self.cycles % int(max(1.0, min(self.cycles / 10, memory / 25, 8.0))):
            self.changed()

    def slopes(self, past: bool) -> Floats:
        """The direction of the weights, bias aside: as it is now, or averaged over the memory."""
        weights = self._past if past and self._past is not None else self.layout.solve(self.steady)[0]
        return weights[:, :-1] / (np.linalg.norm(weights[:, :-1]) + 1e-12)

    def covers(self, other: "Contender") -> bool:
        """Whether it has seen the classes that `other` knows. A run of one class is no new concept."""
        own, theirs = self.layout.counts(self.steady), other.layout.counts(other.steady)
        seen = own * theirs.sum() > 0.1 * theirs * own.sum()
        return bool(theirs[seen].sum() >= 0.9 * theirs.sum())

    def transform(self, gain: Floats, offset: Floats) -> None:
        self.layout.transform(self.evidence, gain, offset)
        self.layout.transform(self.steady, gain, offset)
        self._past = None
        self.changed()

    def _solve(self) -> tuple[Floats, Floats]:
        if self._solution is None:
            self._solution = self.layout.solve(self.steady)
            weights = self._solution[0]
            past = weights if self._past is None else self._past
            self._past = past + min(self._past_due, 1.0) * (weights - past)
            self._past_due = 0.0
        return self._solution
