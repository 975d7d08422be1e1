"""Users' arrays and data frames as plain numpy columns. Neither pandas, polars nor Arrow is imported."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.schema.names import spell

_NUMBER_TYPE = re.compile(r"(float|u?int)(8|16|32|64)")


def column_names(table: Any) -> list[Any] | None:
    """Of a mapping, a pandas or polars frame, an Arrow table or a record array. None for anything else."""
    if isinstance(table, Mapping):
        return list(table)
    if hasattr(table, "columns"):  # which in Arrow are the arrays themselves
        return list(table.column_names if hasattr(type(table), "column_names") else table.columns)
    names = getattr(getattr(table, "dtype", None), "names", None)
    return list(names) if names else None


def is_missing(cell: object) -> bool:
    """None, NaN, and pandas's NA and NaT."""
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def as_cells(column: Any) -> NDArray[Any]:
    """A list, array or series as an array, in which a missing cell is NaN or None, and a duration is days."""
    if type(column) is np.ndarray and column.dtype.kind != "m":
        return column
    if hasattr(column, "to_pylist") and _is_categorical(column):
        column = column.to_pylist()  # Arrow's way to numpy can give a null one of the values
    elif getattr(_kind(column), "time_zone", None):  # in polars. Numpy would get the hours of UTC
        column = column.to_list()
    elif hasattr(column, "to_pylist") and getattr(_kind(column), "tz", None):  # and in Arrow
        column = column.to_pylist()
    if isinstance(column, list | tuple):
        # Left to itself, numpy would turn [1, "a"] into text and [1, True] into numbers.
        return np.fromiter(column, object, len(column))
    cells = np.asarray(column)
    if cells.dtype.kind == "m":
        return np.asarray(cells / np.timedelta64(1, "D"))
    if cells.dtype == object and hasattr(column, "isna"):  # pandas has several ways to say missing
        return np.where(column.isna(), np.array(None), cells)
    return cells


def cells_of(table: Any, names: list[Any]) -> list[NDArray[Any]]:
    """`as_cells` of these columns. A frame gives all its numbers of one type at the cost of a few columns."""
    found: dict[Any, NDArray[Any]] = {}
    for kind, group in _number_columns(table, names).items():
        block = np.asarray(table[group])
        # Missing cells turn integers into floats, and a name that stands twice brings two columns.
        if block.dtype == kind and block.shape[1] == len(group):
            found.update(zip(group, block.T, strict=True))
    return [found[name] if name in found else as_cells(table[name]) for name in names]


def _number_columns(table: Any, names: list[Any]) -> dict[str, list[Any]]:
    """Of a pandas or polars frame, under numpy's name for their type."""
    groups = defaultdict(list)
    if hasattr(type(table), "dtypes"):
        kinds = dict(zip(table.columns, table.dtypes, strict=True))
        spelled = {kind: str(kind).lower() for kind in set(kinds.values())}
        for name in dict.fromkeys(names):
            groups[spelled[kinds[name]]].append(name)
    return {kind: group for kind, group in groups.items() if _NUMBER_TYPE.fullmatch(kind)}


def as_declared(column: Any) -> NDArray[Any]:
    """As `as_cells`, but a categorical column is text, so that its codes are not taken for amounts."""
    cells = as_cells(column)
    if not _is_categorical(column):
        return cells
    given = cells.tolist()
    texts = {cell: spell(cell) for cell in set(given) if not is_missing(cell)}
    return as_cells(list(map(texts.get, given)))


def as_columns(table: Any) -> dict[str, NDArray[Any]]:
    """A table with `column_names`, or a matrix, whose columns become x0, x1..."""
    if (names := column_names(table)) is not None:
        return {str(name): as_declared(table[name]) for name in names}
    array = np.asarray(table)
    if array.ndim != 2:
        raise ValueError(f"expected a data frame or a (rows, columns) array, not shape {array.shape}")
    return {f"x{index}": column for index, column in enumerate(array.T)}


def _is_categorical(column: Any) -> bool:
    """A pandas Categorical or an Arrow dictionary. Those of polars hold text already."""
    return str(_kind(column)).startswith(("category", "dictionary"))


def _kind(column: Any) -> Any:
    return column.dtype if hasattr(column, "dtype") else getattr(column, "type", "")
