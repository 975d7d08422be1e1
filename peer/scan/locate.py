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
    bands = _bands(predicted, margins.view(np.int32))
    return Split(*_weigh_rows(bands, correct), bands)


@kernel()
def _weigh_rows(bands: Indices, correct: Correctness) -> tuple[int, float]:
    rows = _candidates(len(correct))
    factors = _log_factors(bands, correct, rows)
    top, total, mass = factors.max(), 0.0, np.empty(len(factors))
    for index in range(len(factors)):
        for grouping in range(GROUPINGS):
            total += np.exp(factors[index, grouping] - top) * (rows[index + 1] - rows[index])
        mass[index] = total
    median = 0
    while mass[median] < mass[-1] / 2:
        median += 1
    return rows[median], top + np.log(mass[-1] / GROUPINGS)


@kernel()
def _candidates(size: int) -> Indices:
    """The rows to weigh, each standing for those up to the next, and then the window's end."""
    rows, count = np.empty(size + 1, np.intp), 1
    rows[0] = 0
    while rows[count - 1] < size:
        rows[count] = rows[count - 1] + 1 + (size - rows[count - 1]) // FINENESS
        count += 1
    return rows[:count]


@kernel()
def _bands(predicted: Classes, bits: NDArray[np.int32]) -> Indices:
    """Of about equal size within each predicted class. `bits` are the margins'."""
    table, groups = np.zeros((predicted.max() + 1, BINS), np.int32), np.empty(len(bits), np.intp)
    for row in range(len(bits)):
        groups[row] = min(max((bits[row] >> BIN_SHIFT) - FIRST_BIN, 0), BINS - 1)
        table[predicted[row], groups[row]] += 1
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
def _log_factors(bands: Indices, correct: Correctness, candidates: Indices) -> Floats:
    """(candidates, groupings) log Bayes factors for a change, found by moving rows from after to before."""
    classes = bands.max() // MAX_BANDS + 1
    ends = (0, 1, 1 + classes, 1 + classes * (1 + MAX_BANDS))  # of each grouping's groups
    totals = np.zeros((classes * MAX_BANDS, 2), np.intp)
    for row in range(len(bands)):
        totals[np.uintp(bands[row]), int(correct[row] == WRONG)] += correct[row] != SKIPPED
    before, after = np.full((ends[-1], 2), PRIOR), np.full((ends[-1], 2), PRIOR)
    for band in range(len(totals)):
        for group in _groups(band, classes):
            after[group, 0] += totals[band, 0]
            after[group, 1] += totals[band, 1]
    # A group's factor if it changed is `ratio` times e**`shift`: logarithms for each row would be slow.
    ratio, shift = np.ones(ends[-1]), np.zeros(ends[-1])

    def move(group: np.uintp, outcome: np.uintp) -> None:
        other = outcome ^ np.uintp(1)
        earlier, later = before[group, outcome], after[group, outcome] - 1
        gain = earlier * (later + after[group, other])
        ratio[group] *= gain / (later * (earlier + before[group, other]))
        before[group, outcome], after[group, outcome] = earlier + 1, later
        if not 1e-50 < ratio[group] < 1e50:
            ratio[group], shift[group] = 1.0, shift[group] + np.log(ratio[group])

    factors = np.empty((len(candidates) - 1, GROUPINGS))
    for index in range(len(factors)):
        for grouping in range(GROUPINGS):
            factors[index, grouping] = _log_product(ratio, shift, ends[grouping], ends[grouping + 1])
        for row in range(np.uintp(candidates[index]), np.uintp(candidates[index + 1])):
            if correct[row] != SKIPPED:
                for group in _groups(bands[row], classes):
                    move(group, np.uintp(correct[row] == WRONG))
    return factors


@kernel()
def _groups(band: int, classes: int) -> tuple[np.uintp, np.uintp, np.uintp]:
    """A band's group in each grouping. Unsigned, which numba indexes faster by."""
    return np.uintp(0), np.uintp(1 + band // MAX_BANDS), np.uintp(1 + classes + band)


@kernel()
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
