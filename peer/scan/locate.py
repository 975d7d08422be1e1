"""Whether, and where, the concept changed in a window of rows.

The window is scored by one fixed model that learned only earlier rows. If nothing changed, the outcomes
are then exchangeable, and neither a learning curve nor a wandering boundary can pass for a drift.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.drift.comparison import CHANGED_SHARE
from peer.drift.ddm import SKIPPED, WRONG, Correctness
from peer.drift.jit import kernel
from peer.learning.model import Floats
from peer.scan.bayes import Classes, Margins

MAX_CLASSES = 12  # the rest share a group: over hundreds of groups, the prior's slight bias adds up
MAX_BANDS = 8  # of margin, within a predicted class
BAND_ROWS = 100  # the fewest rows that are worth a band
PRIOR = 0.5  # rows of each outcome that a group's error rate starts from
FINENESS = 64  # a change is placed to within this fraction of its distance from the window's end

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
    rows = _candidates(len(correct))
    ranks = np.argsort(-np.bincount(predicted), kind="stable").argsort()
    by_class = np.minimum(ranks, MAX_CLASSES).take(predicted)
    groupings = (np.zeros_like(by_class), by_class, _bands(by_class, margins))
    log_factors = np.array([_log_factors(groups, correct, rows) for groups in groupings])
    top = log_factors.max()
    mass = (np.exp(log_factors - top).sum(axis=0) * (rows[1:] - rows[:-1])).cumsum()
    median = rows[mass.searchsorted(mass[-1] / 2)]
    return Split(int(median), float(top + np.log(mass[-1] / len(groupings))), groupings[-1])


@kernel()
def _candidates(size: int) -> Indices:
    """The rows to weigh, each standing for those up to the next, and then the window's end."""
    rows = [0]
    while rows[-1] < size:
        rows.append(rows[-1] + 1 + (size - rows[-1]) // FINENESS)
    return np.array(rows)


def _bands(predicted: Indices, margins: Margins) -> Indices:
    sizes = np.bincount(predicted)
    cuts = np.full((len(sizes), MAX_BANDS - 1), np.inf, np.float32)
    for label, size in enumerate(sizes.tolist()):
        if (bands := min(MAX_BANDS, size // BAND_ROWS)) > 1:
            own = np.sort(margins.compress(predicted == label))
            cuts[label, : bands - 1] = own[size // bands :: size // bands][: bands - 1]
    return _band_of_each(predicted, margins, cuts)


@kernel()
def _band_of_each(predicted: Indices, margins: Margins, cuts: Margins) -> Indices:
    groups = np.empty_like(predicted)
    for row, label in enumerate(predicted):
        band = 0
        for cut in range(MAX_BANDS - 1):
            band += margins[row] > cuts[label, cut]
        groups[row] = label * MAX_BANDS + band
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
