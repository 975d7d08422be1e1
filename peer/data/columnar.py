"""Parquet and Feather, whose columns come typed."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from peer.data import arrow, cells
from peer.data.batch import Coded, Kinds, Origin, Parsed, Source, TableError
from peer.data.layout import distinct_names
from peer.data.packed import damaged
from peer.schema.names import spell

_BLOCK_CELLS = 1 << 18


def open_parquet(file: io.BufferedReader, name: str) -> Source:
    with _explained(name, "Parquet"):
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)

    def read(size: int) -> Iterator[Any]:
        for group in range(parquet.num_row_groups):  # one at a time, or Arrow reads far ahead
            yield from parquet.iter_batches(size, [group], use_threads=False)

    return _source(name, "Parquet", parquet.schema_arrow, parquet.metadata.num_rows, read)


def open_feather(file: io.BufferedReader, name: str) -> Source:
    from pyarrow import dataset

    with _explained(name, "Feather"):
        part = dataset.IpcFileFormat().make_fragment(file)
        return _of_parts(name, "Feather", [part], part.physical_schema)


def open_parts(folder: str) -> Source:
    """A folder as Spark, Dask and Arrow write it. A subfolder named `key=value` gives its rows a column."""
    from pyarrow import dataset

    if any(os.path.isdir(os.path.join(folder, log)) for log in ("_delta_log", ".hoodie")):
        # Its parts include rows that have since been deleted or replaced.
        raise TableError(f"{folder} is a Delta Lake or Hudi table, which driftpeer does not read; export it")
    try:
        found = dataset.dataset(folder, format="parquet", partitioning="hive")
        parts = sorted(found.get_fragments(), key=lambda part: _natural(part.path))
        schemas = [found.schema, *(part.physical_schema for part in parts)]  # a later part may add columns
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"{folder} is a directory, but not of one table's Parquet parts ({error})") from None
    if not parts:
        raise TableError(f"{folder} is a directory with no Parquet parts")
    return _of_parts(folder, "Parquet", parts, schema)


def _natural(path: str) -> list[str]:
    """Sorts part.2 before part.10."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]


def _of_parts(name: str, kind: str, parts: list[Any], schema: Any) -> Source:
    def read(size: int) -> Iterator[Any]:
        for part in parts:
            yield from part.to_batches(schema, batch_size=size, batch_readahead=1, use_threads=False)

    return _source(name, kind, schema, sum(part.count_rows() for part in parts), read)


def _source(name: str, kind: str, schema: Any, total: int, read: Callable[[int], Iterator[Any]]) -> Source:
    """`read` gives the `total` rows in Arrow batches of at most some size."""
    origin = Origin(name, "row")
    every = _flattened(pa.Table.from_batches([], schema)).schema
    fields = [
        field for field in every if not pa.types.is_nested(getattr(field.type, "storage_type", field.type))
    ]
    if not fields:
        raise TableError(f"{name} has no plain columns")
    names = distinct_names([field.name for field in fields], origin, 1)
    # Parquet stores a pandas Categorical of numbers as plain numbers, and says so only here.
    described = (schema.pandas_metadata or {}).get("columns", [])
    coded = {column.get("field_name") for column in described if column.get("pandas_type") == "categorical"}
    declared: Kinds = {
        f.name: "number"
        if (_numeric(f.type) or pa.types.is_duration(f.type)) and f.name not in coded
        else "text"
        for f in fields
    }
    notes = [f"{name}: column {n!r} is nested, and is skipped" for n in every.names if n not in declared]
    done = 0

    def blocks() -> Iterator[tuple[Any, int]]:
        nonlocal done
        done = 0
        with _explained(name, kind):
            for rows in filter(len, read(max(1000, _BLOCK_CELLS // len(names)))):
                done += len(rows)
                yield _flattened(pa.Table.from_batches([rows])), done - len(rows) + 1

    def fraction() -> float:
        return done / max(1, total)

    return Source(origin, names, blocks, partial(_parse, origin), fraction, declared=declared, notes=notes)


def _flattened(table: Any) -> Any:
    """Each field of a struct as a column of its own, named as in `address.town`."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _parse(origin: Origin, block: tuple[Any, int], kinds: Kinds, marks: str) -> Parsed:
    rows, first = block
    columns: dict[str, Any] = {}
    for name, kind in kinds.items():
        column = rows.column(name)
        if kind == "number" and pa.types.is_duration(column.type):
            ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
            columns[name] = arrow.floats(ticks) / (
                np.timedelta64(1, "D") / np.timedelta64(1, column.type.unit)
            )
            continue
        if kind == "number" and _numeric(column.type):
            columns[name] = values = arrow.floats(column.cast(pa.float64(), safe=False))
            if not np.isinf(values).any():
                continue
        if kind != "number" and (texts := _as_strings(column)) is not None:
            codes, spellings = arrow.texts(texts.dictionary_encode(), kind)
            if pa.types.is_floating(column.type):  # Arrow writes a long id or code as 2.00000011e+10
                spellings = [spell(text) if "e+" in text else text for text in spellings]
            columns[name] = Coded(codes, spellings)
        else:
            columns[name] = list(map(_text, column.to_pylist()))
    return cells.convert(origin, columns, np.arange(first, first + len(rows)), kinds, marks)


def _as_strings(column: Any) -> Any:
    """None for a UUID, for bytes that are not UTF-8, and for whatever else Arrow has no text for."""
    try:
        return None if isinstance(column.type, pa.BaseExtensionType) else column.cast(pa.string())
    except pa.ArrowException:
        return None


def _text(cell: object) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cells.as_text(cell)


@contextmanager
def _explained(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise damaged(name, kind, error) from None


def _numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
