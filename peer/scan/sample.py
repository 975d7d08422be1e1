"""A bounded, uniform sample of rows, which does not depend on how they arrived."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from peer.drift.jit import kernel
from peer.learning.model import Floats, Labels
from peer.scan.bayes import Cells, Classes

MAX_ROWS, MIN_ROWS, MAX_CELLS = 16_384, 1024, 2**21

Rows = NDArray[np.int64]
Places = NDArray[np.uint32]  # unsigned, which numba indexes faster by


class Drawn(NamedTuple):
    rows: Rows  # their numbers
    cells: Cells
    labels: Classes
    extras: Floats  # their times and targets, if the history has either


class Sample:
    """Each row's number hashes to a draw from 0 to 1. Labelled rows with a draw below `share` are kept.

    The arrays that it gives out hold until it next takes rows.
    """

    def __init__(self, width: int, extras: int) -> None:
        self.share, self._size = 1.0, 0
        self._room = _room(max(MIN_ROWS, min(MAX_ROWS, MAX_CELLS // width)), width, extras)

    def __len__(self) -> int:
        return self._size

    def add(self, start: int, cells: Cells, labels: Classes, extras: Floats) -> None:
        self._extend(Drawn(np.arange(start, start + len(labels)), cells, labels, extras))

    def merge(self, other: Self) -> None:
        self._thin(min(self.share, other.share))
        self._extend(other.drawn())

    def end_at(self, stop: int) -> None:
        self._size = int(self.drawn().rows.searchsorted(stop))

    def between(self, start: int, stop: int) -> tuple[Cells, Classes]:
        """The rows with these numbers, of a sample that was not merged."""
        rows, cells, labels, _ = self.drawn()
        span = slice(*rows.searchsorted((start, stop)))
        return cells[span], labels[span]

    def drawn(self, low: float = 0.0, high: float = 1.0) -> Drawn:
        """A random part of the sample, between two fractions of it."""
        whole = Drawn._make([own[: self._size] for own in self._room])
        if (low, high) == (0, 1):
            return whole
        taken = _draw(whole.rows, whole.labels, low * self.share, high * self.share)
        part = _room(len(taken), whole.cells.shape[1], whole.extras.shape[1])
        _copy(taken, tuple(whole), tuple(part), 0)
        return part

    def part(self, low: float = 0.0, high: float = 1.0) -> tuple[Cells, Classes]:
        """The cells and labels of `drawn`."""
        return self.drawn(low, high)[1:3]

    def masked(self, low: float, high: float) -> tuple[Cells, Classes]:
        """All rows, of which only those of `part` have labels. That spares a copy."""
        rows, cells, labels, _ = self.drawn()
        taken, kept = _draw(rows, labels, low * self.share, high * self.share), np.full_like(labels, -1)
        kept[taken] = labels[taken]
        return cells, kept

    def _extend(self, new: Drawn) -> None:
        while self._size + len(taken := _draw(new.rows, new.labels, 0.0, self.share)) > len(self._room.rows):
            self._thin(self.share / 2)
        self._size = _copy(taken, tuple(new), tuple(self._room), self._size)

    def _thin(self, share: float) -> None:
        if share < self.share:
            self.share, whole = share, self.drawn()
            self._size = _copy(_draw(whole.rows, whole.labels, 0.0, share), tuple(whole), tuple(whole), 0)


def _room(rows: int, width: int, extras: int) -> Drawn:
    cells = np.empty((rows, width), np.float32)
    return Drawn(np.empty(rows, np.int64), cells, np.empty(rows, np.int16), np.empty((rows, extras)))


def rows_at(cells: Cells, places: Labels) -> Cells:
    """`places` are in order. A wide table's rows are costly to copy, so a run with no gap is not."""
    whole = len(places) and places[-1] - places[0] == len(places) - 1
    return cells[places[0] : places[-1] + 1] if whole else cells.take(places, axis=0)


@kernel(inline="always")
def lot(row: int) -> float:
    """Multiples of the golden ratio, modulo 1, spread evenly and fall in with no period of the data."""
    return ((row * 0x9E3779B9) & 0xFFFFFFFF) / 2**32


@kernel()
def _draw(rows: Rows, labels: Classes, low: float, high: float) -> Places:
    taken, size = np.empty(len(rows), np.uint32), np.uint64(0)
    for index in range(len(rows)):
        draw = lot(rows[index])
        taken[size] = index
        size += np.uint64((low <= draw) & (draw < high) & (labels[index] >= 0))
    return taken[:size]


@kernel()
def _copy(taken: Places, source: tuple[Any, ...], destination: tuple[Any, ...], size: int) -> int:
    """Between the arrays of two `Drawn`, from row `size` of the second. Gives the rows that it then holds."""
    (rows, cells, labels, extras), (to_rows, to_cells, to_labels, to_extras) = source, destination
    at = np.uint64(size)
    for index in taken:
        to_rows[at], to_labels[at] = rows[index], labels[index]
        for column in range(cells.shape[1]):
            to_cells[at, column] = cells[index, column]
        for column in range(extras.shape[1]):
            to_extras[at, column] = extras[index, column]
        at += np.uint64(1)
    return size + len(taken)
