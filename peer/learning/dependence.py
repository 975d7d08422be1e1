"""Rows that depend on their neighbours, as do a patient's visits or a sensor's readings.

They are worth fewer independent rows, and a model that knows some of them knows the rest.
"""

import numpy as np

from peer.learning.loss import Array, Loss
from peer.learning.model import Floats, Model, squash
from peer.learning.sampling import lots
from peer.learning.sparse import Matrix, dense_part

ALIKE = 1.3  # the likeness of inputs, below which rows are taken to be independent
SORTED = 0.85  # of a column's moves, net, that go one way
FEWEST_RUNS = 32  # about, however smoothly rows change, so that each half has some


def repeats(model: Model, loss: Loss, features: Matrix, targets: Array) -> float:
    """The `correlation_time` of the model's residuals on these rows, as far as their inputs are alike too.

    A new level or labels in sorted order also make residuals alike, and are no less evidence for that.
    """
    values = _inputs(model, features)
    # Classes that form clusters make neighbours alike in a file that is sorted by class.
    if _likeness(values) < ALIKE or (likeness := _likeness(_unexplained(values, targets.T))) < ALIKE:
        return 1.0
    residuals = loss.gradient(loss.evaluate(model.scores(features).T, targets)[1], targets)
    return min(likeness**2, correlation_time(residuals[residuals.var(axis=1).argmax()]))


def correlation_time(series: Floats) -> float:
    """How many rows are worth one independent row, by Geyer's initial positive sequence."""
    centred, size = series - series.sum() / max(len(series), 1), len(series) // 2 * 2
    if centred[:-1] @ centred[1:] * size**0.5 <= 3 * (centred @ centred):  # lag 1 is within chance
        return 1.0
    covariances = np.fft.irfft(np.square(np.abs(np.fft.rfft(centred, 2 << size.bit_length()))))[:size]
    pairs = covariances[::2] + covariances[1::2]
    return max(1.0, 2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() / covariances[0] - 1)


def second_half(model: Model, features: Matrix, numbers: Array) -> Array:
    """Which of these rows, in their order, are in it. If they are alike, close neighbours stay together."""
    values, second = _inputs(model, features), lots(numbers, salt=1) < 0.5
    if _likeness(values) < ALIKE:
        return second
    starts = _distances(values, 1) >= np.median(_distances(values, len(values) // 2))
    starts[:: 1 << (len(values) // FEWEST_RUNS).bit_length()] = True
    return second[starts][starts.cumsum() - 1]


def _inputs(model: Model, features: Matrix) -> Array:
    """Less the columns that a file is sorted by. Each moves one way where the earlier ones tie."""
    values = squash(dense_part(model.scaled(features)))
    moves, kept, fewest = np.sign(np.diff(values, axis=0)), np.ones(values.shape[1], bool), 0
    while (keys := np.abs(moves.sum(axis=0)) > SORTED * np.count_nonzero(moves, axis=0) + fewest).any():
        moves, kept, fewest = moves[~moves[:, keys].any(axis=1)], kept & ~keys, 4
    return values[:, kept]


def _unexplained(values: Array, terms: Array) -> Array:
    """What a least-squares fit to these (rows, terms) and a constant leaves of them."""
    design = np.column_stack((terms, np.ones(len(terms))))
    moments = design.T @ design + 1e-3 * np.eye(design.shape[1])
    return values - design @ np.linalg.solve(moments, design.T @ values)


def _likeness(values: Array) -> float:
    """From von Neumann's ratio: 1 for rows in a random order, and k if each comes k times running."""
    steps = float(_distances(values, 1).sum())
    return 2 * len(values) * float(values.var(axis=0).sum()) / steps if steps else 1.0


def _distances(values: Array, lag: int) -> Array:
    """Squared, from each row to the one so many before it. The last rows come before the first."""
    gaps = values - np.roll(values, lag, axis=0)
    return np.einsum("ij,ij->i", gaps, gaps)
