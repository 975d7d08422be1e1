"""Whether the rule changed at a suspected row, judged on a bounded sample of the rows around it."""

from typing import NamedTuple

import numpy as np

from peer.drift.comparison import Predictions, compare
from peer.drift.jit import kernel
from peer.learning.model import Floats, Labels
from peer.learning.sampling import sampling_rates
from peer.scan.bayes import Classes
from peer.scan.sample import lot, rows_at
from peer.scan.window import Window

SAMPLE_ROWS = 2048  # of the shorter side, at most; the longer gives as many, or twice the shorter's
ROWS_PER_CLASS = 24  # raises that, if classes are many
MAX_DILUTION = 8
MIN_ROWS = 4  # on each side
MISPLACED = 10.0  # nats by which another row must fit better for the change to be moved there


class Verdict(NamedTuple):
    row: int  # where the change fits best
    evidence: float  # nats that it is one of the rule
    blame: Floats  # each feature's share, where that is known


def judge(window: Window, row: int, predicted: Predictions | None = None) -> Verdict:
    """With the first pass's `predicted` labels, its own choice of `row` stands unless it is clearly wrong."""
    cells, labels = window.cells, window.matched_labels(row)
    totals = class_totals(labels)
    size = sample_size(totals) * _dilution(totals)
    shorter = labels[:row] if 2 * row < len(labels) else labels[row:]
    kept = balanced(labels, _tally(shorter, len(totals)), size)
    middle = int(kept.searchsorted(row))
    most = max(size, 2 * min(middle, len(kept) - middle))
    kept, split = kept[max(0, middle - most) : middle + most], min(middle, most)
    classes = labels.take(kept)
    if min(split, len(kept) - split) < MIN_ROWS or classes.min() == classes.max():
        return Verdict(row, 0.0, np.zeros(cells.shape[1]))
    if predicted:
        predicted = predicted._replace(labels=predicted.labels[kept], groups=predicted.groups[kept])
    # In another unit, a target fills other quartiles. That must not pass for new shares of the same classes.
    free_shares = not window.target_jumps(kept[:split], kept[split:])
    found = compare(rows_at(cells, kept), classes, split, predicted, free_shares)
    misfit = found.ratios[:-1].cumsum()  # of a change after each row
    if misfit[split - 1] - misfit.min() > (MISPLACED if predicted else 0):
        mass = np.exp(misfit.min() - misfit).cumsum()
        last = int(mass.searchsorted(mass[-1] / 2))
        row = int(kept[last] + kept[last + 1] + 1) // 2
    return Verdict(row, found.evidence, found.blame)


def class_totals(labels: Classes) -> Floats:
    """The rows of each class, up to the highest that occurs."""
    return _tally(labels, int(labels.max(initial=0)) + 1)


def sample_size(totals: Floats) -> int:
    return max(SAMPLE_ROWS, ROWS_PER_CLASS * (len(totals) - 1))


def _dilution(totals: Floats) -> int:
    """How many labels with these class totals say as much as one of two even classes.

    A rule for a rare class shows in the few other rows that look like it, so more of those are needed.
    """
    shares = (totals := totals + 1e-9) / totals.sum()
    return int(min(max(1 / (1e-9 - shares @ np.log2(shares)), 1), MAX_DILUTION))


def balanced(labels: Classes, totals: Floats, size: int) -> Labels:
    """The places of labelled rows, drawn at the rates by class that would keep about `size` of `totals`.

    Rare classes stay whole. Both sides of a change are drawn at the same rates, so one rule stays one rule.
    """
    bars, taken = np.append(0.0, sampling_rates(totals, size)), np.empty(len(labels), np.intp)
    return taken[: _draw_by_class(labels, bars, taken)]


def _tally(labels: Classes, classes: int) -> Floats:
    tallies = np.zeros((1 + classes, 4), np.int64)
    _tally_in_turn(labels, tallies)
    return tallies[1:].sum(axis=1, dtype=float)


@kernel()
def _tally_in_turn(labels: Classes, tallies: Labels) -> None:
    """Four tallies for each class, so that a row need not wait for the last."""
    for row in range(len(labels)):
        tallies[np.uintp(1 + labels[row]), row & 3] += 1


@kernel()
def _draw_by_class(labels: Classes, bars: Floats, taken: Labels) -> int:
    """Gives how many are taken. The first of the `bars` is for rows with no label."""
    size = 0
    for row in range(len(labels)):
        taken[np.uintp(size)] = row
        size += lot(row) < bars[np.uintp(1 + labels[row])]
    return size
