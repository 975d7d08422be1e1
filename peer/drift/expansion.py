"""The features on which rules are compared, so that a linear learner can follow a non-linear rule."""

from typing import NamedTuple

import numpy as np

from peer.drift.jit import inner, kernel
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
    rows, width = values.shape
    filled, columns = np.empty((2 * width, rows), np.float32), np.arange(2 * width)
    numeric, paired = np.empty((2, 2 * width), bool)
    size = _fill(np.ascontiguousarray(values.T), filled, columns, numeric, paired)
    numbers, partners = np.flatnonzero(numeric[:size]), np.flatnonzero(paired[:size])
    hinged = size + len(KNOTS) * len(numbers)
    whole = hinged + len(partners) * (len(partners) - 1) // 2
    total = whole if whole <= most else hinged if hinged <= most else size
    terms, sources = np.empty((total, rows), np.float32), np.empty((2, total), np.intp)
    terms[:size], sources[:, :size] = filled[:size], columns[:size]
    _combine(terms, sources, size, numbers, partners)
    return Expansion(terms.T, sources)


@inner()
def _squashed(value: float) -> float:
    """`model.squash`, for compiled code."""
    if abs(value) <= LINEAR_RANGE:
        return value
    size = min(LINEAR_RANGE + np.log1p(abs(value) - LINEAR_RANGE), LIMIT)
    return np.copysign(size, value) if value == value else 0.0


@kernel()
def _fill(values: Array, filled: Array, columns: Labels, numeric: Array, paired: Array) -> int:
    """Each column, and then the gaps of those with any. Gives how many that makes.

    Those that are `numeric` are worth hinges, and those that are `paired` are worth products.
    """
    size = width = len(values)
    rows = values.shape[1]
    for column in range(width):
        gaps = 0
        for row in range(rows):
            filled[column, row] = _squashed(values[column, row])
            gaps += np.isnan(values[column, row])
        if gaps:
            for row in range(rows):  # marked 2, since `fit` would hold back the weight of a rare 0/1 flag
                filled[size, row] = 2 * np.isnan(values[column, row])
            columns[size], size = column, size + 1
    for at in range(size):
        low = high = filled[at, 0]
        for row in range(rows):
            low, high = min(low, filled[at, row]), max(high, filled[at, row])
        lowest = highest = 0
        for row in range(rows):
            lowest, highest = lowest + (filled[at, row] == low), highest + (filled[at, row] == high)
        numeric[at] = lowest + highest < rows
        # A gap changes what the other columns say, however seldom it comes.
        paired[at] = max(lowest, highest) < USUAL * rows or at >= width
    return size


@kernel()
def _combine(terms: Array, sources: Labels, term: int, numbers: Labels, partners: Labels) -> None:
    """Make the terms from `term` on out of earlier ones: hinges of `numbers`, then products of `partners`."""
    total, rows = terms.shape
    for knot in KNOTS:
        for at in numbers:
            if term < total:
                for row in range(rows):
                    terms[term, row] = max(terms[at, row] - knot, np.float32(0))
                sources[0, term], sources[1, term], term = sources[0, at], sources[0, at], term + 1
    for left in partners:
        for right in partners:
            if left < right and term < total:
                for row in range(rows):
                    terms[term, row] = _squashed(terms[left, row] * terms[right, row])
                sources[0, term], sources[1, term], term = sources[0, left], sources[0, right], term + 1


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
    sums = np.zeros((len(present), features.shape[1]), np.float32)
    squares = np.zeros_like(sums[0])
    _class_sums(np.ascontiguousarray(features, np.float32), classes, sums, squares)
    common = np.square(sums.sum(axis=0)) / len(labels)
    between = (np.square(sums) / np.bincount(classes)[:, None]).sum(axis=0) - common
    return np.sort(np.argsort(-between / np.maximum(squares - common, 1e-3), kind="stable")[:most])


@kernel()
def _class_sums(features: Array, labels: Labels, sums: Array, squares: Array) -> None:
    """Of each column in each class, and of its squares in all. A missing cell counts as 0."""
    for row in range(len(labels)):
        label = labels[row]
        for column in range(features.shape[1]):
            value = features[row, column]
            value = value if value == value else np.float32(0)
            sums[label, column] += value
            squares[column] += value * value


def renumber(labels: Array) -> tuple[Labels, Labels]:
    """The values that occur, and each label's place among them: `np.unique`, without its sort."""
    occurs = np.bincount(labels) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1).take(labels)
