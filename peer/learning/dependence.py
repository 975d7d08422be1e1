"""Rows that depend on their neighbours, as do a patient's visits or a sensor's readings.

They are worth fewer independent rows, and a model that knows some of them knows the rest.
"""

import numpy as np

from peer.learning.loss import Array, Loss
from peer.learning.model import Floats, Model, squash
from peer.learning.sampling import lots
from peer.learning.sparse import Matrix, dense_part

ALIKE = 1.3  # the likeness of inputs, below which rows are taken to be independent
LONGEST_RUN = 256  # rows that stay in one half, however smoothly they change


def repeats(model: Model, loss: Loss, features: Matrix, targets: Array) -> float:
    """The `correlation_time` of the model's residuals on these rows, as far as their inputs are alike too.

    A new level or labels in sorted order also make residuals alike, and are no less evidence for that.
    """
    values = _inputs(model, features)
    if not (steps := float(_distances(values, 1).sum())):
        return 1.0
    # From von Neumann's ratio: 1 for rows in a random order, and k if each comes k times running.
    if (likeness := 2 * len(values) * float(values.var(axis=0).sum()) / steps) < ALIKE:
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
    """Which of these rows, in their order, are in it. Neighbours that are closer than usual stay together."""
    values = _inputs(model, features)
    starts = _distances(values, 1) >= np.median(_distances(values, len(values) // 2))
    starts[::LONGEST_RUN] = True
    return (lots(numbers[starts], salt=1) < 0.5)[starts.cumsum() - 1]


def _inputs(model: Model, features: Matrix) -> Array:
    return squash(dense_part(model.scaled(features)))


def _distances(values: Array, lag: int) -> Array:
    """Squared, from each row to the one so many before it. The last rows come before the first."""
    gaps = values - np.roll(values, lag, axis=0)
    return np.einsum("ij,ij->i", gaps, gaps)
