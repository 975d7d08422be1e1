"""MinAdaGoLF (Section V-C): AdaGoLF, with every peer serving the best model that it has heard of."""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from peer.learning.model import Model
from peer.protocol.golf import AdaGoLF
from peer.protocol.method import Payload, Rejected

if TYPE_CHECKING:
    from peer.protocol.cluster import Cluster

SMOOTHING = 0.02  # the weight of the latest row in a model's mean error
UNTESTED = 0.5  # the mean error that a model is born with
# A best model is a frozen copy, whose score says less with each cycle. Unless it loses ground and
# expires, a lucky score from before a drift wins for ever.
PENALTY_PER_CYCLE = 0.002
EXPIRY = 50  # cycles


def score(error: float, age: int) -> float:
    """The upper end of a 95% interval, so that a young model cannot win on a few rows."""
    return error + 1.96 * sqrt(error * (1.0 - error) / min(max(age, 1), 100))


class MinAdaGoLF(AdaGoLF):
    """A walk also holds its mean error, and a payload also `[best walk, its cycles as a copy]` or None."""

    def __init__(self, cluster: "Cluster", rng: np.random.Generator) -> None:
        super().__init__(cluster, rng)
        self._best: Payload | None = None
        self._best_model: Model | None = None
        self._best_cycles = 0

    @property
    def model(self) -> Model | None:
        return self._best_model or self._model

    def tick(self, alone: bool) -> list[Payload]:
        self._best_cycles += 1
        if self._best_cycles >= EXPIRY:
            self._best = self._best_model = None
        return super().tick(alone)

    def receive(self, payload: Payload) -> None:
        if type(payload) is not list or len(payload) != 3:
            raise Rejected("malformed")
        best = self._unpack_best(payload[2])
        super().receive(payload[:2])
        if best is not None:
            self._consider(best, *payload[2])

    def start_from(self, model: Model) -> None:
        super().start_from(model)
        self._current[3] = 0.0  # trusted until rows say otherwise
        self._best, self._best_model, self._best_cycles = self._current, self._model, 0

    def snapshot(self) -> Payload:
        return [*super().snapshot(), self._pack_best()]

    def restore(self, snapshot: Payload) -> None:
        if type(snapshot) is not list or len(snapshot) != 2:
            raise Rejected("malformed")
        best = self._unpack_best(snapshot[1])
        super().restore(snapshot[:1])
        if best is not None:
            self._consider(best, *snapshot[1])

    def _consider(self, model: Model, walk: Payload, cycles: int) -> None:
        if not model.age or cycles >= EXPIRY:
            return
        if self._best is not None:
            handicap = PENALTY_PER_CYCLE * (cycles - self._best_cycles)
            if score(walk[3], walk[1]) + handicap > score(self._best[3], self._best[1]):
                return
        self._best, self._best_model, self._best_cycles = walk, model, cycles

    def _scored(self, model: Model, before: Payload, wrong: bool) -> Payload:
        error = before[3] if model.age > 1 else UNTESTED
        walk = self._pack(model)
        walk[3] = error + SMOOTHING * (wrong - error)
        self._consider(model, walk, 0)
        return walk

    def _payload(self, walk: Payload, moves: bool) -> Payload:
        return [walk, moves, self._pack_best()]

    def _pack(self, model: Model) -> Payload:
        return [*super()._pack(model), UNTESTED]

    def _unpack(self, walk: Payload) -> Model:
        if type(walk) is not list or len(walk) != 4 or type(walk[3]) is not float or not 0 <= walk[3] <= 1:
            raise Rejected("malformed")
        return super()._unpack(walk[:3])

    def _pack_best(self) -> Payload | None:
        return None if self._best is None else [self._best, self._best_cycles]

    def _unpack_best(self, best: Payload | None) -> Model | None:
        if best is None:
            return None
        if type(best) is not list or len(best) != 2 or type(best[1]) is not int or best[1] < 0:
            raise Rejected("malformed")
        return self._unpack(best[0])
