"""A labelled history, from a file or from memory, as tasks that each encode a piece of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.data.batch import Batch, Coded, Kinds, TableError, code
from peer.data.table import SAMPLE_ROWS, Table
from peer.learning.encode import Encoder, RowError
from peer.learning.model import Floats
from peer.scan.bayes import Cells, to_cells
from peer.schema.columns import MAX_CLASSES, Schema
from peer.schema.frames import as_cells, as_columns
from peer.schema.infer import decide
from peer.schema.names import find_column, match_columns, show, spell

PIECE_CELLS = 2**17

Choices = Mapping[str, Sequence[str]]  # `ignore`, `categories` and `numbers`, as `decide` takes them


class Encoded(NamedTuple):
    cells: Cells
    labels: Coded


@dataclass(frozen=True)
class History:
    schema: Schema  # its classes are stand-ins, as a class may first appear on the last row
    pieces: Iterator[Callable[[], Encoded]]
    fraction: Callable[[int], float | None]  # of the whole, once so many rows are done
    notes: list[str]


def from_table(table: Table, label: str, choices: Choices) -> History:
    label = find_column(table.names, label)
    if not len(table.sample):
        for piece in table.pieces():
            piece()  # raises if there are rows, but none could be read
        raise TableError(f"{table.name} has a header but no rows")
    schema, notes = _infer(table.sample.columns, label, choices)
    kinds: Kinds = schema.kinds(table.names)
    pieces = (partial(_encode_batch, piece, schema) for piece in table.pieces(kinds))
    return History(schema, pieces, lambda _: table.fraction, table.notes + notes)


def from_memory(data: Any, label: Any, choices: Choices) -> History:
    """`label` is the name of a column of `data`, or the labels themselves."""
    columns = as_columns(data)
    if isinstance(label, str):
        name = find_column(columns, label)
    else:
        name = str(getattr(label, "name", None) or "class")
        columns[name] = as_cells(label)
    labels = columns[name]
    rows = len(labels)
    if not rows:
        raise ValueError("there are no rows to scan")
    for own, cells in columns.items():
        if cells.shape != (rows,):
            raise ValueError(f"column {show(own)} has shape {cells.shape}, but there are {rows:,} labels")
    schema, notes = _infer({own: cells[:SAMPLE_ROWS].copy() for own, cells in columns.items()}, name, choices)
    step = max(64, PIECE_CELLS // schema.width)
    is_matrix = (
        isinstance(data, np.ndarray) and data.dtype.kind in "fiu" and data.shape == (rows, schema.width)
    )
    center, scale = np.array([(column.center, column.scale) for column in schema.columns]).T.copy()

    def piece(start: int) -> Callable[[], Encoded]:
        part = slice(start, start + step)
        if is_matrix:
            return partial(_encode_matrix, data[part], labels[part], start, schema, center, scale)
        return partial(
            _encode_columns, {own: columns[own][part] for own in schema.names}, labels[part], start, schema
        )

    return History(schema, map(piece, range(0, rows, step)), lambda done: done / rows, notes)


def _infer(sample: Mapping[str, Any], label: str, choices: Choices) -> tuple[Schema, list[str]]:
    schema, ignored = decide(sample, label, classes=("0", "1"), declared=None, **choices)
    asked = match_columns(sample, choices.get("ignore", ()))
    return schema, [
        f"Column {show(name)} is not used ({why})." for name, why in ignored.items() if name not in asked
    ]


_encoder = lru_cache(maxsize=4)(Encoder)  # a wide one takes longer to build than to run on a piece


def _cells(columns: Mapping[str, Any], schema: Schema) -> Cells:
    features = _encoder(schema).columns(columns)
    return to_cells(features, np.zeros(schema.width), np.ones(schema.width))


def _encode_batch(piece: Callable[[], Batch], schema: Schema) -> Encoded:
    batch = piece()
    with batch.located():
        return Encoded(_cells(batch.columns, schema), batch.coded(schema.label))


def _encode_columns(columns: Mapping[str, Any], labels: NDArray[Any], first: int, schema: Schema) -> Encoded:
    try:
        return Encoded(_cells(columns, schema), _code_labels(labels))
    except RowError as error:
        raise RowError(first + error.row, error.column, error.reason) from None


def _encode_matrix(
    values: NDArray[Any], labels: NDArray[Any], first: int, schema: Schema, center: Floats, scale: Floats
) -> Encoded:
    """Plain numbers in one pass, which takes a fifth of the encoder's time."""
    cells = to_cells(np.ascontiguousarray(values, float), center, scale)
    if np.isinf(cells).any():  # the encoder clips a number that overflows, and names a cell that is infinite
        return _encode_columns(as_columns(values), labels, first, schema)
    return Encoded(cells, _code_labels(labels))


def _code_labels(labels: NDArray[Any]) -> Coded:
    if labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < MAX_CLASSES:
        return Coded(labels.astype(np.intp), list(map(str, range(int(labels.max()) + 1))))
    return code(labels.tolist(), lambda cell: None if cell is None or cell != cell else spell(cell) or None)
