"""MinAdaGoLF (Section V-C): AdaGoLF, with every peer serving the best model that it has heard of."""

from math import sqrt

import numpy as np

from peer.learning.model import Model
from peer.protocol.cluster import Cluster
from peer.protocol.golf import AdaGoLF, Walk
from peer.protocol.method import Payload, Rejected

SMOOTHING = 0.02  # the weight of the latest row in a model's mean error
UNTESTED = 0.5  # the mean error that a model is born with
# A best model is a frozen copy, whose score says less with each cycle. Unless it loses ground and
# expires, a lucky score from before a drift wins for ever.
PENALTY_PER_CYCLE = 0.002
EXPIRY = 50  # cycles


def score(error: float, age: int) -> float:
    """The upper end of a 95% interval, so that a young model cannot win on a few rows."""
    return error + 1.96 * sqrt(error * (1.0 - error) / min(age, 100))


class MinAdaGoLF(AdaGoLF):
    """A walk also holds its mean error, and a payload also `[best walk, its cycles as a copy]` or None."""

    def __init__(self, cluster: Cluster, rng: np.random.Generator) -> None:
        super().__init__(cluster, rng)
        self._best: Payload | None = None

    def tick(self, alone: bool) -> list[Payload]:
        if self._best is not None:
            walk, cycles = self._best
            self._best = [walk, cycles + 1] if cycles + 1 < EXPIRY else None
        return super().tick(alone)

    def receive(self, payload: Payload) -> None:
        if type(payload) is not list or len(payload) != 3:
            raise Rejected("malformed")
        self._check_best(payload[2])
        super().receive(payload[:2])
        self._consider(payload[2])

    def start_from(self, model: Model) -> None:
        super().start_from(model)
        self._best = [self._current, 0]

    def snapshot(self) -> Payload:
        return [*super().snapshot(), self._best]

    def restore(self, snapshot: Payload) -> None:
        if type(snapshot) is not list or len(snapshot) != 2:
            raise Rejected("malformed")
        self._check_best(snapshot[1])
        super().restore(snapshot[:1])
        self._best = snapshot[1]

    def _check_best(self, best: Payload | None) -> None:
        if best is None:
            return
        if type(best) is not list or len(best) != 2 or type(best[1]) is not int:
            raise Rejected("malformed")
        self._check(best[0])
        if not (best[0][1] and 0 <= best[1] < EXPIRY):
            raise Rejected("malformed")

    def _consider(self, best: Payload | None) -> None:
        if best is not None and (self._best is None or _rank(best) <= _rank(self._best)):
            self._best = best

    def _check(self, walk: Walk) -> None:
        if type(walk) is not list or len(walk) != 4 or type(walk[3]) is not float or not 0 <= walk[3] <= 1:
            raise Rejected("malformed")
        super()._check(walk[:3])

    def _walk(self, weights: bytes, age: int) -> Walk:
        # A model from a file is trusted until rows say otherwise.
        return [*super()._walk(weights, age), 0.0 if age else UNTESTED]

    def _older(self, walk: Walk, weights: bytes, wrong: float) -> Walk:
        older = [*super()._older(walk, weights, wrong), walk[3] + SMOOTHING * (wrong - walk[3])]
        self._consider([older, 0])
        return older

    def _serving(self) -> Walk:
        return self._current if self._best is None else self._best[0]

    def _payload(self, walk: Walk, moves: bool = True) -> Payload:
        return [walk, moves, self._best]


def _rank(best: Payload) -> float:
    (_, age, _, error), cycles = best
    return score(error, age) + PENALTY_PER_CYCLE * cycles
