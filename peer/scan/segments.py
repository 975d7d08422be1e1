"""The running account of a scan: its errors, its segments, and samples of their rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from peer.drift.ddm import SKIPPED, WRONG, Correctness
from peer.learning.model import Floats
from peer.scan.bayes import Cells, Classes
from peer.scan.buffer import HistoryBuffer
from peer.scan.changes import Boundary, Units, class_mean_changes
from peer.scan.concepts import Concepts
from peer.scan.findings import Drift, Segment
from peer.scan.sample import Sample
from peer.scan.timeline import ERRORS, SCORED, Timeline
from peer.scan.times import iso

DESCRIBED_ROWS = 4096  # of a segment, from which its columns' means are given
BLAMED = 0.15  # the least share of the blame for which a column is named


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
    def __init__(
        self, buffer: HistoryBuffer, units: Units, concepts: Concepts, on_rows: Callable[[int], None]
    ) -> None:
        self.drifts: list[Drift] = []
        self.segments: list[Segment] = []
        self.boundaries: list[Boundary] = []  # one for each drift
        self.timeline = Timeline(buffer)
        self.sample = Sample(buffer.width, buffer.extra_count)  # of the whole history
        self._buffer, self._units, self._concepts, self._on_rows = buffer, units, concepts, on_rows
        self._current = Sample(buffer.width, buffer.extra_count)
        self._sampled = self._current_sampled = 0  # the next row for `sample`, and for `_current`
        self._previous: tuple[Cells, Classes] | None = None  # the last segment's sample
        self._blame: Floats | None = None  # for the last drift
        self._closed = Tally(0, 0)  # the part of `total` that is in `segments`
        self._recent: Correctness = np.empty(0, np.int8)

    @property
    def rows(self) -> int:
        return self.timeline.rows

    @property
    def total(self) -> Tally:
        return Tally(*(int(self.timeline.bins.count(which).sum()) for which in (SCORED, ERRORS)))

    def record(self, correct: Correctness) -> None:
        """Take the outcomes of the next rows."""
        if not len(correct):
            return
        self._recent = np.concatenate((self._recent, correct))[-self._buffer.reach :]
        self.timeline.add(correct)
        if self.rows - min(self._sampled, self._current_sampled) > self._buffer.reach:
            self._sample_history()  # before the buffer forgets these rows
            self._sample_segment()
        self._buffer.settle(self.rows)
        self._on_rows(self.rows)

    def tally_since(self, row: int) -> Tally:
        """`row` must be within the buffer's reach."""
        return Tally.of(self._recent[row - self.rows :])

    def close(self, drift: Drift, tail: Tally, statistics: Floats, blame: Floats | None = None) -> None:
        """End a segment, whose learner had `statistics`. The rows recorded past its end make `tail`."""
        self._add_segment(drift.position, tail, statistics)
        drift = replace(drift, time=iso(self.timeline.time_at(drift.position)))
        self.drifts.append(drift)
        self.boundaries.append(Boundary(drift, self.timeline.before(drift.position)))
        self._current, self._blame = Sample(self._buffer.width, self._buffer.extra_count), blame
        self._current_sampled = max(drift.position, self.rows - self._buffer.reach)

    def finish(self, statistics: Floats) -> None:
        self._add_segment(self.rows, Tally(0, 0), statistics)
        self._sample_history()

    def _sample_history(self) -> None:
        self._sampled = self._draw(self.sample, self._sampled)

    def _sample_segment(self) -> None:
        self._current_sampled = self._draw(self._current, self._current_sampled)

    def _draw(self, sample: Sample, start: int) -> int:
        """Give it the rows recorded from `start` on, and say where they end."""
        sample.add(start, *self._buffer.rows(start, self.rows), self._buffer.extras(start, self.rows))
        return self.rows

    def _add_segment(self, stop: int, tail: Tally, statistics: Floats) -> None:
        closed, sample = self.total.less(tail), self._current
        self._sample_segment()
        sample.end_at(stop)
        start, rows = (
            self.segments[-1].stop if self.segments else 0,
            sample.part(0.0, DESCRIBED_ROWS / max(DESCRIBED_ROWS, len(sample))),
        )
        changed = self._concepts.changed_columns(statistics) or self._blamed()
        if self._previous:
            details = class_mean_changes(self._units, changed, self._buffer.classes, self._previous, rows)
            self.boundaries[-1] = self.boundaries[-1]._replace(columns=changed, details=tuple(details))
        concept, returns, like = self._concepts.identify(sample)
        error = closed.less(self._closed).error
        self.segments.append(Segment(start, stop, error, concept, returns, like, changed))
        self._closed, self._previous = closed, rows

    def _blamed(self) -> tuple[str, ...]:
        """The columns of a change that no class's means show, such as one in how two columns combine."""
        if self._blame is None:
            return ()
        features = np.argsort(-self._blame, kind="stable")[: np.count_nonzero(self._blame > BLAMED)]
        return tuple(dict.fromkeys(self._units.columns[feature] for feature in features))
