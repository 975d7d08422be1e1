"""What the client returns and raises."""

from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

Id = str | int


@dataclass(frozen=True, slots=True)
class Prediction:
    labels: list[str]
    classes: list[str]
    probabilities: NDArray[np.float64]  # (rows, classes)
    age: int  # of the model, in rows learned
    ttl: int | None
    pending: int = 0  # rows that the peer now holds until their labels come
    versions: list[str] = field(default_factory=list, repr=False)  # of the model that answered each row

    @property
    def version(self) -> str | None:
        """The model's. None if it changed during a call that took several requests."""
        return self.versions[0] if len(set(self.versions)) == 1 else None


@dataclass(frozen=True, slots=True)
class Explanation:
    """A row's base and contributions add up to the score of its class in `toward`."""

    prediction: Prediction
    toward: list[str]  # the second of two classes, whose score is its log-odds; or else the predicted one
    base: NDArray[np.float64]  # (rows,)
    columns: list[str]
    contributions: NDArray[np.float64]  # (rows, columns)


class Forgotten(msgspec.Struct, frozen=True):
    forgotten: int
    unknown: list[Id]  # ids that the peer has no row for
    warning: str | None = None  # if the cluster's method cannot unlearn


class Labelled(msgspec.Struct, frozen=True):
    accepted: int
    unknown: list[Id]  # ids that the peer holds no row for
    live_accuracy: float | None


class Member(msgspec.Struct, frozen=True):
    id: str
    address: str
    age: float  # cycles since it was last heard of


class PeerError(OSError):
    """A call failed. `status` is the peer's HTTP status, if it gave one."""

    status: int | None = None
    accepted: int = 0  # rows of a large `learn` or `label` that were stored before the failure


class Unreachable(PeerError):
    """No answer came."""


class NoModel(PeerError):
    """The peer has no trained model yet."""


class BadRows(PeerError, ValueError):
    """The rows do not fit the cluster's schema. `row` counts from 0 in what the call was given."""

    def __init__(self, reason: str, row: int | None = None, column: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.row, self.column = reason, row, column

    def __str__(self) -> str:
        if self.row is None:
            return self.reason
        return f"row {self.row}{'' if self.column is None else f', column {self.column!r}'}: {self.reason}"
