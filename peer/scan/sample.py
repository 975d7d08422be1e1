"""A bounded, uniform sample of rows, which does not depend on how they arrived."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from peer.drift.jit import kernel
from peer.scan.bayes import Cells, Classes

MAX_ROWS, MIN_ROWS, MAX_CELLS = 16_384, 1024, 2**21

Rows = NDArray[np.int64]


class Sample:
    """Each row's number hashes to a draw from 0 to 1. Labelled rows with a draw below `share` are kept."""

    def __init__(self, width: int, share: float = 1.0) -> None:
        self._width, self.share = width, share
        self._most = max(MIN_ROWS, min(MAX_ROWS, MAX_CELLS // width))
        self._parts = [(np.empty(0, np.int64), np.empty((0, width), np.float32), np.empty(0, np.int16))]
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, start: int, cells: Cells, labels: Classes) -> None:
        taken = _draw_run(start, labels, self.share)
        self._extend(start + taken, cells.take(taken, axis=0), labels.take(taken))

    def merge(self, other: Self) -> None:
        self._thin(min(self.share, other.share))
        self._extend(*_drawn(*other._joined(), 0.0, self.share))

    def before(self, stop: int) -> "Sample":
        rows, cells, labels = self._joined()
        size = np.searchsorted(rows, stop)
        sample = Sample(self._width, self.share)
        sample._parts, sample._size = [(rows[:size], cells[:size], labels[:size])], int(size)
        return sample

    def between(self, start: int, stop: int) -> tuple[Cells, Classes]:
        """The rows with these numbers, of a sample that was not merged."""
        rows, cells, labels = self._joined()
        span = slice(*rows.searchsorted((start, stop)))
        return cells[span], labels[span]

    def part(self, low: float = 0.0, high: float = 1.0) -> tuple[Cells, Classes]:
        """A random part of the sample, between two fractions of it."""
        return _drawn(*self._joined(), low * self.share, high * self.share)[1:]

    def _extend(self, rows: Rows, cells: Cells, labels: Classes) -> None:
        self._parts.append((rows, cells, labels))
        self._size += len(self._parts[-1][0])
        while self._size > self._most:
            self._thin(self.share / 2)

    def _thin(self, share: float) -> None:
        self._parts, self.share = [_drawn(*self._joined(), 0.0, share)], share
        self._size = len(self._parts[0][0])

    def _joined(self) -> tuple[Rows, Cells, Classes]:
        if len(self._parts) > 1:
            rows, cells, labels = map(np.concatenate, zip(*self._parts, strict=True))
            self._parts = [(rows, cells, labels)]
        return self._parts[0]


def _drawn(rows: Rows, cells: Cells, labels: Classes, low: float, high: float) -> tuple[Rows, Cells, Classes]:
    taken = _draw(rows, labels, low, high)
    return rows.take(taken), cells.take(taken, axis=0), labels.take(taken)


@kernel(inline="always")
def lot(row: int) -> float:
    """Multiples of the golden ratio, modulo 1, spread evenly and fall in with no period of the data."""
    return ((row * 0x9E3779B9) & 0xFFFFFFFF) / 2**32


@kernel()
def _draw_run(start: int, labels: Classes, share: float) -> Rows:
    """In short runs, whose numbers stay in the processor's cache."""
    taken, size = np.empty(len(labels), np.int64), 0
    for at in range(0, len(labels), 1024):
        run = labels[at : at + 1024]
        for index in _draw(np.arange(start + at, start + at + len(run)), run, 0.0, share):
            taken[size] = at + index
            size += 1
    return taken[:size]


@kernel()
def _draw(rows: Rows, labels: Classes, low: float, high: float) -> Rows:
    taken, size = np.empty(len(rows), np.int64), np.uint64(0)  # unsigned, which numba indexes faster by
    for index in range(len(rows)):
        draw = lot(rows[index])
        taken[size] = index
        size += np.uint64((low <= draw) & (draw < high) & (labels[index] >= 0))
    return taken[:size]
