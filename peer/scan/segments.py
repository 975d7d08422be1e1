"""The running account of a scan: its errors, its segments, and a sample of the current one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.drift.ddm import SKIPPED, WRONG, Correctness
from peer.drift.jit import kernel
from peer.learning.model import Floats
from peer.scan.buffer import RowBuffer
from peer.scan.concepts import Concepts
from peer.scan.result import Drift, Segment
from peer.scan.sample import Sample

CURVE_BINS = 512


class Tally(NamedTuple):
    scored: int
    errors: int

    @classmethod
    def of(cls, correct: Correctness) -> "Tally":
        return cls(int(np.count_nonzero(correct != SKIPPED)), int(np.count_nonzero(correct == WRONG)))

    def less(self, other: "Tally") -> "Tally":
        return Tally(self.scored - other.scored, self.errors - other.errors)

    @property
    def error(self) -> float:
        return self.errors / max(1, self.scored)


class SegmentLog:
    def __init__(self, buffer: RowBuffer, concepts: Concepts, on_rows: Callable[[int], None]) -> None:
        self.rows = 0
        self.drifts: list[Drift] = []
        self.segments: list[Segment] = []
        self._buffer, self._concepts, self._on_rows = buffer, concepts, on_rows
        self._sample = Sample(buffer.width)
        self._closed = Tally(0, 0)  # the part of `total` that is in `segments`
        self._recent: Correctness = np.empty(0, np.int8)
        self._bins, self._shift = np.zeros((2, CURVE_BINS), np.int64), 0  # each bin has 2**shift rows

    @property
    def total(self) -> Tally:
        return Tally(*self._bins.sum(axis=1).tolist())

    def record(self, correct: Correctness) -> None:
        """Take the outcomes of the next rows."""
        if not len(correct):
            return
        start, self.rows = self.rows, self.rows + len(correct)
        self._recent = np.concatenate((self._recent, correct))[-self._buffer.reach :]
        self._sample.add(start, *self._buffer.rows(start, self.rows))
        self._add_to_curve(start, correct)
        self._buffer.settle(self.rows)
        self._on_rows(self.rows)

    def tally_since(self, row: int) -> Tally:
        """`row` must be within the buffer's reach."""
        return Tally.of(self._recent[row - self.rows :])

    def close(self, drift: Drift, tail: Tally, statistics: Floats) -> None:
        """End a segment, whose learner had `statistics`. The rows recorded past its end make `tail`."""
        self.drifts.append(drift)
        self._add_segment(drift.position, tail, statistics)
        start = max(drift.position, self.rows - self._buffer.reach)
        self._sample = Sample(self._buffer.width)
        self._sample.add(start, *self._buffer.rows(start, self.rows))

    def finish(self, statistics: Floats) -> None:
        self._add_segment(self.rows, Tally(0, 0), statistics)

    def curve(self) -> list[tuple[int, int, int]]:
        """Runs of rows: the first of each, how many were scored, and how many wrongly."""
        starts = range(0, self.rows, 1 << self._shift)
        return list(zip(starts, *self._bins.tolist(), strict=False))

    def _add_segment(self, stop: int, tail: Tally, statistics: Floats) -> None:
        closed = self.total.less(tail)
        start = self.segments[-1].stop if self.segments else 0
        concept, returns, like = self._concepts.identify(self._sample.before(stop))
        changed = self._concepts.changed_columns(statistics)
        self.segments.append(
            Segment(start, stop, closed.less(self._closed).error, concept, returns, like, changed)
        )
        self._closed = closed

    def _add_to_curve(self, start: int, correct: Correctness) -> None:
        while self.rows > CURVE_BINS << self._shift:
            halved = self._bins.reshape(2, -1, 2).sum(axis=2)
            self._bins, self._shift = np.hstack((halved, np.zeros_like(halved))), self._shift + 1
        _count_into(self._bins, self._shift, start, correct)


@kernel()
def _count_into(bins: NDArray[np.int64], shift: int, start: int, correct: Correctness) -> None:
    for index, outcome in enumerate(correct):
        bins[0, (start + index) >> shift] += outcome != SKIPPED
        bins[1, (start + index) >> shift] += outcome == WRONG
