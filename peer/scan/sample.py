"""A bounded, uniform sample of rows, which does not depend on how they arrived."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from peer.drift.jit import kernel
from peer.learning.model import Floats, Labels
from peer.scan.bayes import Cells, Classes

MAX_ROWS, MIN_ROWS, MAX_CELLS = 16_384, 1024, 2**21

Rows = NDArray[np.int64]



class Drawn(NamedTuple):
    rows: Rows  # their numbers
    cells: Cells
    labels: Classes
    extras: Floats  # their times and targets, if the history has either


class Sample:
    """Each row's number hashes to a draw from 0 to 1. Labelled rows with a draw below `share` are kept."""

    def __init__(self, width: int, share: float = 1.0) -> None:
        self._width, self.share = width, share
        self._most = max(MIN_ROWS, min(MAX_ROWS, MAX_CELLS // width))
        self._parts: list[Drawn] = []
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, start: int, cells: Cells, labels: Classes, extras: Floats) -> None:
        self._extend(Drawn(np.arange(start, start + len(labels)), cells, labels, extras))

    def merge(self, other: Self) -> None:
        self._thin(min(self.share, other.share))
        for part in other._parts:
            self._extend(part)

    def before(self, stop: int) -> "Sample":
        sample, whole = Sample(self._width, self.share), self._joined()
        sample._size = int(whole.rows.searchsorted(stop))
        sample._parts = [Drawn._make(own[: sample._size] for own in whole)]
        return sample

    def between(self, start: int, stop: int) -> tuple[Cells, Classes]:
        """The rows with these numbers, of a sample that was not merged."""
        rows, cells, labels, _ = self._joined()
        span = slice(*rows.searchsorted((start, stop)))
        return cells[span], labels[span]

    def drawn(self, low: float = 0.0, high: float = 1.0) -> Drawn:
        """A random part of the sample, between two fractions of it."""
        whole = self._joined()
        return whole if (low, high) == (0, 1) else Drawn(*_draw(*whole, low * self.share, high * self.share))

    def part(self, low: float = 0.0, high: float = 1.0) -> tuple[Cells, Classes]:
        """The cells and labels of `drawn`."""
        return self.drawn(low, high)[1:3]

    def _extend(self, rows: Drawn) -> None:
        self._parts.append(Drawn(*_draw(*rows, 0.0, self.share)))
        self._size += len(self._parts[-1].rows)
        while self._size > self._most:
            self._thin(self.share / 2)

    def _thin(self, share: float) -> None:
        if share < self.share:
            self._parts, self.share = [Drawn(*_draw(*part, 0.0, share)) for part in self._parts], share
            self._parts = [part for part in self._parts if len(part.rows)]
            self._size = sum(len(part.rows) for part in self._parts)

    def _joined(self) -> Drawn:
        if not self._parts:
            cells = np.empty((0, self._width), np.float32)
            return Drawn(np.empty(0, np.int64), cells, np.empty(0, np.int16), np.empty((0, 2)))
        if len(self._parts) > 1:
            self._parts = [Drawn._make(map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]


def rows_at(cells: Cells, places: Labels) -> Cells:
    """`places` are in order. A wide table's rows are costly to copy, so a run with no gap is not."""
    whole = len(places) and places[-1] - places[0] == len(places) - 1
    return cells[places[0] : places[-1] + 1] if whole else cells.take(places, axis=0)


@kernel(inline="always")
def lot(row: int) -> float:
    """Multiples of the golden ratio, modulo 1, spread evenly and fall in with no period of the data."""
    return ((row * 0x9E3779B9) & 0xFFFFFFFF) / 2**32


@kernel()
def _draw(
    rows: Rows, cells: Cells, labels: Classes, extras: Floats, low: float, high: float
) -> tuple[Rows, Cells, Classes, Floats]:
    taken, size = np.empty(len(rows), np.uint32), np.uint64(0)  # unsigned, which numba indexes faster by
    for index in range(len(rows)):
        draw = lot(rows[index])
        taken[size] = index
        size += np.uint64((low <= draw) & (draw < high) & (labels[index] >= 0))
    count = np.int64(size)
    own_rows, own_cells = np.empty(count, np.int64), np.empty((count, cells.shape[1]), np.float32)
    own_labels, own_extras = np.empty(count, np.int16), np.empty((count, extras.shape[1]))
    for at in range(count):
        index = taken[at]
        own_rows[at], own_labels[at] = rows[index], labels[index]
        for column in range(cells.shape[1]):
            own_cells[at, column] = cells[index, column]
        for column in range(extras.shape[1]):
            own_extras[at, column] = extras[index, column]
    return own_rows, own_cells, own_labels, own_extras
