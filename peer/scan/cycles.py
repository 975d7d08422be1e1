"""Whether the rule follows the weekday or the hour, which no few days of a history can tell from a drift.

A fitted model's residuals are averaged over each day, or each hour. A drift is one step in those means,
and a trend is a like step everywhere. A cycle is a step that depends on which weekday or hour comes next.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from peer.drift.expansion import affordable_terms, expand, screen, standardise
from peer.learning.fit import fit
from peer.learning.model import Floats, Labels, outputs_for, squash
from peer.scan.history import TIME
from peer.scan.sample import Drawn
from peer.scan.times import DAY

MAX_CLASSES = 8  # the rarer ones count as one
EVIDENCE = 4.0  # nats
OVERLAP = 1.5  # 1 + 2 r², as neighbouring steps share a mean, and so have a correlation r of -1/2


class Cycle(NamedTuple):
    name: str
    seconds: int  # that each of its slots lasts
    slots: int


CYCLES = (Cycle("weekday", DAY, 7), Cycle("hour", DAY // 24, 24))


def slots_at(times: Floats, cycles: Sequence[Cycle]) -> Labels:
    """A number for each combination of the cycles' slots, and 0 for no time."""
    dated, slots = ~np.isnan(times), np.zeros(len(times), np.intp)
    for _, seconds, size in cycles:
        slots[dated] = slots[dated] * size + times[dated].astype(np.intp) // seconds % size
    return slots + dated


def find_cycles(sample: Drawn) -> tuple[Cycle, ...]:
    """Those that the labels follow, beyond what the columns explain."""
    dated = ~np.isnan(sample.extras[:, TIME])
    cells, labels, times = sample.cells[dated], sample.labels[dated], sample.extras[dated, TIME]
    cycles = [own for own in CYCLES if len(times) and np.ptp(times) > own.seconds * own.slots]
    if not cycles or labels.min() == labels.max():
        return ()
    ranks = np.argsort(-np.bincount(labels), kind="stable").argsort()
    classes = np.minimum(ranks, MAX_CLASSES - 1).take(labels)
    count = int(classes.max()) + 1
    outputs, values = outputs_for(count), standardise(cells[:, screen(cells, classes)])
    members = classes[:, None] == np.arange(count)
    factors = np.column_stack((np.ones(len(values), values.dtype), squash(values)))
    # A linear model comes first, which spares most histories the fit of hinges and products.
    for most in (0, affordable_terms(len(classes), outputs)):
        terms = expand(values, most).terms
        residuals = (members - fit(terms, classes, count).probabilities(terms))[:, -outputs:]
        series = (residuals[:, :, None] * factors[:, None, :]).reshape(len(values), -1)
        if not (cycles := [own for own in cycles if _evidence(series, times, own) > EVIDENCE]):
            break
    return tuple(cycles)


def _evidence(series: Floats, times: Floats, cycle: Cycle) -> float:
    """The nats that the steps in some series depend on the slot, by Chernoff's bound on a chi-square."""
    periods, means, _ = _means(series, times // cycle.seconds)
    steps = np.diff(means, axis=0)
    if len(steps) <= cycle.slots:
        return 0.0
    slots, usual, sizes = _means(steps, periods[1:] % cycle.slots)
    total = np.square(steps).sum(axis=0)
    within, overall = total - sizes @ np.square(usual), total - len(steps) * np.square(steps.mean(axis=0))
    gain = (len(steps) - len(slots)) * np.log((overall + 1e-9) / (within + 1e-9)).max()
    freedom = max(1, len(slots) - 1)
    excess = max(gain / freedom, 1.0)
    return float(freedom * (excess - 1 - np.log(excess)) / (2 * OVERLAP) - np.log(series.shape[1]))


def _means(series: Floats, keys: Floats) -> tuple[Floats, Floats, Labels]:
    """The keys that occur, in order, with the mean of each one's rows and how many they are."""
    order = keys.argsort(kind="stable")
    present, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    return present, np.add.reduceat(series[order], starts) / sizes[:, None], sizes
