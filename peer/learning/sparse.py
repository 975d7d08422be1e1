"""Features in which a category of thousands of values takes one cell of a row: the index of its value."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.schema.columns import Schema

Array = NDArray[Any]
Matrix = Any  # (rows, columns): an array, or a `Sparse`

NONE = -1  # the index of a missing category


@dataclass(frozen=True)
class Sparse:
    """A matrix of some dense columns, and of others that are 0 but for a few ones in each row.

    Products and choices of rows keep it so. Any numpy function makes it dense, which suits only a few rows.
    """

    dense: Array
    places: Array  # of the dense columns, rising
    ones: Array  # (rows, categories): the columns that are 1, or `NONE`
    width: int

    __array_priority__ = 1.0  # so that `array @ sparse` comes to `__rmatmul__`

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.dense.dtype

    def astype(self, kind: Any) -> "Sparse":
        return replace(self, dense=self.dense.astype(kind), ones=self.ones.copy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._columns(np.arange(self.width)).astype(dtype or self.dtype, copy=False)

    def __getitem__(self, key: Any) -> Any:
        """`[rows]` is sparse, and `[rows, columns]` is an array."""
        if not isinstance(key, tuple):
            return Sparse(self.dense[key], self.places, self.ones[key], self.width)
        columns = np.arange(self.width)[key[1]]
        distinct, repeats = np.unique(columns, return_inverse=True)
        return self[key[0]]._columns(distinct)[:, repeats]

    def __matmul__(self, weights: Array) -> Array:
        """`weights` is (columns, outputs)."""
        products = self.dense @ weights[self.places]
        padded = np.vstack((np.zeros_like(weights[:1]), weights))
        for bins in self._bins:
            products += padded.take(bins, axis=0)
        return products

    def __rmatmul__(self, weights: Array) -> Array:
        """`weights` is (outputs, rows)."""
        sums = np.zeros((len(weights), self.width))
        sums[:, self.places] = weights @ self.dense
        for total, row in zip(sums, weights, strict=True):
            for bins in self._bins:
                total += np.bincount(bins, row, self.width + 1)[1:]
        return sums

    @cached_property
    def _bins(self) -> Array:
        """(categories, rows): 0 for a missing one, and else its column counted from 1."""
        return self.ones.T.astype(np.intp, order="C") - NONE

    def _columns(self, columns: Array) -> Array:
        """These distinct ones, as an array."""
        slots = np.full(self.width + 1, NONE)
        slots[columns] = np.arange(len(columns))
        found, wanted = np.zeros((len(self), len(columns)), self.dtype), slots[self.places] != NONE
        found[:, slots[self.places[wanted]]] = self.dense[:, wanted]
        on = slots[self._bins + NONE]
        found[np.nonzero(on != NONE)[1], on[on != NONE]] = 1
        return found


def dense_part(matrix: Matrix) -> Array:
    return matrix.dense if isinstance(matrix, Sparse) else matrix


def row_cells(matrix: Matrix) -> int:
    """How many numbers it keeps for a row."""
    return len(matrix.places) + matrix.ones.shape[1] if isinstance(matrix, Sparse) else matrix.shape[1]


def dense_places(matrix: Matrix) -> Array | slice:
    """The columns that `dense_part` has."""
    return matrix.places if isinstance(matrix, Sparse) else slice(matrix.shape[1])


def with_dense(matrix: Matrix, dense: Array) -> Matrix:
    """With another `dense_part`. Any further columns of that come after all of the matrix's."""
    if not isinstance(matrix, Sparse):
        return dense
    width = matrix.width + dense.shape[1] - len(matrix.places)
    return Sparse(dense, np.append(matrix.places, np.arange(matrix.width, width)), matrix.ones, width)


def square_lengths(matrix: Matrix, columns: int | None = None) -> Array:
    """Of each row, in all of its columns, or without some dense ones at the end."""
    dense = dense_part(matrix)
    dense = dense if columns is None else dense[:, : dense.shape[1] + columns - matrix.shape[1]]
    lengths = np.einsum("ij,ij->i", dense, dense)
    if isinstance(matrix, Sparse):
        lengths += np.count_nonzero(matrix.ones != NONE, axis=1)
    return lengths


def common_columns(matrix: Matrix, rows: float) -> Array:
    """All but the sparse columns that have a 1 in fewer than so many rows."""
    if not isinstance(matrix, Sparse):
        return np.arange(matrix.shape[1])
    return np.union1d(matrix.places, np.flatnonzero((np.ones((1, len(matrix))) @ matrix)[0] >= rows))


def concatenate(parts: list[Matrix]) -> Matrix:
    if not isinstance(parts[0], Sparse):
        return np.concatenate(parts)
    dense, ones = (
        np.concatenate([part.dense for part in parts]),
        np.concatenate([part.ones for part in parts]),
    )
    return replace(parts[0], dense=dense, ones=ones)


class Layout:
    """Which of a schema's features are kept sparse: those of its wide categories, if `sparse`."""

    def __init__(self, schema: Schema, sparse: bool = True) -> None:
        spans = zip(schema.columns, pairwise((*schema.starts, schema.width)), strict=True)
        self.spans = {column.name: slice(*span) for column, span in spans if sparse and column.is_wide}
        self.places = np.delete(np.arange(schema.width), np.r_[(*self.spans.values(), slice(0, 0))])
        self.cells = len(self.places) + len(self.spans)  # of a row
        self._width = schema.width

    def matrix(self, dense: Array, ones: Array) -> Matrix:
        return Sparse(dense, self.places, ones, self._width) if self.spans else dense

    def pack(self, features: Matrix) -> Array:
        """(rows, cells), for a buffer."""
        if not self.spans:
            return features
        if isinstance(features, Sparse):
            return np.hstack((features.dense, features.ones))
        features = np.atleast_2d(features)
        ones = [
            np.where(features[:, span].any(axis=1), span.start + features[:, span].argmax(axis=1), NONE)
            for span in self.spans.values()
        ]
        return np.column_stack((features[:, self.places], *ones))

    def unpack(self, cells: Array) -> Matrix:
        """A view of them."""
        return self.matrix(cells[:, : len(self.places)], cells[:, len(self.places) :])
