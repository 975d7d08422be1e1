"""Users' arrays and data frames as plain numpy columns. Neither pandas nor polars is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_cells(column: Any) -> NDArray[Any]:
    """A list, array or series as an array, in which a missing cell is NaN or None."""
    if isinstance(column, list | tuple):
        # Left to itself, numpy would turn [1, "a"] into text and [1, True] into numbers.
        return np.fromiter(column, object, len(column))
    cells = np.asarray(column)
    if cells.dtype == object and hasattr(column, "isna"):  # pandas has several ways to say missing
        return np.where(column.isna(), np.array(None), cells)
    return cells


def as_columns(table: Any) -> dict[str, NDArray[Any]]:
    """A mapping, a pandas or polars frame, a record array, or a matrix, whose columns become x0, x1..."""
    if isinstance(table, Mapping) or hasattr(table, "columns"):
        return {str(name): as_cells(table[name]) for name in getattr(table, "columns", table)}
    array = np.asarray(table)
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim != 2:
        raise ValueError(f"expected a data frame or a (rows, columns) array, not shape {array.shape}")
    return {f"x{index}": column for index, column in enumerate(array.T)}
