"""Users' rows in one of two shapes, a list of dicts or an array per column, and those as JSON."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import methodcaller
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from peer.client.answers import BadRows
from peer.schema.column_rows import ColumnRows
from peer.schema.frames import as_cells, cells_of, column_names, is_missing
from peer.schema.names import lacking_columns, match_columns, meanings


class Frame(Protocol):
    """A pandas or polars DataFrame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


Rows = Iterable[Mapping[str, Any]] | Mapping[str, Any] | Sequence[Sequence[Any]] | NDArray[Any] | Frame
Records = list[Mapping[str, Any]]
Columns = dict[str, NDArray[Any]]


def as_records(rows: Any) -> Records | None:
    """None for an array, a frame or a mapping of columns, which `as_columns` takes."""
    if isinstance(rows, Mapping):
        is_table = any(hasattr(v, "__len__") and not isinstance(v, str | bytes) for v in rows.values())
        return None if is_table else [rows]
    if hasattr(type(rows), "collect"):
        raise BadRows(f"a {type(rows).__name__} holds no rows yet; give what its collect() returns")
    if hasattr(rows, "columns") or hasattr(rows, "__array__"):
        return None
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise BadRows(f"expected dicts, an array or a data frame, not {type(rows).__name__}")
    if isinstance(rows, Sequence):
        return None if rows and not isinstance(rows[0], Mapping) else list(rows)
    return only_dicts(list(rows))


def only_dicts(rows: list[Any]) -> Records:
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        at = next(at for at, row in enumerate(rows) if not isinstance(row, Mapping))
        kind = type(rows[at]).__name__
        raise BadRows(
            f"expected a dict, not {kind}; rows without names go in a list of their own, or an array", at
        )
    return rows


def as_matrix(rows: Any, names: list[str]) -> NDArray[Any] | None:
    """Rows whose columns have no names, and so are in the schema's order; None for any others."""
    if _has_names(rows, len(names)):
        return None
    matrix = np.atleast_2d(np.array(rows, object) if isinstance(rows, Sequence) else rows)
    if matrix.shape[1:] != (len(names),):
        order = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
        raise BadRows(f"expected rows of {len(names)} cells ({order}), not shape {matrix.shape}")
    return matrix


def as_columns(rows: Any, names: list[str], needed: Sequence[str] = (), known: Sequence[str] = ()) -> Columns:
    """The columns `names`, of which a frame may lack a few, and the `needed` ones. Any others stay behind.

    A column that is `known` is not taken for a misspelling of one that is lacking.
    """
    if _is_series(rows):
        rows = {name: [cell] for name, cell in rows.items()}
    elif (matrix := as_matrix(rows, [*names, *needed])) is not None:
        return dict(zip([*names, *needed], matrix.T, strict=True))
    try:
        given = column_names(rows) or ()
        lacking = lacking_columns(given, names, known)
        found = [name for name in (*names, *needed) if name not in lacking]
        spelled = match_columns(given, found)
    except ValueError as error:
        raise BadRows(str(error)) from None
    columns = dict(zip(found, cells_of(rows, spelled), strict=True))
    if len(shapes := {cells.shape for cells in columns.values()}) > 1 or len(shapes.pop()) != 1:
        raise BadRows("the columns must be flat, of one length, and each named once")
    blank = np.full(len(columns[found[0]]), np.nan)
    return {name: columns.get(name, blank) for name in (*names, *needed)}


def as_kind(cells: NDArray[Any], name: str, kind: str | None) -> NDArray[Any]:
    """A column's cells in a form that keeps their meaning on the way to the peer."""
    if cells.dtype.kind == "M" and kind == "date":  # nanoseconds would go as bare numbers, of no known unit
        return np.datetime_as_string(cells.astype("M8[us]"))
    if cells.dtype.kind == "b" and kind == "number":  # as in a binary tensor
        return cells.astype(float)
    if cells.dtype.kind == "S":  # bytes would go as base64
        return np.char.decode(cells, "utf-8", "replace")
    if cells.dtype.kind == "O" and _has_bytes(cells):
        return as_cells([_decoded(cell, row, name) for row, cell in enumerate(cells)])
    return cells


def given_names(rows: Any, records: Records | None, width: int) -> list[Any] | None:
    """The columns that the rows name. None if they name none, as `width` cells in the schema's order do."""
    if records is not None:
        return list(dict.fromkeys(chain.from_iterable(records))) if records else None
    if _is_series(rows):
        return list(rows.keys())
    return column_names(rows) if _has_names(rows, width) else None


