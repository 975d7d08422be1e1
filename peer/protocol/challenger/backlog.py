"""Rows that wait to be learned. A bulk load is taken in growing helpings, each judged by a better model."""

from collections import deque

import numpy as np

from peer.learning.evidence import Layout
from peer.learning.model import Floats, Labels

FIRST_HELPING = 32  # rows in a cycle
GROWTH = 1.3  # per cycle, while rows wait
WORK_PER_CYCLE = 1e7  # in multiplications or their worth: a few milliseconds
MAX_ROWS = 100_000  # past either bound, the oldest rows give way
MAX_CELLS = 16_000_000
TAPER = 6  # a helping takes at most one in this many of a load's rows, so that its end gets a hearing

Block = tuple[
    np.ndarray, Labels, Labels
]  # features in single precision, labels, and each row's number at this peer


class Backlog:
    """Each class keeps its order, and all move at one pace, so a file sorted by class comes out mixed."""

    def __init__(self, layout: Layout) -> None:
        classes, cost = layout.classes, 2 * layout.size + 100 * layout.terms + 1000  # of a row
        self.observed = 0  # rows ever taken in
        self.waiting = self.skipped = 0
        self._taken_at = 0  # `observed` at the last helping
        self._capacity = min(MAX_ROWS, max(MAX_CELLS // layout.terms, FIRST_HELPING))
        self._max_helping = max(WORK_PER_CYCLE / cost, FIRST_HELPING)
        self._helping = float(FIRST_HELPING)
        self._new: list[tuple[Floats, Labels]] = []
        self._queues: list[deque[Block]] = [deque() for _ in range(classes)]
        self._lengths = np.zeros(classes, np.intp)
        self._dropped = np.zeros(classes, np.intp)  # since the backlog was last empty
        self._unsorted_cells = 0
        self._done_below: Labels | None = None  # after a restart: by class, the first row still to learn

    def add(self, features: Floats, labels: Labels) -> None:
        self._new.append((features, labels))
        self.observed += len(labels)
        self.waiting += len(labels)
        self._unsorted_cells += features.size
        if self.waiting > self._capacity or self._unsorted_cells > 250_000 or self._done_below is not None:
            self._sort()
        if self.waiting > self._capacity:
            self._make_room()

    def take(self) -> tuple[Floats, Labels]:
        """The next helping. Only while rows are `waiting`."""
        arrived, self._taken_at = self.observed - self._taken_at, self.observed
        due = arrived + max(FIRST_HELPING, (self.waiting - arrived) // TAPER)  # a stream must not stay behind
        count = min(self.waiting, int(self._helping), due)
        if count == self.waiting and not any(self._queues):
            features, labels = self._join_new()
            self.waiting = 0
        else:
            self._sort()
            features, labels = self._pop(np.diff(np.cumsum(self._lengths) * count // self.waiting, prepend=0))
        if self.waiting:
            self._helping = min(self._helping * GROWTH, self._max_helping)
        else:
            self._helping = max(self._helping / GROWTH, FIRST_HELPING)
        return features, labels

    def slow_down(self) -> None:
        self._helping = FIRST_HELPING

    def bookmark(self) -> list[int]:
        """For each class, the number of its first row that is still to learn."""
        self._sort()
        return [int(queue[0][2][0]) if queue else self.observed for queue in self._queues]

    def resume(self, bookmark: list[int]) -> None:
        """Expect the rows again from the first that was waiting, and skip those already learned."""
        self.observed = min(bookmark)
        self._done_below = np.array(bookmark) if max(bookmark) > self.observed else None

    def _join_new(self) -> tuple[Floats, Labels]:
        blocks, self._new, self._unsorted_cells = self._new, [], 0
        if len(blocks) == 1:
            return blocks[0]
        features, labels = zip(*blocks, strict=True)
        return np.concatenate(features), np.concatenate(labels)

    def _sort(self) -> None:
        if not self._new:
            return
        features, labels = self._join_new()
        numbers = np.arange(self.observed - len(labels), self.observed)
        if self._done_below is not None:
            due = numbers >= self._done_below[labels]
            features, labels, numbers = features[due], labels[due], numbers[due]
            if self.observed >= self._done_below.max():
                self._done_below = None
        counts = np.bincount(labels, minlength=len(self._queues))
        for label in np.flatnonzero(counts):
            own = labels == label
            self._queues[label].append((features[own].astype(np.float32), labels[own], numbers[own]))
        self._lengths += counts
        self.waiting = int(self._lengths.sum())

    def _make_room(self) -> None:
        came = self._lengths + self._dropped  # each class keeps its share of the whole load
        shares = np.maximum(self._lengths - came * (self._capacity * 9 // 10) // came.sum(), 0)
        self._dropped += shares
        self.skipped += len(self._pop(shares)[1])

    def _pop(self, shares: Labels) -> tuple[Floats, Labels]:
        """The oldest rows, so many of each class."""
        blocks = []
        for queue, share in zip(self._queues, shares.tolist(), strict=True):
            while share:
                features, labels, numbers = queue.popleft()
                if len(labels) > share:
                    queue.appendleft((features[share:], labels[share:], numbers[share:]))
                blocks.append((features[:share], labels[:share], numbers[:share]))
                share -= len(blocks[-1][1])
        self._lengths -= shares
        self.waiting -= int(shares.sum())
        if not self.waiting:
            self._dropped[:] = 0
        features, labels, numbers = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        order = numbers.argsort()
        return features[order].astype(np.float64), labels[order]
