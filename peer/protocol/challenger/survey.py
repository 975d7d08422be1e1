"""The mean and spread of the network's recent blurred rows, which size the blur and move the frame."""

import struct
from collections.abc import Callable
from math import log2, sqrt

import numpy as np
from numpy.typing import NDArray

from peer.learning.frame import TOO_FAR, TOO_FINE, Frame
from peer.learning.model import Floats

MEMORY = 256  # rows, or what the network sees in `MEMORY_STEPS` if that is more
MEMORY_STEPS = 32
READ_EVERY = 8  # steps
SETTLED_STEP = 4  # cycles in a step, once the frame is known to fit; until then, one


class Survey:
    """`sums` is gossiped like evidence: the features, the number of rows, and the features' squares."""

    def __init__(self, width: int) -> None:
        self._width = width
        self.sums = np.zeros(2 * width + 1)
        self._steady = self.sums.copy()
        self.due = True  # whether this cycle's message carries the sums
        self._steps = self._cycles = 0
        self._step = 1

    def add(self, blurred: Floats, times: float) -> None:
        features = blurred[:, :-1]
        self.sums += times * np.concatenate((blurred, features * features), axis=1).sum(axis=0)

    def average(self, sums: Floats, share: float) -> None:
        self.sums += share * (sums - self.sums)

    def tick(self, peers: float, rate: float) -> tuple[Floats, Floats] | None:
        """Run one cycle. Now and then, once enough rows have mixed, return their means and variances."""
        self._cycles += 1
        self.due = not self._cycles % self._step
        if not self.due:
            return None
        self._steps += 1
        rate *= self._step
        span = max(1.0, min(peers, self._steps / 2, 16.0))
        self._steady += (self.sums - self._steady) / span
        every = READ_EVERY if peers > 1 else 2
        if self._steps % every:
            return None
        self.sums *= (1 - min(rate / MEMORY, 1 / MEMORY_STEPS)) ** every
        rows = self._steady[self._width]
        if self._cycles < 2 * log2(peers) or rows < 24 + 4 * sqrt(peers * rate):
            return None
        self._step = SETTLED_STEP if peers > 8 else 1
        mean = self._steady[: self._width] / rows
        return mean, np.maximum(self._steady[self._width + 1 :] / rows - mean * mean, 0.0)

    @staticmethod
    def pack(sums: Floats) -> bytes:
        rows = sums.item(len(sums) // 2)
        return struct.pack("<f", rows) + (sums / (abs(rows) + 1e-9)).astype("<f2").tobytes()

    @staticmethod
    def unpack(data: bytes, width: int) -> Floats:
        if len(data) != 4 + 2 * (2 * width + 1):
            raise ValueError("wrong length")
        return np.frombuffer(data, "<f2", offset=4).astype(np.float64) * struct.unpack_from("<f", data)[0]


def better_frame(
    frame: Frame, mean: Floats, spread: Floats, numeric: NDArray[np.bool_], own_rows: Callable[[], Floats]
) -> Frame | None:
    """A frame that fits the surveyed columns, if this one does not."""
    far = numeric & (np.maximum(np.abs(mean), spread) > TOO_FAR)
    fine = numeric & ~far & (spread < TOO_FINE)
    if fine.any():
        # Through the blur, a fine column looks like a constant or mostly zero one, which is best left alone.
        own = own_rows()
        if len(own) < 8:
            own = np.zeros((1, len(mean)))
        low, middle, high = np.sort(own, axis=0)[len(own) * np.arange(1, 4) // 4]
        fine &= (low < middle) & (middle < high) & (own.std(axis=0) < TOO_FINE)
    if not (far.any() or fine.any()):
        return None
    better = frame.refit(mean, spread, far, fine)
    moved = far | (better.arrays(len(mean))[1] < frame.arrays(len(mean))[1] / 2)
    return better if moved.any() else None
