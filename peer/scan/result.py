"""What a scan finds. Rows count from 0, and the header is not one."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from peer.learning.model import Model
from peer.schema.columns import Schema

HEADINGS = ("From row", "Rows", "Detected at", "Error", "Concept", "Columns that changed most")


@dataclass(frozen=True)
class Drift:
    position: int  # the first row of the new concept
    detected_at: int  # the row that settled it; no later row had a say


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
class Result:
    method: str
    rows: int
    scored: int  # all rows, less those with no label and those of a skipped straggler
    error: float  # test-then-train
    drifts: list[Drift]
    segments: list[Segment]
    notes: list[str]
    curve: list[tuple[int, int, int]] = field(repr=False)  # runs of rows: the first, scored, and wrong
    schema: Schema | None = field(repr=False)  # None if there is only one class
    _fit: Callable[[], dict[str, Model]] = field(repr=False, compare=False)

    @cached_property
    def models(self) -> dict[str, Model]:
        """By concept, for rows encoded by `schema`. They are fitted when first asked for."""
        return self._fit()

    def to_dict(self) -> dict[str, Any]:
        """What `driftpeer scan --json` prints."""
        totals = {"method": self.method, "rows": self.rows, "scored": self.scored, "error": self.error}
        return totals | {
            "drifts": list(map(asdict, self.drifts)),
            "segments": list(map(asdict, self.segments)),
        }

    def summary(self) -> str:
        counts = (
            (self.rows, "row"),
            (len(self.drifts), "drift"),
            (len({s.concept for s in self.segments}), "concept"),
        )
        counted = ", ".join(f"{number:,} {noun}{'s' * (number != 1)}" for number, noun in counts)
        return f"{counted}; test-then-train error {self.error:.1%} ({self.method})"

    def table(self) -> list[tuple[str, ...]]:
        """A line of text under HEADINGS for each segment."""
        detections = ["", *(f"{drift.detected_at:,}" for drift in self.drifts)]
        return [
            (
                f"{segment.start:,}",
                f"{segment.stop - segment.start:,}",
                detected_at,
                f"{segment.error:.1%}",
                segment.concept
                + (f", like {segment.resembles}" if segment.resembles else " again" * segment.returns),
                ", ".join(segment.changed),
            )
            for segment, detected_at in zip(self.segments, detections, strict=True)
        ]
