"""Whether the rule changed at a suspected row, judged on a bounded sample of the rows around it."""

from typing import NamedTuple

import numpy as np

from peer.drift.comparison import Predictions, compare
from peer.drift.jit import kernel
from peer.learning.model import Floats, Labels
from peer.learning.sampling import sampling_rates
from peer.scan.bayes import Cells, Classes
from peer.scan.sample import lot, rows_at

SAMPLE_ROWS = 2048  # of the shorter side, at most; the longer gives as many, or twice the shorter's
ROWS_PER_CLASS = 24  # raises that, if classes are many
MAX_DILUTION = 8
MIN_ROWS = 4  # on each side
MISPLACED = 10.0  # nats by which another row must fit better for the change to be moved there


class Verdict(NamedTuple):
    row: int  # where the change fits best
    evidence: float  # nats that it is one of the rule
    blame: Floats  # each feature's share, where that is known


def judge(cells: Cells, labels: Classes, row: int, predicted: Predictions | None = None) -> Verdict:
    """With the first pass's `predicted` labels, its own choice of `row` stands unless it is clearly wrong."""
    size = sample_size(labels) * _dilution(labels)
    kept = balanced(labels, labels[:row] if 2 * row < len(labels) else labels[row:], size)
    middle = int(kept.searchsorted(row))
    most = max(size, 2 * min(middle, len(kept) - middle))
    kept, split = kept[max(0, middle - most) : middle + most], min(middle, most)
    if min(split, len(kept) - split) < MIN_ROWS or labels[kept].min() == labels[kept].max():
        return Verdict(row, 0.0, np.zeros(cells.shape[1]))
    if predicted:
        predicted = predicted._replace(labels=predicted.labels[kept], groups=predicted.groups[kept])
    found = compare(rows_at(cells, kept), labels[kept], split, predicted)
    misfit = found.ratios[:-1].cumsum()  # of a change after each row
    if misfit[split - 1] - misfit.min() > (MISPLACED if predicted else 0):
        mass = np.exp(misfit.min() - misfit).cumsum()
        last = int(mass.searchsorted(mass[-1] / 2))
        row = int(kept[last] + kept[last + 1] + 1) // 2
    return Verdict(row, found.evidence, found.blame)


def sample_size(labels: Classes) -> int:
    return max(SAMPLE_ROWS, ROWS_PER_CLASS * int(labels.max(initial=0)))


def _dilution(labels: Classes) -> int:
    """How many of these labels say as much as one of two even classes.

    A rule for a rare class shows in the few other rows that look like it, so more of those are needed.
    """
    shares = (totals := _class_totals(labels, int(labels.max(initial=0)) + 1) + 1e-9) / totals.sum()
    return int(np.clip(1 / (1e-9 - shares @ np.log2(shares)), 1, MAX_DILUTION))


def balanced(labels: Classes, basis: Classes, size: int) -> Labels:
    """The places of labelled rows, drawn at the rates by class that would keep about `size` of `basis`.

    Rare classes stay whole. Both sides of a change are drawn at the same rates, so one rule stays one rule.
    """
    totals = _class_totals(basis, int(labels.max(initial=0)) + 1)
    return _drawn_by_class(labels, np.append(sampling_rates(totals, size), 0.0))


def _class_totals(labels: Classes, classes: int) -> Floats:
    tallies = np.zeros((4, classes + 1), np.int64)
    _tally(labels, tallies)
    return tallies.sum(axis=0, dtype=float)[:-1]


@kernel()
def _tally(labels: Classes, tallies: Labels) -> None:
    """Four tallies in turn, so that a row need not wait for the last. A label of -1 goes to a spare place."""
    for row in range(len(labels)):
        tallies[row & 3, labels[row]] += 1


@kernel()
def _drawn_by_class(labels: Classes, rates: Floats) -> Labels:
    taken, size = np.empty(len(labels), np.intp), 0
    for row in range(len(labels)):
        taken[size] = row
        size += lot(row) < rates[labels[row]]
    return taken[:size]
