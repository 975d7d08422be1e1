"""Whether, and where, the concept changed in a window of rows.

The window is scored by one fixed model that learned only earlier rows. If nothing changed, the outcomes
are then exchangeable, and neither a learning curve nor a wandering boundary can pass for a drift.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.drift.ddm import SKIPPED, WRONG, Correctness
from peer.drift.groups import CHANGED_SHARE
from peer.drift.jit import inner, kernel
from peer.learning.model import Floats
from peer.scan.bayes import Classes, Margins

MAX_CLASSES = 12  # the rest share a group: over hundreds of groups, the prior's slight bias adds up
MAX_BANDS = 8  # of margin, within a predicted class
BAND_ROWS = 100  # the fewest rows that are worth a band
PRIOR = 0.5  # rows of each outcome that a group's error rate starts from
GROUPINGS = 3  # all rows as one, by predicted class, and by band
FINENESS = 64  # a change is placed to within this fraction of its distance from the window's end

# Margins are ranked in bins, by the leading bits of their floats: 32 bins to each doubling, from 2**-10.
BIN_SHIFT, FIRST_BIN, BINS = 18, (127 - 10) * 32, 24 * 32

Indices = NDArray[np.intp]


class Split(NamedTuple):
    row: int  # the first after the change: the posterior median, which is off least on average
    evidence: float  # the log of the Bayes factors against no change, summed over the possible rows
    bands: Indices  # each row's group, by predicted class and margin


def locate(correct: Correctness, predicted: Classes, margins: Margins) -> Split:
    """Weigh each row as the one from which some groups of rows have a new error rate.

    A change may be spread thinly or touch few rows, so three groupings are averaged: all rows as one,
    by predicted class, and by band of margin within that.
    """
    if predicted.max() > MAX_CLASSES:
        ranks = np.argsort(-np.bincount(predicted), kind="stable").argsort()
        predicted = np.minimum(ranks, MAX_CLASSES).astype(predicted.dtype).take(predicted)
    classes, bands = int(predicted.max()) + 1, np.empty(len(correct), np.intp)
    _band(predicted, margins.view(np.int32), np.zeros((classes, BINS), np.int32), bands)
    rows = np.empty(len(correct) + 1, np.intp)
    rows = rows[: _candidates(len(correct), rows)]
    factors = _log_factors(bands, classes, correct, rows)
    top = factors.max()
    mass = (np.exp(factors - top).sum(axis=0) * (rows[1:] - rows[:-1])).cumsum()
    return Split(int(rows[mass.searchsorted(mass[-1] / 2)]), float(top + np.log(mass[-1] / GROUPINGS)), bands)


@kernel()
def _candidates(size: int, rows: Indices) -> int:
    """The rows to weigh, each standing for those up to the next, and then the end. Gives how many."""
    rows[0], count = 0, 1
    while rows[count - 1] < size:
        rows[count] = rows[count - 1] + 1 + (size - rows[count - 1]) // FINENESS
        count += 1
    return count


@kernel()
def _band(predicted: Classes, bits: NDArray[np.int32], table: NDArray[np.int32], groups: Indices) -> None:
    """Into `groups` of about equal size within each predicted class. `bits` are the margins'."""
    for row in range(len(bits)):
        groups[row] = min(max((bits[row] >> BIN_SHIFT) - FIRST_BIN, 0), BINS - 1)
        table[predicted[row], groups[row]] += 1
    for label in range(len(table)):  # each bin's rows give way to its band
        size = below = band = 0
        for at in range(BINS):
            size += table[label, at]
        bands = min(MAX_BANDS, size // BAND_ROWS)
        for at in range(BINS):
            below, table[label, at] = below + table[label, at], label * MAX_BANDS + band
            while band + 1 < bands and below * bands > (band + 1) * size:
                band += 1
    for row in range(len(bits)):
        groups[row] = table[predicted[row], groups[row]]


def _log_factors(bands: Indices, classes: int, correct: Correctness, candidates: Indices) -> Floats:
    """(groupings, candidates) log Bayes factors for a change."""
    before, after = np.full((2, 1 + classes * (1 + MAX_BANDS), 2), PRIOR)
    # A group's factor if it changed is `ratio` times e**`shift`: logarithms for each row would be slow.
    ratio, shift = np.ones(len(after)), np.zeros(len(after))
    factors = np.empty((GROUPINGS, len(candidates) - 1))
    _sweep(bands, classes, correct, candidates, before, after, ratio, shift, factors)
    return factors


@kernel()
def _sweep(
    bands: Indices,
    classes: int,
    correct: Correctness,
    candidates: Indices,
    before: Floats,
    after: Floats,
    ratio: Floats,
    shift: Floats,
    factors: Floats,
) -> None:
    """Fill `factors`, by moving rows from each group's outcomes `after` the change to those `before` it."""
    ends = (0, 1, 1 + classes, len(after))  # of each grouping's groups
    for row in range(len(bands)):
        for group in _groups(bands[row], classes):
            after[group, np.uintp(correct[row] == WRONG)] += correct[row] != SKIPPED
    for index in range(len(candidates) - 1):
        for grouping in range(GROUPINGS):
            factors[grouping, index] = _log_product(ratio, shift, ends[grouping], ends[grouping + 1])
        for row in range(np.uintp(candidates[index]), np.uintp(candidates[index + 1])):
            if correct[row] == SKIPPED:
                continue
            outcome, other = np.uintp(correct[row] == WRONG), np.uintp(correct[row] != WRONG)
            for group in _groups(bands[row], classes):
                earlier, later = before[group, outcome], after[group, outcome] - 1
                gain = earlier * (later + after[group, other])
                ratio[group] *= gain / (later * (earlier + before[group, other]))
                before[group, outcome], after[group, outcome] = earlier + 1, later
                if not 1e-50 < ratio[group] < 1e50:
                    ratio[group], shift[group] = 1.0, shift[group] + np.log(ratio[group])


@inner()
def _groups(band: int, classes: int) -> tuple[np.uintp, np.uintp, np.uintp]:
    """A band's group in each grouping. Unsigned, which numba indexes faster by."""
    return np.uintp(0), np.uintp(1 + band // MAX_BANDS), np.uintp(1 + classes + band)


@inner()
def _log_product(ratio: Floats, shift: Floats, first: int, stop: int) -> float:
    """Over these groups, each of which may or may not have changed."""
    product, total = 1.0, 0.0
    for group in range(np.uintp(first), np.uintp(stop)):
        if shift[group]:
            changed = np.log(CHANGED_SHARE * ratio[group]) + shift[group]
            total += np.logaddexp(changed, np.log(1 - CHANGED_SHARE))
        else:
            product *= 1 + CHANGED_SHARE * (ratio[group] - 1)
            if not 1e-50 < product < 1e50:
                product, total = 1.0, total + np.log(product)
    return total + np.log(product)
