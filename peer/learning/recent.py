"""The rows that a peer shows to visiting models."""

from bisect import bisect_left

import numpy as np

from peer.learning.model import LINEAR_RANGE, Floats, Labels, squash
from peer.learning.sgd import Example

MAX_ROWS = 5_000
MAX_CELLS = 1_000_000  # 4 MB
# For every this many cycles without a new row, the rows in use reach back one cycle further.
IDLE_CYCLES_PER_REACH = 4
BULK = 20  # rows in use, from which on a model is shown several
BULK_DRAWS = 8
SHORT_ROW = LINEAR_RANGE**2  # a squared length


class RecentRows:
    """In a stream, the newest row, as in the paper. After a bulk load, a few rows of that load.

    Rows that came in one cycle are equally new. The longer nothing comes, the further back the draw
    reaches, so a load that took many cycles ends up being used in full.
    """

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._capacity = max(1, min(MAX_ROWS, MAX_CELLS // width))
        # A ring, whose pages cost no memory until they are written.
        self._rows = np.empty((self._capacity, width + 1), np.float32)
        self._features = self._rows[:, :-1]
        self._labels = np.empty(self._capacity, np.int32)
        self._cycles = np.empty(self._capacity, np.int64)
        self._added = 0
        self._newest_cycle = 0
        self._newest_start = 0  # the number of the first row that came in `_newest_cycle`
        self._previous_cycle: int | None = None  # when the row before that one came

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, features: Floats, labels: Labels, cycle: int) -> None:
        count = len(labels)
        if not count:
            return
        if cycle != self._newest_cycle:
            self._previous_cycle = self._newest_cycle if self._added else None
            self._newest_cycle, self._newest_start = cycle, self._added
        if count == 1:  # the usual case, at a fifth of the cost
            slot = self._added % self._capacity
            self._features[slot], self._labels[slot], self._cycles[slot] = features, labels.item(), cycle
        else:
            if count > self._capacity:  # a sample, not the tail: files are often sorted by class
                count = self._capacity
                kept = self._rng.choice(len(labels), count, replace=False)
                features, labels = features[kept], labels[kept]
            slots = np.arange(self._added, self._added + count) % self._capacity
            self._features[slots], self._labels[slots], self._cycles[slots] = features, labels, cycle
        self._added += count

    def draw(self, cycle: int) -> list[Example]:
        """What one visiting model learns from: nothing if no row has come yet."""
        end = self._added
        if not end:
            return []
        start = self._newest_start
        since = self._newest_cycle - (cycle - self._newest_cycle) // IDLE_CYCLES_PER_REACH
        if self._previous_cycle is not None and self._previous_cycle >= since:
            held = range(end - len(self), end)
            start = held[bisect_left(held, since, key=lambda row: self._cycles.item(row % self._capacity))]
        choices = end - start
        if choices == 1:
            return [self._example(start)]
        choices = min(choices, self._capacity)
        draws = range(BULK_DRAWS if choices >= BULK else 1)
        return [self._example(end - 1 - int(self._rng.random() * choices)) for _ in draws]

    def _example(self, number: int) -> Example:
        slot = number % self._capacity
        row = self._rows[slot]
        row[-1] = 1.0
        # A short row needs no squashing, and this test is cheaper than the one in `squash`.
        if not float(row.dot(row)) <= SHORT_ROW:
            row = squash(row)
        return row, self._labels.item(slot)
