"""What a scan finds. Rows count from 0 in time order, and the header is not one."""

from dataclasses import dataclass
from typing import Literal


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
    shares: dict[str, float]  # by class; all 0 if no row has a label
    mean: float | None  # of a numeric target, if any row has one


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

    @property
    def labelled(self) -> bool:
        """Whether both sides have labels, so that their outcomes can be compared."""
        return all(any(side.shares.values()) for side in (self.before, self.after))
