"""Rows in memory, as columns that grow."""

from typing import Any

import numpy as np

from peer.learning.loss import Array

BLOCK = 16_384  # rows that are moved at a time, so that nothing is held twice
SMALL = 1 << 20  # bytes up to which the buffer doubles


class RowBuffer:
    """Past `SMALL` it reserves room for `limit` rows and more. Memory is only used once it is written."""

    def __init__(self, max_bytes: int, **types: Any) -> None:
        self._columns: dict[str, Array] = {name: np.empty(8, kind) for name, kind in types.items()}
        self._row_bytes = sum(np.dtype(kind).itemsize for kind in types.values())
        self._count, self._capacity = 0, 8
        self.limit = max_bytes // self._row_bytes

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, name: str) -> Array:
        return self._columns[name][: self._count]

    def append(self, count: int, **values: Any) -> None:
        start, end = self._count, self._count + count
        if end > self._capacity:
            small = end * self._row_bytes < SMALL
            self._capacity = 2 * end if small else 2 * max(end, self.limit)
            self._reallocate()
        for name, value in values.items():
            self._columns[name][start:end] = value
        self._count = end

    def keep(self, places: Array) -> None:
        """Drop all rows but those at these rising places."""
        for start in range(0, len(places), BLOCK):
            block = places[start : start + BLOCK]
            for column in self._columns.values():
                column[start : start + len(block)] = column[block]
        dropped, self._count = self._count - len(places), len(places)
        if dropped > 2 * self._count:  # give their memory back
            self._reallocate()

    def _reallocate(self) -> None:
        for name, old in self._columns.items():
            self._columns[name] = np.empty((self._capacity, *old.shape[1:]), old.dtype)
            self._columns[name][: self._count] = old[: self._count]
