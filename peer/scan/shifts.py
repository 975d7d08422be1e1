"""Lasting steps in the classes' shares and in the inputs, found in the timeline once all rows are read."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from peer.drift import mosum
from peer.learning.model import Floats, Labels
from peer.scan.sample import Sample
from peer.scan.timeline import FIRST, FOURTH, MISSING, ROWS, SECOND, Sums

MIN_ROWS = 128  # that a shift lasts
CHANCE = 0.01  # of a false shift among independent rows
SHARES_STEP, INPUTS_STEP = 0.1, 0.3  # the least that count, in standard deviations over the whole history
BLOCKS = 64  # swings that last under this fraction of the history are a series' usual noise
OUTLIERS = 0.08  # the share of its swings that may be real steps, and so are not noise
MINOR = 0.1  # a step that explains less than this share of what a series' greatest does is not told
UNEXPLAINED = 0.25  # of an input's step must be more than the new class shares bring with them


class Step(NamedTuple):
    position: int
    moved: list[tuple[int, bool]]  # features, the clearest first, and whether it was their gaps that moved
    of_shares: bool  # whether it was found in the classes' shares


def find_steps(bins: Sums, shift: int, sample: Sample, drifts: list[int]) -> list[Step]:
    """A bin has 2**`shift` rows. Shares that change at one of the `drifts` are part of that drift."""
    spans = mosum.windows(len(bins.flat), max(1, MIN_ROWS >> shift))
    rows, missing = np.broadcast_arrays(bins.count(ROWS)[:, None], bins.moment(MISSING))
    members = bins.classes.copy()
    labelled = members.sum(axis=1, keepdims=True).repeat(members.shape[1], axis=1)
    shares = mosum.Series(labelled, members, members)
    # Each feature's values, then its squares unless it is a flag, then its gaps if it has any.
    first, second, present = bins.moment(FIRST), bins.moment(SECOND), bins.present
    spread, gappy = (first != second).any(axis=0), missing.any(axis=0)
    sources = np.flatnonzero(np.concatenate((np.ones(bins.width, bool), spread, gappy)))
    inputs = mosum.Series(
        np.hstack((present, present[:, spread], rows[:, gappy])),
        np.hstack((first, second[:, spread], missing[:, gappy])),
        np.hstack((second, bins.moment(FOURTH)[:, spread], missing[:, gappy])),
    )
    at_drifts = [round(row / 2**shift) for row in drifts]
    share_steps, share_sizes = _scores(shares, spans, SHARES_STEP, at_drifts)
    steps, scores = _scores(inputs, spans, INPUTS_STEP, [])

    def moved(window: int) -> list[tuple[int, bool]]:
        means = _class_means(sample, spans[window] << shift, labelled.shape[1])
        explained = share_steps[window] @ means[:, sources]
        own = (scores[window] > 0) & (np.abs(steps[window] - explained) > UNEXPLAINED * np.abs(steps[window]))
        ranked = sources[own][np.argsort(-scores[window, own], kind="stable")].tolist()
        return list(dict.fromkeys((series % bins.width, series >= 2 * bins.width) for series in ranked))

    by_shares = list(mosum.strongest(shares, spans, share_sizes, at_drifts))
    found = [Step(step << shift, moved(window), True) for window, step in by_shares]
    for window, step in mosum.strongest(inputs, spans, scores, [step for _, step in by_shares]):
        if features := moved(window):
            found.append(Step(step << shift, features, False))
    return sorted(found)


def _scores(series: mosum.Series, spans: Labels, least: float, taken: list[int]) -> tuple[Floats, Floats]:
    """Each window's step in each series, and its squared standard errors if it counts, or else 0.

    None counts if the steps in `taken` account for all that is beyond chance.
    """
    steps, variances = mosum.contrasts(series, spans)
    bar, scores = mosum.critical_value(steps.size, CHANCE), np.zeros_like(steps)
    windows, which = np.divmod(np.flatnonzero(np.square(steps) > bar * variances), steps.shape[1])
    if not len(windows) or mosum.holding(spans[windows], taken).all():
        return steps, scores
    active = np.flatnonzero(np.bincount(which))
    count, total, squares = (part[:, active].sum(axis=0) for part in series)
    sizes, halves = np.square(steps[:, active]), spans[:, 1] - spans[:, 0]
    noise = np.empty_like(sizes)
    ends = [*(np.flatnonzero(halves[1:] != halves[:-1]) + 1).tolist(), len(halves)]
    for start, stop in pairwise([0, *ends]):  # the windows of each scale
        half = int(halves[start])
        if not start or half * BLOCKS <= len(series.sums):
            swings = np.sort(sizes[start:stop], axis=0)
            usual = half * swings[: max(1, int((1 - OUTLIERS) * len(swings)))].mean(axis=0)
        noise[start:stop] = usual / half
    surprise = sizes / np.maximum(variances[:, active], noise)
    large = sizes > least**2 * (squares / count - np.square(total / count))
    explained = sizes * halves[:, None] * large * (surprise > bar)
    scores[:, active] = np.where(explained > MINOR * explained.max(axis=0), surprise, 0.0)
    return steps, scores


def _class_means(sample: Sample, span: Labels, classes: int) -> Floats:
    """Of each input series, averaged over the window's two halves where both have the class."""
    means, halves = 0.0, np.zeros((classes, 1))
    for cells, labels in (sample.between(*span[:2]), sample.between(*span[1:])):
        members = (labels == np.arange(classes)[:, None]).astype(cells.dtype)
        missing = np.isnan(cells)
        values, rows = np.where(missing, 0, cells), members.sum(axis=1, keepdims=True)
        present = np.maximum(members @ ~missing, 1)
        parts = (
            members @ values / present,
            members @ values**2 / present,
            members @ missing / np.maximum(rows, 1),
        )
        means, halves = means + np.hstack(parts), halves + (rows > 0)
    return means / np.maximum(halves, 1)
