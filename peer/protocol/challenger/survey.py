"""The mean and variance of the network's recent rows, as seen through their noise."""

import struct
from math import log2, sqrt

import numpy as np

from peer.learning.model import Floats

MEMORY = 256  # rows, or what the network sees in `MEMORY_STEPS` if that is more
MEMORY_STEPS = 32
READ_EVERY = 8  # steps
SETTLED_STEP = 4  # cycles in a step, once the frame is known to fit; until then, one
TRIAL_STEPS = 64  # that a small cluster takes to know it: its first rows may all be of one kind


class Survey:
    """`sums` is gossiped like evidence: the features, the number of rows, and the features' squares."""

    def __init__(self, width: int, memory: float = MEMORY) -> None:
        self._memory = memory
        self._width = width
        self.sums = np.zeros(2 * width + 1)
        self._steady = self.sums.copy()
        self.due = True  # whether this cycle's message carries the sums
        self._steps = self._cycles = 0
        self._step = 1

    def add(self, blurred: Floats, blur_variance: Floats, times: float) -> None:
        squares = blurred[:, :-1] ** 2 - blur_variance
        self.sums += times * np.concatenate((blurred, squares), axis=1).sum(axis=0)

    def average(self, sums: Floats, share: float) -> None:
        self.sums += share * (sums - self.sums)

    def tick(self, peers: float, rate: float) -> tuple[Floats, Floats] | None:
        """Run one cycle. Now and then, once enough rows have mixed, return their mean and variance."""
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
        self.sums *= (1 - min(rate / self._memory, MEMORY / self._memory / MEMORY_STEPS)) ** every
        rows = self._steady[self._width]
        if self._cycles < 2 * log2(peers) or rows < 24 + 4 * sqrt(peers * rate):
            return None
        self._step = SETTLED_STEP if peers > 8 or (peers > 1 and self._steps > TRIAL_STEPS) else 1
        mean = self._steady[: self._width] / rows
        return mean, self._steady[self._width + 1 :] / rows - mean * mean

    @staticmethod
    def pack(sums: Floats) -> bytes:
        rows = sums.item(len(sums) // 2)
        means = np.minimum(np.maximum(sums / (abs(rows) + 1e-9), -6e4), 6e4)
        return struct.pack("<f", rows) + means.astype("<f2").tobytes()

    @staticmethod
    def unpack(data: bytes, width: int) -> Floats:
        if len(data) != 4 + 2 * (2 * width + 1):
            raise ValueError("wrong length")
        return np.frombuffer(data, "<f2", offset=4).astype(np.float64) * struct.unpack_from("<f", data)[0]
