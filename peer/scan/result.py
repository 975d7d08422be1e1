"""The result of a scan: its findings, its models, and their forms as JSON and as a table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from peer.learning.model import Model
from peer.scan.changes import Traces
from peer.scan.findings import Change, Drift, Segment, Shift
from peer.scan.timeline import ERRORS, SCORED
from peer.schema.columns import Schema

HEADINGS = ("From row", "Rows", "Detected at", "Error", "Concept", "Columns that changed most")


@dataclass(frozen=True)
class Result:
    method: str
    rows: int
    scored: int  # all rows, less those with no label and those of a skipped straggler
    error: float  # test-then-train
    drifts: list[Drift]
    shifts: list[Shift]
    segments: list[Segment]
    changes: list[Change] = field(repr=False)  # the drifts and the shifts, described
    dates: tuple[str, str] | None  # of the first and the last row
    notes: list[str]
    schema: Schema | None = field(repr=False)  # None if there is only one class
    traces: Traces = field(repr=False, compare=False)  # for the report
    _fit: Callable[[], dict[str, Model]] = field(repr=False, compare=False)

    @cached_property
    def models(self) -> dict[str, Model]:
        """By concept, for rows encoded by `schema`. They are fitted when first asked for."""
        return self._fit()

    @property
    def curve(self) -> list[tuple[int, int, int]]:
        """Runs of rows: the first of each, and how many were scored and wrong."""
        scored, errors = (self.traces.bins.count(which).astype(int).tolist() for which in (SCORED, ERRORS))
        return list(zip(self.traces.edges.tolist(), scored, errors, strict=False))

    def to_dict(self) -> dict[str, Any]:
        """What `driftpeer scan --json` prints."""
        keys = ("method", "rows", "scored", "error", "drifts", "shifts", "segments", "changes")
        found = msgspec.to_builtins({key: getattr(self, key) for key in keys})
        for change in (*found["drifts"], *found["shifts"], *found["changes"]):
            if change["time"] is None:
                del change["time"]
        return found

    def summary(self) -> str:
        concepts = len({segment.concept for segment in self.segments})
        counts = [(self.rows, "row"), (len(self.drifts), "drift"), (concepts, "concept")]
        counts += [(len(self.shifts), "shift")] if self.shifts else []
        counted = ", ".join(f"{number:,} {noun}{'s' * (number != 1)}" for number, noun in counts)
        return f"{counted}; test-then-train error {self.error:.1%} ({self.method})"

    def headings(self) -> tuple[str, ...]:
        return ("From",) * bool(self.dates) + HEADINGS

    def table(self) -> list[tuple[str, ...]]:
        """A line of text under the headings for each segment."""
        detections = ["", *(f"{drift.detected_at:,}" for drift in self.drifts)]
        times = [self.dates and self.dates[0], *(drift.time for drift in self.drifts)]
        return [
            (
                *[time or ""] * bool(self.dates),
                f"{segment.start:,}",
                f"{segment.stop - segment.start:,}",
                detected_at,
                f"{segment.error:.1%}",
                segment.concept
                + (f", like {segment.resembles}" if segment.resembles else " again" * segment.returns),
                ", ".join(segment.changed),
            )
            for segment, detected_at, time in zip(self.segments, detections, times, strict=True)
        ]
