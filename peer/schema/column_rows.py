"""Rows that are held, sent and stored by column, which for numbers costs a fraction of what JSON does."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat
from operator import methodcaller
from typing import Any, overload

import msgpack
import msgspec
import numpy as np
from numpy.typing import NDArray

from peer.schema.frames import as_cells
from peer.schema.json_objects import object_maker

MEDIA_TYPE = "application/vnd.driftpeer.columns"
MSGPACK = "application/vnd.msgpack"  # of a request that has such rows under a key, and of its answer
MAX_BYTES = 2 * 2**20  # of a request in either form

Row = dict[str, Any]

_unpack = msgspec.msgpack.Decoder(dict[str, bytes | list[float | int | str | bool | None]]).decode


class ColumnRows(Sequence[Row]):
    """Read as a sequence, it gives dicts, in which a missing cell is None."""

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        lengths = set(map(len, columns.values()))
        if len(lengths) != 1:
            raise ValueError("there must be columns, all of one length")
        self.columns, self._length = columns, lengths.pop()

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Any]]) -> "ColumnRows":
        """Raises `ValueError` unless all have the same keys."""
        names = list(rows[0]) if rows else []
        if any(map(names.__ne__, map(list, rows))):  # only then need cells be looked up by name
            if any(row.keys() != rows[0].keys() for row in rows):
                raise ValueError("the rows have different columns")
            rows = [{name: row[name] for name in names} for row in rows]
        cells = list(chain.from_iterable(map(methodcaller("values"), rows)))
        return cls({name: _array(cells[at :: len(names)]) for at, name in enumerate(names)})

    @classmethod
    def unpack(cls, data: bytes) -> "ColumnRows":
        """Raises `ValueError`."""
        return cls(
            {
                name: np.frombuffer(cells, "<f8")
                if isinstance(cells, bytes)
                else as_cells([cell if cell == cell else None for cell in cells])
                for name, cells in _unpack(data).items()
            }
        )

    def pack(self) -> bytes:
        """A msgpack map from names to arrays of cells, or to the bytes of doubles. Raises `ValueError`."""
        try:
            return msgpack.packb(
                {
                    name: cells.astype("<f8").tobytes() if cells.dtype.kind == "f" else cells.tolist()
                    for name, cells in self.columns.items()
                }
            )
        except (TypeError, OverflowError) as error:
            raise ValueError(error) from None

    def objects(self) -> Iterator[Any]:
        """The rows, only for msgspec to write as JSON."""
        return map(object_maker(tuple(self.columns)), *(cells.tolist() for cells in self.columns.values()))

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, key: int) -> Row: ...

    @overload
    def __getitem__(self, key: slice) -> "ColumnRows": ...

    def __getitem__(self, key: int | slice) -> "Row | ColumnRows":
        part = ColumnRows(
            {name: cells[key if isinstance(key, slice) else [key]] for name, cells in self.columns.items()}
        )
        return part if isinstance(key, slice) else next(iter(part))

    def __iter__(self) -> Iterator[Row]:
        cells = zip(*map(_cells, self.columns.values()), strict=True)
        return map(dict, map(zip, repeat(list(self.columns)), cells))


def _array(cells: list[Any]) -> NDArray[Any]:
    return np.array(cells, float) if {*map(type, cells)} <= {float, type(None)} else as_cells(cells)


def _cells(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind == "f" and (missing := np.isnan(column)).any():
        column = np.where(missing, np.array(None), column)
    return column.tolist()
