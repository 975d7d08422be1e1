"""A bounded, uniform sample of rows, which does not depend on how they arrived."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from peer.drift.jit import inner, kernel
from peer.learning.model import Floats, Labels
from peer.scan.bayes import Cells, Classes

MAX_ROWS, MIN_ROWS, MAX_CELLS = 16_384, 1024, 2**21
EARLY = 4  # times a sample's room: a history's first rows, which are few enough to keep where they are

Rows = NDArray[np.int64]


class Drawn(NamedTuple):
    rows: Rows  # their numbers
    cells: Cells
    labels: Classes
    extras: Floats  # their times and targets, if the history has either

    def first(self, size: int) -> "Drawn":
        return Drawn._make([own[:size] for own in self])


class Sample:
    """Each row's number hashes to a draw from 0 to 1. Labelled rows with a draw below `share` are kept.

    Early rows are drawn from only when the sample is read, and not copied at all if they are all of it.
    The arrays that it is given must not change. Those that it gives out hold until it next takes rows.
    """

    def __init__(self, width: int, extras: int) -> None:
        self._share, self._size = 1.0, 0
        self._room = _room(max(MIN_ROWS, min(MAX_ROWS, MAX_CELLS // width)), width, extras)
        self._waiting: list[Drawn] = []

    def __len__(self) -> int:
        return len(self._whole().rows)

    @property
    def share(self) -> float:
        self._whole()  # rows that wait may lower it
        return self._share

    def add(self, start: int, cells: Cells, labels: Classes, extras: Floats) -> None:
        self._offer(Drawn(np.arange(start, start + len(labels)), cells, labels, extras))

    def merge(self, other: Self) -> None:
        self._thin(other.share)
        self._offer(other.drawn())

    def end_at(self, stop: int) -> None:
        whole = self._whole()
        size = int(whole.rows.searchsorted(stop))
        if self._waiting:
            self._waiting = [whole.first(size)]
        else:
            self._size = size

    def between(self, start: int, stop: int) -> tuple[Cells, Classes]:
        """The rows with these numbers, of a sample that was not merged."""
        rows, cells, labels, _ = self.drawn()
        span = slice(*rows.searchsorted((start, stop)))
        return cells[span], labels[span]

    def drawn(self, low: float = 0.0, high: float = 1.0) -> Drawn:
        """A random part of the sample, between two fractions of it."""
        whole = self._whole()
        if (low, high) == (0, 1):
            return whole
        taken = _draw(whole.rows, whole.labels, low * self._share, high * self._share)
        part = _room(len(taken), whole.cells.shape[1], whole.extras.shape[1])
        _copy(taken, whole, part, 0)
        return part

    def part(self, low: float = 0.0, high: float = 1.0) -> tuple[Cells, Classes]:
        """The cells and labels of `drawn`."""
        return self.drawn(low, high)[1:3]

    def masked(self, low: float, high: float) -> tuple[Cells, Classes]:
        """All rows, of which only those of `part` have labels. That spares a copy."""
        rows, cells, labels, _ = self.drawn()
        taken, kept = _draw(rows, labels, low * self._share, high * self._share), np.full_like(labels, -1)
        kept[taken] = labels[taken]
        return cells, kept

    def _offer(self, new: Drawn) -> None:
        if len(new.rows):
            self._waiting.append(new)
            if new.rows[-1] >= EARLY * len(self._room.rows):
                self._catch_up()

    def _whole(self) -> Drawn:
        """The sample's rows. Any that still wait afterwards are these."""
        if len(self._waiting) == 1 and not self._size and self._share == 1:
            only = self._waiting[0]
            if len(only.rows) <= len(self._room.rows) and only.labels.min(initial=0) >= 0:
                return only
        self._catch_up()
        return self._room.first(self._size)

    def _catch_up(self) -> None:
        while self._waiting:
            self._extend(self._waiting.pop(0))

    def _extend(self, new: Drawn) -> None:
        while self._size + len(taken := _draw(new.rows, new.labels, 0.0, self._share)) > len(self._room.rows):
            self._thin(self._share / 2)
        self._size = _copy(taken, new, self._room, self._size)

    def _thin(self, share: float) -> None:
        if share < self._share:
            self._share, whole = share, self._room.first(self._size)
            self._size = _copy(_draw(whole.rows, whole.labels, 0.0, share), whole, whole, 0)


def _room(rows: int, width: int, extras: int) -> Drawn:
    cells = np.empty((rows, width), np.float32)
    return Drawn(np.empty(rows, np.int64), cells, np.empty(rows, np.int16), np.empty((rows, extras)))


def rows_at(cells: Cells, places: Labels) -> Cells:
    """`places` are in order. A wide table's rows are costly to copy, so a run with no gap is not."""
    whole = len(places) and places[-1] - places[0] == len(places) - 1
    return cells[places[0] : places[-1] + 1] if whole else cells.take(places, axis=0)


@inner()
def lot(row: int) -> float:
    """Multiples of the golden ratio, modulo 1, spread evenly and fall in with no period of the data."""
    return ((row * 0x9E3779B9) & 0xFFFFFFFF) / 2**32


def _draw(rows: Rows, labels: Classes, low: float, high: float) -> Labels:
    taken = np.empty(len(rows), np.intp)
    return taken[: _draw_into(taken, rows, labels, low, high)]


@kernel()
def _draw_into(taken: Labels, rows: Rows, labels: Classes, low: float, high: float) -> int:
    size = 0
    for index in range(len(rows)):
        draw = lot(rows[index])
        taken[np.uintp(size)] = index  # unsigned, which numba indexes faster by
        size += (low <= draw) & (draw < high) & (labels[index] >= 0)
    return size


def _copy(taken: Labels, source: Drawn, destination: Drawn, size: int) -> int:
    """To the destination's rows from `size` on. Gives the rows that it then holds."""
    for at in range(len(source)):  # the default mode would copy twice
        source[at].take(taken, axis=0, out=destination[at][size : size + len(taken)], mode="clip")
    return size + len(taken)
