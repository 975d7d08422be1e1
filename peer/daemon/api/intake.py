"""Makes a request's labelled rows into batches to store, by their ids and times where they have some."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from peer.daemon.stored_rows import TICK
from peer.learning.encode import RowError
from peer.learning.model import Floats, Labels
from peer.schema.columns import Schema
from peer.schema.ids import to_id
from peer.schema.weights import to_weight

T = TypeVar("T")
Rows = Sequence[Mapping[str, Any]]


@dataclass(slots=True)
class Intake:
    """Gathers the slices of one request."""

    schema: Schema
    rows: list[Mapping[str, Any]] = field(default_factory=list)
    ids: list[str | None] = field(default_factory=list)
    times: list[float | None] = field(default_factory=list)

    def add(self, rows: Rows) -> None:
        first = len(self.rows)
        self.ids += read_ids(rows, self.schema, first)
        self.times += read_times(rows, self.schema, first)
        read_weights(rows, self.schema, first)
        self.rows += rows

    def order(self, now: float, arrived: Sequence[float] | None = None) -> tuple[Labels, Floats | None]:
        """The places of the rows to store, the earliest first, and their times unless all are new.

        Of two rows with one id, the later in the request counts. A row with no time has that in `arrived`.
        """
        last = {id: place for place, id in enumerate(self.ids)}
        places = np.flatnonzero([id is None or last[id] == place for place, id in enumerate(self.ids)])
        times = np.array(self.times, float)
        if arrived is not None:
            times = np.where(np.isnan(times), arrived, times)
        if np.isnan(times).all():
            return places, None
        places = places[times[places].argsort(kind="stable")]  # NaN last
        return places, np.fmin(times[places], now) + TICK * np.arange(len(places))


def read_ids(rows: Rows, schema: Schema, first: int) -> list[str | None]:
    return _read(rows, schema, schema.id, to_id, first) if schema.id else [None] * len(rows)


def read_times(rows: Rows, schema: Schema, first: int = 0) -> list[float | None]:
    """`first` is the number of the first row, for an error to name."""
    return _read(rows, schema, schema.time, schema.seconds, first) if schema.time else [None] * len(rows)


def read_weights(rows: Rows, schema: Schema, first: int = 0) -> Floats | None:
    return np.array(_read(rows, schema, schema.weight, to_weight, first)) if schema.weight else None


def _read(rows: Rows, schema: Schema, column: str, convert: Callable[[Any], T], first: int) -> list[T]:
    values = []
    for row, cell in enumerate(_cells(rows, schema, column), first):
        try:
            values.append(convert(cell))
        except ValueError as error:
            raise RowError(row, column, str(error)) from None
    return values


def _cells(rows: Rows, schema: Schema, column: str) -> list[Any]:
    """In whichever way each row spells the column."""
    if all(column in row for row in rows):
        return [row[column] for row in rows]
    spellings = [name for name in set().union(*rows) if schema.spellings.find(name) == column]
    return [next((row[name] for name in spellings if name in row), None) for row in rows]