def as_numbers(rows: Any, names: list[str], known: Sequence[str]) -> NDArray[Any] | None:
    """The rows as one float matrix, if there are some and every cell is a number."""
    if isinstance(rows, np.ndarray) and not rows.dtype.names:
        matrix = as_matrix(rows, names)
    else:
        columns = list(as_columns(rows, names, known=known).values())
        matrix = np.array(columns).T if all(column.dtype.kind in "fiub" for column in columns) else None
    if matrix is None or matrix.dtype.kind not in "fiub" or not len(matrix):
        return None
    return matrix.astype("<f4" if matrix.dtype == np.float32 else "<f8", copy=False)


def as_list(values: Any, count: int | None, what: str) -> list[Any]:
    values = (
        [values]
        if isinstance(values, str | bytes | int | float)
        else np.ravel(as_cells(values)).tolist()
        if hasattr(values, "__array__")
        else list(values)
    )
    if count is not None and len(values) != count:
        raise BadRows(f"there are {len(values)} {what} for {count} rows")
    return [_decoded(value, row) for row, value in enumerate(values)] if _has_bytes(values) else values


def present(rows: Any, names: Iterable[str | None], known: Sequence[str]) -> list[str]:
    """Those of the optional columns `names` that a frame has. They are among the `known` ones."""
    own = meanings(rows.keys() if _is_series(rows) else column_names(rows) or (), known).values()
    return [name for name in names if name and name in own]


def to_json(rows: Records | ColumnRows) -> bytes:
    """NaN is how frames say missing, and becomes null. Infinity would too, so it is refused."""
    if isinstance(rows, ColumnRows):
        objects = list(rows.objects())
        suspects = {name: cells for name, cells in rows.columns.items() if _may_have_infinity(cells)}
        records: Sequence[Mapping[str, Any]] = ColumnRows(suspects) if suspects else []
    else:
        objects = records = _without_bytes(only_dicts(rows))
    try:
        text = encode(objects)
    except (TypeError, UnicodeError) as error:
        raise BadRows(str(error)) from None
    if b"null" in text:
        for row, record in enumerate(records):
            for name, cell in record.items():
                if isinstance(cell, _FLOATS) and math.isinf(cell):
                    raise BadRows(f"{cell} is not a finite number", row, name)
    return text


def _may_have_infinity(cells: NDArray[Any]) -> bool:
    return cells.dtype.kind == "O" or (cells.dtype.kind == "f" and bool(np.isinf(cells).any()))


def _without_bytes(records: Records) -> Records:
    if not _has_bytes(chain.from_iterable(map(methodcaller("values"), records))):
        return records
    return [
        {name: _decoded(cell, row, name) for name, cell in record.items()}
        for row, record in enumerate(records)
    ]


def _has_bytes(cells: Iterable[Any]) -> bool:
    return any(issubclass(kind, _BYTES) for kind in set(map(type, cells)))


def _decoded(cell: Any, row: int, column: str | None = None) -> Any:
    """Bytes as text, or they would go as base64."""
    try:
        return bytes(cell).decode() if isinstance(cell, _BYTES) else cell
    except UnicodeDecodeError:
        raise BadRows("bytes must be UTF-8 text; decode others first", row, column) from None


def _is_series(rows: Any) -> bool:
    """Whether it is one row of a pandas frame."""
    return hasattr(rows, "keys") and not hasattr(rows, "columns") and not isinstance(rows, Mapping)


def _has_names(rows: Any, width: int) -> bool:
    """The numbers 0, 1... that pandas gives to unnamed columns are no names."""
    return isinstance(rows, Mapping) or column_names(rows) not in (None, list(range(width)))


def _builtin(cell: Any) -> Any:
    if isinstance(cell, np.datetime64):
        return cell.astype("M8[us]").item()
    if isinstance(cell, np.generic):
        return cell.item()
    if isinstance(cell, Mapping):
        return dict(cell)
    if not hasattr(cell, "__len__") and is_missing(cell):
        return None
    if type(cell).__name__ == "Interval":  # a category made by pandas.cut
        return str(cell)
    if hasattr(cell, "isoformat"):
        return cell.isoformat()
    raise TypeError(f"a cell is a number, text, a boolean or None, not {type(cell).__name__}")


_BYTES = (bytes, bytearray, memoryview)
_FLOATS = (float, np.floating)
encode = msgspec.json.Encoder(enc_hook=_builtin, decimal_format="number").encode
