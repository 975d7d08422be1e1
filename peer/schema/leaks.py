"""Target leakage: columns that give the label away, as one that is filled in after the outcome does."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.schema.names import fold

MIN_EXPECTED = 15  # changes of label; with fewer, a column may sort the classes by chance
MAX_SHARE = 0.05  # of the expected changes; about one row in a hundred may disagree
TARGET_BANDS = 4  # a target counts as the quarter of the rows that it lies in
ROWS_PER_CODE = 5  # numbers that repeat this often are compared as codes, and not by size


def leaking_columns(sample: Mapping[str, NDArray[Any]], label: str, names: Iterable[str]) -> list[str]:
    """Those of the columns `names` that each tell the label of nearly every row of a labelled `sample`."""
    # Shuffled, or rows with equal cells would keep the order of a file that is sorted by class.
    order = np.random.default_rng(0).permutation(len(sample[label]))
    labels = _comparable(sample[label])[order]
    if labels.dtype.kind == "f":
        labels = np.searchsorted(np.quantile(labels, np.arange(1, TARGET_BANDS) / TARGET_BANDS), labels)
    return [name for name in names if _sorts_labels(_comparable(sample[name])[order], labels)]


def _comparable(cells: NDArray[Any]) -> NDArray[Any]:
    """Numbers as they are, and text as whole numbers."""
    if cells.dtype.kind == "f":
        return cells
    spellings = cells.tolist()
    keys: dict[str, int] = {}
    codes = {cell: keys.setdefault(fold(cell), len(keys)) for cell in dict.fromkeys(spellings)}
    return np.fromiter(map(codes.__getitem__, spellings), np.intp, len(spellings))


def _sorts_labels(cells: NDArray[Any], labels: NDArray[Any]) -> bool:
    """A runs test: in the order of `cells`, does the label change far less often than by chance?"""
    is_category = cells.dtype.kind == "i"
    cells = np.where(np.isnan(cells), np.inf, cells)  # being missing can tell the label too
    order = np.argsort(cells)
    cells, labels = cells[order], labels[order]
    before, after = labels[:-1], labels[1:]
    tied = cells[:-1] == cells[1:]
    if is_category or ROWS_PER_CODE * np.count_nonzero(~tied) < len(cells):
        before, after = before[tied], after[tied]
    if len(before) < len(cells) / 2:
        return False
    expected = len(before) * (1 - np.square(np.bincount(before) / len(before)).sum())
    return bool(expected >= MIN_EXPECTED and np.count_nonzero(before != after) <= MAX_SHARE * expected + 1)
