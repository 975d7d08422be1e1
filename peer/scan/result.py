"""What a scan finds. Rows count from 0 in time order, and the header is not one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from peer.learning.model import Model
from peer.schema.columns import Schema

if TYPE_CHECKING:
    from peer.scan.changes import Traces

HEADINGS = ("From row", "Rows", "Detected at", "Error", "Concept", "Columns that changed most")


@dataclass(frozen=True)
class Drift:
    """A change of the rule that gives the label."""

    position: int  # the first row of the new concept
    detected_at: int  # the row that settled it; no later row had a say
    time: str | None = None  # of the first row, in ISO form


@dataclass(frozen=True)
class Shift:
    """A change in the rows that come, and not in the rule."""

    position: int
    kind: Literal["inputs", "class_shares"]
    columns: tuple[str, ...]
    time: str | None = None


@dataclass(frozen=True)
class Segment:
    start: int
    stop: int  # one past its last row
    error: float  # test-then-train
    concept: str  # A, B, C...
    returns: bool  # whether an earlier segment had this concept
    resembles: str | None  # for a new concept, an earlier one that it is near to
    changed: tuple[str, ...]  # the columns whose bearing on the label changed most at its start


@dataclass(frozen=True)
class Period:
    start: int
    stop: int
    shares: dict[str, float]  # by class
    mean: float | None  # of a numeric target


@dataclass(frozen=True)
class ColumnChange:
    column: str
    feature: str  # the column or, for a category, one of its values, as in "region=north"
    measure: str  # "mean", "spread" (the standard deviation), "share" of rows with that value, or "empty"
    before: float
    after: float
    within: str | None  # the class whose rows were measured; None for all rows


@dataclass(frozen=True)
class Change:
    """A drift or a shift, with the rows on each side of it."""

    kind: Literal["rule", "inputs", "class_shares"]
    position: int
    time: str | None
    columns: tuple[str, ...]
    before: Period
    after: Period
    details: tuple[ColumnChange, ...]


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
    curve: list[tuple[int, int, int]] = field(repr=False)  # runs of rows: the first, scored, and wrong
    schema: Schema | None = field(repr=False)  # None if there is only one class
    traces: "Traces" = field(repr=False, compare=False)  # for the report
    _fit: Callable[[], dict[str, Model]] = field(repr=False, compare=False)

    @cached_property
    def models(self) -> dict[str, Model]:
        """By concept, for rows encoded by `schema`. They are fitted when first asked for."""
        return self._fit()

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
