"""The features on which rules are compared, so that a linear learner can follow a non-linear rule."""

from typing import NamedTuple

import numpy as np

from peer.learning.loss import Array
from peer.learning.model import Labels, squash

MAX_COLUMNS = 20  # of a wider table, those most associated with the label
KNOTS = np.array([-0.8, 0.0, 0.8], np.float32)  # of a number's hinges, in standard deviations
USUAL = 0.9  # a column with this share of its cells at one end is too seldom anything else for products
ROWS_PER_WEIGHT = 4


class Expansion(NamedTuple):
    terms: Array  # (rows, terms)
    sources: Labels  # (2, terms): the two columns that each is made of, which may be one and the same


def expand(values: Array, most: int) -> Expansion:
    """Standardised columns and their gaps; then hinges, and then products, within `most` terms."""
    missing = np.isnan(values.T)  # marked 2, since `fit` would hold back the weight of a rare 0/1 flag
    gappy = np.flatnonzero(missing.any(axis=1))
    columns, filled = (
        np.r_[: values.shape[1], gappy],
        np.concatenate((squash(values.T), 2 * missing[gappy]), dtype=np.float32),
    )
    parts: list[Array] = [filled]
    sources = [(columns, columns)]
    lowest, highest = (
        (filled == end[:, None]).sum(axis=1) for end in (filled.min(axis=1), filled.max(axis=1))
    )
    numbers = np.flatnonzero(lowest + highest < len(values))
    if (size := len(columns) + len(KNOTS) * len(numbers)) <= most:
        parts += [np.maximum(filled[numbers] - knot, 0) for knot in KNOTS]
        sources += [(numbers, numbers)] * len(KNOTS)
    # A gap changes what the other columns say, however seldom it comes.
    paired = (np.maximum(lowest, highest) < USUAL * len(values)) | (
        np.arange(len(columns)) >= values.shape[1]
    )
    left, right = np.nonzero(np.triu(paired & paired[:, None], 1))
    if size + len(left) <= most:
        parts.append(squash(parts[0][left] * parts[0][right]))
        sources.append((columns[left], columns[right]))
    return Expansion(np.concatenate(parts).T, np.concatenate(sources, axis=1))


def affordable_terms(rows: int, outputs: int) -> int:
    return rows // (ROWS_PER_WEIGHT * outputs)


def standardise(features: Array, by: slice = slice(None)) -> Array:
    """Scaled by the rows `by`, in single precision. NaN stays, and a constant column is only centred."""
    values = features.astype(np.float32, order="F")
    present = ~np.isnan(values[by])
    count = np.maximum(present.sum(axis=0, dtype=np.float32), 1)
    values -= values[by].sum(axis=0, where=present) / count
    spread = np.sqrt(np.square(values[by]).sum(axis=0, where=present) / count)
    values /= np.where(spread > 1e-4, spread, 1)
    return values


def screen(features: Array, labels: Array, most: int = MAX_COLUMNS) -> Labels:
    """The columns worth expanding: Fan and Lv's sure independence screening."""
    if features.shape[1] <= most:
        return np.arange(features.shape[1])
    values = np.nan_to_num(features) if np.isnan(features.sum()) else features
    members = (labels == np.flatnonzero(np.bincount(labels))[:, None]).astype(values.dtype)
    sums = members @ values
    common = np.square(sums.sum(axis=0)) / len(labels)
    between = (np.square(sums) / members.sum(axis=1, keepdims=True)).sum(axis=0) - common
    total = np.einsum("rc,rc->c", values, values) - common
    return np.sort(np.argsort(-between / np.maximum(total, 1e-3), kind="stable")[:most])


def renumber(labels: Array) -> tuple[Labels, Labels]:
    """The values that occur, and each label's place among them: `np.unique`, without its sort."""
    occurs = np.bincount(labels) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1).take(labels)
