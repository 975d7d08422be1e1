"""Whether a change in a numeric target is more than its noise, where that noise wanders.

Quartiles hide how far neighbouring rows' noise is alike, so the target's own values are used. They are
regressed on the inputs, with noise that is an autoregression plus white noise. A wander is then expected,
while a jump or a new slope stands out.
"""

from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from peer.drift.expansion import affordable_terms, expand, screen, standardise
from peer.drift.jit import kernel
from peer.learning.dependence import correlation_time
from peer.learning.model import Floats, Labels
from peer.scan.confirm import MIN_ROWS, SAMPLE_ROWS, Verdict
from peer.scan.sample import rows_at
from peer.scan.window import Window

MAX_TERMS = 48
BLOCK_ROWS = 4  # whitening spreads a wild cell over its neighbours
RIDGE = 1e-6  # for terms that repeat each other


class _Noise(NamedTuple):
    memory: float  # the autoregression's coefficient
    white: float  # the white noise's variance, as a multiple of the autoregression's

    def whiten(self, table: Floats) -> tuple[Floats, float]:
        """The columns with this noise made independent, and the log-determinant of its covariance."""
        table, whitened = np.ascontiguousarray(table), np.empty(table.shape)
        return whitened, _filter(table, self.memory, self.white, np.zeros(table.shape[1]), whitened)


_NOISES = [
    _Noise(float(np.exp(-1 / rows)), white)
    for rows, white in product((1, 4, 16, 64, 256, 1024), (0.0, 0.01, 0.1, 1.0, 10.0))
]


def beyond_noise(window: Window, verdict: Verdict, needed: float) -> Verdict:
    """The verdict, with as much of its evidence as the target's noise leaves. `needed` is the caller's bar.

    Evidence stands as far as the regression bears it out, or else is divided by the noise's correlation time.
    """
    if window.targets is None or verdict.evidence <= needed:
        return verdict
    rows = np.flatnonzero(window.labels >= 0)
    middle = int(rows.searchsorted(verdict.row))
    rows, split = rows[max(0, middle - SAMPLE_ROWS) : middle + SAMPLE_ROWS], min(middle, SAMPLE_ROWS)
    if min(split, len(rows) - split) < MIN_ROWS:
        return verdict
    terms = _terms(window, rows)
    tables = [np.column_stack((terms, own)) for own in _scales(window.targets[rows])]
    residuals = (np.append(_residuals(own[:split]), _residuals(own[split:])) for own in tables)
    time = max(map(correlation_time, residuals))
    if verdict.evidence > needed * time:
        return verdict._replace(evidence=verdict.evidence / time)
    table, noise = max(product(tables, _NOISES), key=lambda pair: _likelihood(*pair))
    nats, at = max(_new_slopes(table, noise, split), _jump(table, noise))
    return Verdict(int(rows[at]), max(verdict.evidence / time, min(verdict.evidence, nats)), verdict.blame)


def _terms(window: Window, rows: Labels) -> Floats:
    """1, and the terms of the inputs."""
    features = rows_at(window.cells, rows)
    values = standardise(features[:, screen(features, window.labels[rows])])
    terms = expand(values, min(MAX_TERMS, affordable_terms(len(rows), 2))).terms
    return np.column_stack((np.ones(len(rows)), terms))


def _scales(targets: Floats) -> list[Floats]:
    """Standardised: as they are, and as normal scores, which suit outliers and noise that multiplies."""
    _, places, counts = np.unique(targets, return_inverse=True, return_counts=True)
    shares = (counts.cumsum() - counts / 2) / len(targets)
    scores = np.array(list(map(NormalDist().inv_cdf, shares.tolist())))[places]
    return [(own - own.mean()) / (own.std() or 1) for own in (targets / (np.abs(targets).max() or 1), scores)]


def _products(terms: Floats) -> Floats:
    return terms.T @ terms + RIDGE * np.eye(terms.shape[1])


