"""Target leakage: columns that give the label away, as one that is filled in after the outcome does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.schema.columns import Schema
from peer.schema.names import fold

MIN_EXPECTED = 15  # changes of label; with fewer, a column may sort the classes by chance
MAX_SHARE = 0.05  # of the expected changes; about one row in a hundred may disagree
ROWS_PER_CODE = 5  # numbers that repeat this often are compared as codes, and not by size


def leaking_columns(sample: Mapping[str, NDArray[Any]], schema: Schema) -> list[str]:
    """The columns that each tell the label of nearly every row of a labelled `sample`."""
    # Shuffled, or rows with equal cells would keep the order of a file that is sorted by class.
    order = np.random.default_rng(0).permutation(len(sample[schema.label]))
    labels = _codes(sample[schema.label])[order]
    return [
        column.name
        for column in schema.columns
        if _sorts_labels(
            (np.asarray if column.kind == "number" else _codes)(sample[column.name])[order], labels
        )
    ]


def _codes(cells: NDArray[Any]) -> NDArray[Any]:
    spellings = cells.tolist()
    keys: dict[str, int] = {}
    codes = {cell: keys.setdefault(fold(cell), len(keys)) for cell in dict.fromkeys(spellings)}
    return np.fromiter(map(codes.__getitem__, spellings), np.intp, len(spellings))


def _sorts_labels(cells: NDArray[Any], labels: NDArray[Any]) -> bool:
    """A runs test: in the order of `cells`, does the label change far less often than by chance?"""
    is_category = cells.dtype.kind == "i"
    cells = np.where(np.isnan(cells), np.inf, cells)  # being missing can tell the label too
    order = np.argsort(cells, kind="stable")
    cells, before, after = cells[order], labels[order[:-1]], labels[order[1:]]
    tied = cells[:-1] == cells[1:]
    if is_category or ROWS_PER_CODE * np.count_nonzero(~tied) < len(cells):
        before, after = before[tied], after[tied]
    if len(before) < len(cells) / 2:
        return False
    expected = len(before) * (1 - np.square(np.bincount(before) / len(before)).sum())
    return bool(expected >= MIN_EXPECTED and np.count_nonzero(before != after) <= MAX_SHARE * expected + 1)
