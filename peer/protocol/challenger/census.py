"""How many peers there are, roughly, with no list of them.

Extrema propagation (Baquero, Almeida, Menezes and Jesus, 2012): each peer draws a few exponential
numbers, gossip spreads the least of each, and the least of N has mean 1/N. Here they are held as heights
(negative logarithms) that sink a little each cycle, so that peers which have left stop counting.
"""

from math import exp

import numpy as np
from numpy.random import Generator

DRAWS = 24  # the estimate is good to about 21%
UNIT = 1024  # height per factor of e
FLOOR = 16 * UNIT
SINKING = np.full(DRAWS, 20, "<u2")  # per cycle: a tenfold fall in size is noticed within 120 cycles
RECOUNT_EVERY = 4  # cycles
MAX_PEERS = 1e6


class Census:
    def __init__(self, rng: Generator) -> None:
        self._own = (FLOOR - UNIT * np.log(rng.exponential(size=DRAWS) + 1e-12)).astype("<u2")
        self.heights = self._own.copy()
        self.peers = 1.0

    def merge(self, heights: np.ndarray) -> None:
        np.maximum(self.heights, heights, out=self.heights)

    def tick(self, cycle: int, alone: bool) -> None:
        if alone:
            self.heights[:] = self._own
            self.peers = 1.0
            return
        self.heights -= SINKING
        self.merge(self._own)
        if self.peers < 2 or not cycle % RECOUNT_EVERY:
            least = sum([exp((FLOOR - height) / UNIT) for height in self.heights.tolist()])
            self.peers = min(max(1.0, (DRAWS - 1) / least), MAX_PEERS)
