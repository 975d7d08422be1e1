"""Parquet, whose columns come typed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from peer.data import arrow, cells
from peer.data.batch import Kinds, Origin, Parsed, Source, TableError
from peer.data.layout import distinct_names

_BLOCK_CELLS = 1 << 18


def open_parquet(file: io.BufferedReader, name: str) -> Source:
    origin = Origin(name, "row")
    with _explained(name):
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    fields = [field for field in parquet.schema_arrow if not pa.types.is_nested(field.type)]
    if not fields:
        raise TableError(f"{name} has no plain columns")
    names = distinct_names([field.name for field in fields], origin, 1)
    declared: Kinds = {field.name: "number" if _numeric(field.type) else "text" for field in fields}
    notes = [
        f"{name}: column {n!r} is nested, and is skipped"
        for n in parquet.schema_arrow.names
        if n not in declared
    ]
    size = max(1000, _BLOCK_CELLS // len(names))
    done = 0

    def blocks() -> Iterator[tuple[Any, int]]:
        nonlocal done
        done = 0
        with _explained(name):
            for group in range(parquet.num_row_groups):  # one at a time, or Arrow reads far ahead
                for rows in parquet.iter_batches(size, [group], names, use_threads=False):
                    done += len(rows)
                    yield rows, done - len(rows) + 1

    def fraction() -> float:
        return done / max(1, parquet.metadata.num_rows)

    return Source(origin, names, blocks, partial(_parse, origin), fraction, declared=declared, notes=notes)


def _parse(origin: Origin, block: tuple[Any, int], kinds: Kinds, marks: str) -> Parsed:
    rows, first = block
    columns: dict[str, Any] = {}
    for name, kind in kinds.items():
        column = rows.column(name)
        if kind == "number" and _numeric(column.type):
            columns[name] = values = arrow.floats(column.cast(pa.float64(), safe=False))
            if not np.isinf(values).any():
                continue
        try:
            column = column.cast(pa.string())
        except pa.ArrowException:
            raise TableError(f"{origin.file}: column {name!r} holds {column.type}, not text") from None
        if kind != "number":
            columns[name] = arrow.texts(column.dictionary_encode(), kind)
        else:
            columns[name] = [cell or "" for cell in column.to_pylist()]
    return cells.convert(origin, columns, np.arange(first, first + len(rows)), kinds, marks)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"{name}: the Parquet data is damaged or cut short ({error})") from None


def _numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