def _weights(table: Floats, fitted: int = 1) -> Floats:
    """Of the other columns for each of the last `fitted`, by least squares."""
    terms = table[:, :-fitted]
    return np.asarray(np.linalg.solve(_products(terms), terms.T @ table[:, -fitted:]), float)


def _residuals(table: Floats, fitted: int = 1) -> Floats:
    return table[:, -fitted:] - table[:, :-fitted] @ _weights(table, fitted)


def _best_row(merits: Floats) -> int:
    """For a change, which needs some rows on each side."""
    return MIN_ROWS + int(merits[MIN_ROWS : len(merits) + 1 - MIN_ROWS].argmax())


def _likelihood(table: Floats, noise: _Noise) -> float:
    """In nats, of the last column under one rule."""
    whitened, determinant = noise.whiten(table)
    return -float(len(table) * np.log(np.square(_residuals(whitened)).sum() + RIDGE) + determinant) / 2


def _new_slopes(table: Floats, noise: _Noise, split: int) -> tuple[float, int]:
    """Nats for new weights from `split` on, and the row from which they fit best.

    Each term counts if it earns Schwarz's penalty. Its score test takes its standard error from blocks of
    rows, so that a few wild rows prove nothing.
    """
    rows, width = table[:, :-1].shape
    later = table[:, :-1] * (np.arange(rows)[:, None] >= split)
    both = noise.whiten(np.hstack((table[:, :-1], later, table[:, -1:])))[0]
    left = _residuals(both, width + 1)
    scores = np.add.reduceat(left[:, :-1] * left[:, -1:], np.arange(0, rows, BLOCK_ROWS))
    # A Cholesky factor leaves each term only what the earlier ones have not said.
    squares = np.square(np.linalg.solve(np.linalg.cholesky(_products(scores)), scores.sum(axis=0)))
    shared, correction = (both[:, :width] @ _weights(both)[:, 0].reshape(2, width).T).T
    old = both[:, -1] - shared
    misfit = (np.square(old) - np.square(old - correction)).cumsum()  # of a change after each row
    return float(np.maximum(squares - np.log(rows), 0).sum() / 2), _best_row(-np.r_[0, misfit[:-1]])


def _jump(table: Floats, noise: _Noise) -> tuple[float, int]:
    """Nats for a new level, and its row. It stands out only at that very row, so each is tried.

    The noise's own jumps are taken to follow Student's law, with tails as heavy as the other rows show.
    """
    rows = len(table)
    shape = noise.whiten(np.repeat([[0.0], [1.0]], rows, axis=0))[0][rows:, 0]  # of a step, once whitened
    whitened, lengths = noise.whiten(table)[0], np.sqrt(np.square(shape).cumsum()[::-1])

    def steps(own: Floats) -> Floats:
        return np.correlate(_residuals(own)[:, 0], shape, "full")[rows - 1 :] / lengths

    sizes = np.abs(steps(whitened))
    at = _best_row(sizes)
    others = np.square(steps(np.column_stack((np.r_[np.zeros(at), shape[: rows - at]], whitened)))) + RIDGE
    excess = np.square(others).mean() / others.mean() ** 2 - 3
    freedom = 4 + 6 / (max(excess, 0) + np.sqrt(24 / rows))  # for that kurtosis plus its standard error
    nats = (freedom + 1) / 2 * np.log1p(sizes[at] ** 2 / others.mean() / (freedom - 2))
    return float(nats - 1.5 * np.log(rows)), at  # less the choice of a row, and Schwarz's penalty


@kernel()
def _filter(table: Floats, memory: float, white: float, expected: Floats, whitened: Floats) -> float:
    """Kalman's: each cell less what its column's earlier cells predict, in standard errors."""
    doubt, determinant = 1.0, 0.0
    for row in range(len(table)):
        variance = doubt + white
        gain, factor = doubt / variance, 1 / np.sqrt(variance)
        for column in range(len(expected)):
            surprise = table[row, column] - expected[column]
            whitened[row, column] = surprise * factor
            expected[column] = memory * (expected[column] + gain * surprise)
        doubt, determinant = 1 + memory * memory * (gain * white - 1), determinant + np.log(variance)
    return determinant
