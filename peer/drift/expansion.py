"""The features on which rules are compared, so that a linear learner can follow a non-linear rule."""

from typing import NamedTuple

import numpy as np

from peer.drift.jit import kernel
from peer.learning.loss import Array
from peer.learning.model import LIMIT, LINEAR_RANGE, Labels

MAX_COLUMNS = 20  # of a wider table, those most associated with the label
KNOTS = np.array([-0.8, 0.0, 0.8], np.float32)  # of a number's hinges, in standard deviations
USUAL = 0.9  # a column with this share of its cells at one end is too seldom anything else for products
ROWS_PER_WEIGHT = 4


class Expansion(NamedTuple):
    terms: Array  # (rows, terms)
    sources: Labels  # (2, terms): the two columns that each is made of, which may be one and the same


def expand(values: Array, most: int) -> Expansion:
    """Standardised columns and their gaps; then hinges, and then products, within `most` terms."""
    filled, columns, counts = _fill(np.ascontiguousarray(values.T))
    terms, sources = _combine(filled, columns, counts, values.shape[1], most)
    return Expansion(terms.T, sources)


@kernel(inline="always")
def _squashed(value: float) -> float:
    """`model.squash`, for compiled code."""
    if abs(value) <= LINEAR_RANGE:
        return value
    size = min(LINEAR_RANGE + np.log1p(abs(value) - LINEAR_RANGE), LIMIT)
    return np.copysign(size, value) if value == value else 0.0


@kernel()
def _fill(values: Array) -> tuple[Array, Labels, Labels]:
    """Each column, and then the gaps of those with any: their cells, column, and cells at either end."""
    width, rows = values.shape
    filled, columns, size = np.empty((2 * width, rows), np.float32), np.arange(2 * width), width
    for column in range(width):
        gaps = 0
        for row in range(rows):
            filled[column, row] = _squashed(values[column, row])
            gaps += np.isnan(values[column, row])
        if gaps:
            for row in range(rows):  # marked 2, since `fit` would hold back the weight of a rare 0/1 flag
                filled[size, row] = 2 * np.isnan(values[column, row])
            columns[size], size = column, size + 1
    ends = np.empty((size, 2), np.intp)
    for at in range(size):
        low = high = filled[at, 0]
        for row in range(rows):
            low, high = min(low, filled[at, row]), max(high, filled[at, row])
        lowest = highest = 0
        for row in range(rows):
            lowest, highest = lowest + (filled[at, row] == low), highest + (filled[at, row] == high)
        ends[at, 0], ends[at, 1] = lowest, highest
    return filled[:size], columns[:size], ends


@kernel()
def _combine(filled: Array, columns: Labels, ends: Labels, width: int, most: int) -> tuple[Array, Labels]:
    size, rows = filled.shape
    numeric, paired = np.empty(size, np.bool_), np.empty(size, np.bool_)
    hinges = partners = 0
    for at in range(size):
        numeric[at] = ends[at, 0] + ends[at, 1] < rows
        # A gap changes what the other columns say, however seldom it comes.
        paired[at] = max(ends[at, 0], ends[at, 1]) < USUAL * rows or at >= width
        hinges, partners = hinges + len(KNOTS) * numeric[at], partners + paired[at]
    total = size + hinges + partners * (partners - 1) // 2
    if total > most:
        total = size + hinges if size + hinges <= most else size
    terms, sources, term = np.empty((total, rows), np.float32), np.empty((2, total), np.intp), size
    for at in range(size):
        sources[0, at] = sources[1, at] = columns[at]
        for row in range(rows):
            terms[at, row] = filled[at, row]
    for knot in KNOTS:
        for at in range(size):
            if numeric[at] and term < total:
                for row in range(rows):
                    terms[term, row] = max(filled[at, row] - knot, np.float32(0))
                sources[0, term], sources[1, term], term = columns[at], columns[at], term + 1
    for left in range(size):
        for right in range(left + 1, size):
            if paired[left] and paired[right] and term < total:
                for row in range(rows):
                    terms[term, row] = _squashed(filled[left, row] * filled[right, row])
                sources[0, term], sources[1, term], term = columns[left], columns[right], term + 1
    return terms, sources


def affordable_terms(rows: int, outputs: int) -> int:
    return rows // (ROWS_PER_WEIGHT * outputs)


def standardise(features: Array, by: int | None = None) -> Array:
    """Scaled by the first `by` rows, as single precision. NaN stays; a constant column is only centred."""
    columns = features.T.astype(np.float32, order="C")
    _standardise(columns, len(features) if by is None else by)
    return columns.T


@kernel(fastmath={"reassoc"})
def _standardise(columns: Array, by: int) -> None:
    for at in range(len(columns)):
        count = total = squares = 0.0
        for row in range(by):
            value = np.float64(columns[at, row])
            count += value == value
            value = value if value == value else np.float64(0)
            total, squares = total + value, squares + value * value
        mean = total / max(count, 1.0)
        variance = squares / max(count, 1.0) - mean * mean
        center, factor = np.float32(mean), np.float32(1 / np.sqrt(variance) if variance > 1e-8 else 1.0)
        for row in range(columns.shape[1]):
            columns[at, row] = (columns[at, row] - center) * factor


def screen(features: Array, labels: Array, most: int = MAX_COLUMNS) -> Labels:
    """The columns worth expanding: Fan and Lv's sure independence screening."""
    if features.shape[1] <= most:
        return np.arange(features.shape[1])
    present, classes = renumber(labels)
    sums, squares = _class_sums(np.ascontiguousarray(features, np.float32), classes, len(present))
    common = np.square(sums.sum(axis=0)) / len(labels)
    between = (np.square(sums) / np.bincount(classes)[:, None]).sum(axis=0) - common
    return np.sort(np.argsort(-between / np.maximum(squares - common, 1e-3), kind="stable")[:most])


@kernel()
def _class_sums(features: Array, labels: Labels, classes: int) -> tuple[Array, Array]:
    """Of each column in each class, and of its squares in all. A missing cell counts as 0."""
    width = features.shape[1]
    sums, squares = np.zeros((classes, width), np.float32), np.zeros(width, np.float32)
    for row in range(len(labels)):
        label = labels[row]
        for column in range(width):
            value = features[row, column]
            value = value if value == value else np.float32(0)
            sums[label, column] += value
            squares[column] += value * value
    return sums, squares


def renumber(labels: Array) -> tuple[Labels, Labels]:
    """The values that occur, and each label's place among them: `np.unique`, without its sort."""
    return _renumber(labels.astype(np.intp))


@kernel()
def _renumber(labels: Labels) -> tuple[Labels, Labels]:
    """Overwrites `labels`."""
    places, size = np.zeros(labels.max() + 1 if len(labels) else 0, np.intp), 0
    present = np.empty_like(places)
    for row in range(len(labels)):
        places[labels[row]] = 1
    for value in range(len(places)):
        if places[value]:
            present[size], places[value], size = value, size, size + 1
    for row in range(len(labels)):
        labels[row] = places[labels[row]]
    return present[:size], labels
