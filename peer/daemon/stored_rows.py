"""Labelled rows on disk: one request's rows, or a weighted sample of many requests'."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from peer.learning.loss import HuberLoss
from peer.learning.model import Floats, Labels
from peer.learning.sampling import sample
from peer.protocol.method import Provenance
from peer.schema.column_rows import ColumnRows, Row
from peer.schema.columns import Schema, Target
from peer.schema.names import fold

TICK = 1e-6  # seconds between the rows of one request, which keeps their order


class StoredBatch(NamedTuple):
    """Labelled rows as they were sent, so that a changed schema can encode them again."""

    size: int
    data: bytes  # a JSON array of `size` objects, or packed `ColumnRows`
    times: Floats | None = None  # when each happened, if not as it is stored
    ids: Sequence[str | None] = ()  # none, or one for each row


class Details(msgspec.Struct, array_like=True):
    """What a stored batch says of its rows, where they are not simply consecutive and new."""

    times: list[float]
    numbers: list[int] | None = None
    weights: list[float] | None = None
    requests: list[int] | None = None  # how many rows came with each, or with all, which sets their noise

    @classmethod
    def of(cls, times: Floats | None, size: int, request: int) -> bytes | None:
        """Packed, for a new batch of `size` of the rows of a `request`. None if they would say nothing."""
        if times is None and size == request:
            return None
        requests = None if size == request else [request]
        return msgspec.msgpack.encode(cls([] if times is None else times.tolist(), requests=requests))


@dataclass(slots=True)
class StoredRows:
    rows: list[Row]
    numbers: Labels
    times: Floats
    weights: Floats
    requests: Labels
    ends: list[int]

    @classmethod
    def read(cls, batches: Iterable[tuple[int, bytes, float, bytes | None]], row: Any = Any) -> "StoredRows":
        """From batches as the store holds them: the next row's number, the rows, their time, and details.

        A row that is stored as JSON is decoded as the type `row`.
        """
        rows: list[Row] = []
        numbers: list[int] = []
        times: list[float] = []
        weights: list[float] = []
        requests: list[int] = []
        ends = []
        for end, data, time, packed in batches:
            new = (
                msgspec.json.decode(data, type=list[row])
                if data.startswith(b"[")
                else ColumnRows.unpack(data)
            )
            rows += new
            details = msgspec.msgpack.decode(packed, type=Details) if packed else Details([])
            numbers += details.numbers or range(end - len(new), end)
            times += details.times or [time + TICK * at for at in range(len(new))]
            weights += details.weights or [1.0] * len(new)
            requests += islice(cycle(details.requests or [len(new)]), len(new))
            ends.append(end)
        return cls(
            rows,
            np.array(numbers, np.intp),
            np.array(times),
            np.array(weights),
            np.array(requests, np.intp),
            ends,
        )

    def at(self, places: Sequence[int] | Labels) -> "StoredRows":
        places = np.asarray(places, np.intp)
        rows = [self.rows[place] for place in places.tolist()]
        numbers, times, weights, requests = (
            cells[places] for cells in (self.numbers, self.times, self.weights, self.requests)
        )
        return StoredRows(rows, numbers, times, weights, requests, self.ends)

    @property
    def provenance(self) -> Provenance:
        return Provenance(self.numbers, self.times, self.ends, self.weights, requests=self.requests)

    def halved(self, label: str, target: Target | None = None) -> "StoredRows":
        """About half of the rows, weighted to stand for all. The commonest labels give up most."""
        key = fold(label)
        names = [name for name in set().union(*self.rows) if fold(name) == key]
        cells = [next((row[name] for name in names if name in row), None) for row in self.rows]
        if target:  # a row of an earlier schema may have text there
            values = np.array([cell if isinstance(cell, int | float) else None for cell in cells], float)
            strata = HuberLoss().stratify((values - target.center) / target.scale)
        else:
            strata = np.unique(list(map(repr, cells)), return_inverse=True)[1]
        kept, weights = sample(strata, self.weights, self.numbers, len(self.rows) // 2)
        half = self.at(kept)
        half.weights = weights
        return half

    def pack(self, compact: bool = False) -> tuple[bytes, bytes]:
        """The rows and their details. If `compact`, rows that have the same columns are packed by column."""
        details = msgspec.msgpack.encode(
            Details(self.times.tolist(), self.numbers.tolist(), self.weights.tolist(), self.requests.tolist())
        )
        if compact:
            with suppress(ValueError):
                return ColumnRows.of(self.rows).pack(), details
        return msgspec.json.encode(self.rows), details


def keep_columns(rows: Sequence[Any], schema: Schema, names: Iterable[str]) -> Sequence[Row]:
    """Those of the schema's columns, in whichever way the rows spell them."""
    kept, find = set(names), schema.spellings.find
    if isinstance(rows, ColumnRows):
        return ColumnRows({name: cells for name, cells in rows.columns.items() if find(name) in kept})
    others = {column for column in set().union(*rows) if find(column) not in kept}
    return [{c: cell for c, cell in row.items() if c not in others} for row in rows] if others else rows
