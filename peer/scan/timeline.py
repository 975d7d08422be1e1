"""Sums over a history's rows in a bounded number of equal bins, which double in length as it grows."""

from dataclasses import dataclass

import numpy as np

from peer.drift.ddm import SKIPPED, WRONG, Correctness
from peer.drift.jit import kernel
from peer.learning.model import LINEAR_RANGE, Floats, Labels
from peer.scan.bayes import Cells, Classes, unsquashed
from peer.scan.buffer import HistoryBuffer
from peer.scan.history import TARGET, TIME
from peer.scan.times import first_time

MIN_BINS, MAX_BINS, BIN_CELLS = 128, 1024, 2**16
FIRST_SHIFT = 3

# A bin's sums: these four, then each of the MOMENTS of every feature, then the rows of each class.
ROWS, SCORED, ERRORS, TARGETS, HEAD = range(5)
# Of a feature's cells: how many are missing, three powers of them, and what squashing took from two powers.
MISSING, FIRST, SECOND, FOURTH, FIRST_LOST, SECOND_LOST, MOMENTS = range(7)


@dataclass(frozen=True)
class Sums:
    """Over one run of rows or, with one more axis in front, over each of several."""

    flat: Floats
    width: int

    def count(self, which: int) -> Floats:
        return self.flat[..., which]

    def moment(self, which: int) -> Floats:
        return self.flat[..., HEAD + which * self.width : HEAD + (which + 1) * self.width]

    @property
    def present(self) -> Floats:
        return self.flat[..., [ROWS]] - self.moment(MISSING)

    @property
    def classes(self) -> Floats:
        return self.flat[..., HEAD + MOMENTS * self.width :]

    @property
    def shares(self) -> Floats:
        return self.classes / np.maximum(self.classes.sum(axis=-1, keepdims=True), 1)


class Timeline:
    def __init__(self, buffer: HistoryBuffer) -> None:
        self.rows = 0
        self.shift = FIRST_SHIFT  # each bin has 2**shift rows
        self.undated = self.backward = 0  # rows with no time, and with an earlier one than the row before
        self.last_time = np.nan
        size = 1 << int(np.log2(np.clip(BIN_CELLS // buffer.width, MIN_BINS, MAX_BINS)))
        self._buffer = buffer
        self._bins = np.zeros((size, HEAD + MOMENTS * buffer.width + buffer.class_count))
        self.times = np.full(size, np.nan)  # the first in each bin

    @property
    def bins(self) -> Sums:
        return Sums(self._bins[: -(-self.rows >> self.shift)], self._buffer.width)

    @property
    def edges(self) -> Labels:
        """Each bin's first row, and then the number of rows."""
        return np.append(np.arange(0, self.rows, 1 << self.shift), self.rows)

    def add(self, correct: Correctness) -> None:
        """Take the outcomes of the next rows. Bins double at set rows, so no sum depends on the chunks."""
        if missing := HEAD + MOMENTS * self._buffer.width + self._buffer.class_count - self._bins.shape[1]:
            self._bins = np.hstack((self._bins, np.zeros((len(self._bins), missing))))
        while len(correct):
            if self.rows == len(self._bins) << self.shift:
                self._double()
            start, stop = self.rows, min(self.rows + len(correct), len(self._bins) << self.shift)
            extras = self._buffer.extras(start, stop)
            _add(self._bins, self.shift, start, *self._buffer.rows(start, stop), extras, correct)
            if extras.size:
                self._add_times(start, extras[:, TIME])
            self.rows, correct = stop, correct[stop - start :]

    def before(self, row: int) -> Floats:
        """The flat sums of all earlier rows; to the nearest bin, if `row` is past the buffer's reach."""
        if not self._buffer.holds(row):
            return self._bins[: row >> self.shift].sum(axis=0)
        since, skipped = np.zeros_like(self._bins[:1]), np.full(self.rows - row, SKIPPED, np.int8)
        _add(since, 62, 0, *self._buffer.rows(row, self.rows), self._buffer.extras(row, self.rows), skipped)
        return self.bins.flat.sum(axis=0) - since[0]

    def time_at(self, row: int) -> float:
        """Of the first row from there on that has one, or NaN. It is exact where `before` is."""
        if self._buffer.holds(row) and (extras := self._buffer.extras(row, self.rows)).size:
            return first_time(extras[:, TIME])
        return first_time(self.times[row >> self.shift :])

    def _double(self) -> None:
        half = len(self._bins) // 2
        self._bins[:half], self._bins[half:] = self._bins[::2] + self._bins[1::2], 0.0
        self.times[:half], self.times[half:] = np.fmin(self.times[::2], self.times[1::2]), np.nan
        self.shift += 1

    def _add_times(self, start: int, times: Floats) -> None:
        dated = np.flatnonzero(~np.isnan(times))
        self.undated += len(times) - len(dated)
        if len(dated):
            np.fmin.at(self.times, (start + dated) >> self.shift, times[dated])
            self.backward += int(np.count_nonzero(np.diff(times[dated], prepend=self.last_time) < 0))
            self.last_time = times[dated[-1]]


@kernel()
def _add(
    bins: Floats, shift: int, start: int, cells: Cells, labels: Classes, extras: Floats, correct: Correctness
) -> None:
    first = 0
    while first < len(labels):
        at = (start + first) >> shift
        stop = min(len(labels), ((at + 1) << shift) - start)
        rows, classes = range(np.uintp(first), np.uintp(stop)), HEAD + MOMENTS * cells.shape[1]
        _add_outcomes(bins[at], classes, rows, labels, extras, correct)
        _add_cells(bins[at, HEAD:classes].reshape(MOMENTS, cells.shape[1]), rows, cells)
        first = stop


@kernel(inline="always")
def _add_outcomes(
    sums: Floats, classes: int, rows: range, labels: Classes, extras: Floats, correct: Correctness
) -> None:
    scored = errors = 0
    for row in rows:
        scored += correct[row] != SKIPPED
        errors += correct[row] == WRONG
        if labels[row] >= 0:
            sums[classes + labels[row]] += 1
            if extras.shape[1] and extras[row, TARGET] == extras[row, TARGET]:
                sums[TARGETS] += extras[row, TARGET]
    sums[ROWS] += len(rows)
    sums[SCORED] += scored
    sums[ERRORS] += errors


@kernel(inline="always")
def _add_cells(sums: Floats, rows: range, cells: Cells) -> None:
    """One row after another, as the order decides the rounding."""
    width = cells.shape[1]
    for row in rows:
        odd = False
        for feature in range(width):  # has no branch, so that it can use vector instructions
            cell = np.float64(cells[row, feature])
            odd |= not abs(cell) <= LINEAR_RANGE
            cell = cell if cell == cell else np.float64(0)
            sums[FIRST, feature] += cell
            sums[SECOND, feature] += cell * cell
            sums[FOURTH, feature] += (cell * cell) * (cell * cell)
        for feature in range(width if odd else 0):
            cell = np.float64(cells[row, feature])
            sums[MISSING, feature] += cell != cell
            if abs(cell) > LINEAR_RANGE:
                value = unsquashed(cell)
                sums[FIRST_LOST, feature] += value - cell
                sums[SECOND_LOST, feature] += value * value - cell * cell
