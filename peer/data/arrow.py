"""Arrow columns as numpy arrays. Arrow's own `to_numpy` would import pandas, where that is installed."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from peer.data import cells
from peer.data.batch import Coded, Kind, code

CODED = pa.dictionary(pa.int32(), pa.string())


def floats(column: Any) -> NDArray[np.float64]:
    """Of a float64 column."""
    return _values(_whole(column), np.float64, np.nan)


def texts(column: Any, kind: Kind) -> Coded:
    """Of a column of type `CODED`."""
    array = _whole(column)
    codes, values = code([*array.dictionary.to_pylist(), None], lambda cell: cells.MEANING[kind](cell or ""))
    return Coded(codes[_values(array.indices, np.int32, -1)], values)


def _whole(column: Any) -> Any:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _values(array: Any, dtype: type[Any], missing: float) -> NDArray[Any]:
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data, dtype, rows.stop)[rows]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(valid, values, missing)
