"""Whether, and where, the concept changed in a window of rows.

The window is scored by one fixed model that learned only earlier rows. If nothing changed, the outcomes
are then exchangeable, and neither a learning curve nor a wandering boundary can pass for a drift.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.drift.ddm import SKIPPED, WRONG, Correctness
from peer.drift.groups import CHANGED_SHARE
from peer.drift.jit import kernel
from peer.learning.model import Floats
from peer.scan.bayes import Classes, Margins

MAX_CLASSES = 12  # the rest share a group: over hundreds of groups, the prior's slight bias adds up
MAX_BANDS = 8  # of margin, within a predicted class
BAND_ROWS = 100  # the fewest rows that are worth a band
PRIOR = 0.5  # rows of each outcome that a group's error rate starts from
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
    by_class = predicted.astype(np.intp)
    if by_class.max() > MAX_CLASSES:
        ranks = np.argsort(-np.bincount(by_class), kind="stable").argsort()
        by_class = np.minimum(ranks, MAX_CLASSES).take(by_class)
    groupings = (np.zeros(len(correct), np.intp), by_class, _bands(by_class, margins.view(np.int32)))
    return Split(*_weigh_rows(groupings, correct), groupings[-1])


@kernel()
def _weigh_rows(groupings: tuple[Indices, ...], correct: Correctness) -> tuple[int, float]:
    rows = _candidates(len(correct))
    mass, top = np.zeros(len(rows) - 1), -np.inf
    for groups in groupings:
        factors, last = _log_factors(groups, correct, rows), top
        for factor in factors:
            top = max(top, factor)
        total, rescale = 0.0, np.exp(last - top)
        for index, factor in enumerate(factors):
            total += np.exp(factor - top) * (rows[index + 1] - rows[index])
            mass[index] = mass[index] * rescale + total
    median = 0
    while mass[median] < mass[-1] / 2:
        median += 1
    return rows[median], top + np.log(mass[-1] / len(groupings))


@kernel()
def _candidates(size: int) -> Indices:
    """The rows to weigh, each standing for those up to the next, and then the window's end."""
    rows, count = np.zeros(size + 1, np.intp), 1
    while rows[count - 1] < size:
        rows[count] = rows[count - 1] + 1 + (size - rows[count - 1]) // FINENESS
        count += 1
    return rows[:count]


@kernel()
def _bands(predicted: Indices, bits: NDArray[np.int32]) -> Indices:
    """Of about equal size within each predicted class. `bits` are the margins'."""
    table, groups = np.zeros((predicted.max() + 1, BINS), np.int32), np.empty_like(predicted)
    for row, label in enumerate(predicted):
        groups[row] = min(max((bits[row] >> BIN_SHIFT) - FIRST_BIN, 0), BINS - 1)
        table[label, groups[row]] += 1
    for label in range(len(table)):  # each bin's rows give way to its band
        size, below, band = table[label].sum(), 0, 0
        bands = min(MAX_BANDS, size // BAND_ROWS)
        for at in range(BINS):
            below, table[label, at] = below + table[label, at], label * MAX_BANDS + band
            while band + 1 < bands and below * bands > (band + 1) * size:
                band += 1
    for row, label in enumerate(predicted):
        groups[row] = table[label, groups[row]]
    return groups


@kernel(error_model="numpy")
def _log_factors(groups: Indices, correct: Correctness, candidates: Indices) -> Floats:
    """The log Bayes factor for a change at each candidate, found by moving rows from after it to before."""
    size = groups.max() + 1
    before, after = np.full((size, 2), PRIOR), np.full((size, 2), PRIOR)
    for row, group in enumerate(groups):
        after[group, int(correct[row] == WRONG)] += correct[row] != SKIPPED
    # A group's factor if it changed is `ratio` times e**`shift`: logarithms for each row would be slow.
    ratio, shift = np.ones(size), np.zeros(size)
    factors = np.empty(len(candidates) - 1)
    for index in range(len(factors)):
        factors[index] = _log_product(ratio, shift)
        for row in range(candidates[index], candidates[index + 1]):
            if correct[row] == SKIPPED:
                continue
            group, outcome = groups[row], int(correct[row] == WRONG)
            after[group, outcome] -= 1
            gain = before[group, outcome] * (after[group, 0] + after[group, 1])
            ratio[group] *= gain / (after[group, outcome] * (before[group, 0] + before[group, 1]))
            before[group, outcome] += 1
            if not 1e-50 < ratio[group] < 1e50:
                ratio[group], shift[group] = 1.0, shift[group] + np.log(ratio[group])
    return factors


@kernel()
def _log_product(ratio: Floats, shift: Floats) -> float:
    """Over the groups, each of which may or may not have changed."""
    product, total = 1.0, 0.0
    for group in range(len(ratio)):
        if shift[group]:
            changed = np.log(CHANGED_SHARE * ratio[group]) + shift[group]
            total += np.logaddexp(changed, np.log(1 - CHANGED_SHARE))
        else:
            product *= 1 + CHANGED_SHARE * (ratio[group] - 1)
            if not 1e-50 < product < 1e50:
                product, total = 1.0, total + np.log(product)
    return total + np.log(product)
