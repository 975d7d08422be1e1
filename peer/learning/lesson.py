"""The Gaussian term that stands for one labelled row in a model's evidence.

This is assumed-density filtering for logistic regression (Opper, "A Bayesian approach to online
learning", 1998), with MacKay's approximation of the logistic-normal integral.
"""

from math import pi
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from peer.learning.model import Floats, Labels, to_probabilities

# Probabilities are rounded at random to this many steps. An exact one would give away the row's exact
# score; rounded, most rows that the model already gets right leave no trace in it.
STEPS = 4
# A row whose label has less than about this probability may be mislabelled, and counts for less,
DOUBT = 0.05
# but never for less than this share, or a model that is sure and wrong would stay so.
LEAST_TRUST = 0.3
# Blur adds precision that the rows do not have, which would shorten every step.
STRIDE = 1.4


class Lesson(NamedTuple):
    """Each is (rows, outputs)."""

    precision: Floats
    pull: Floats  # on the score; zero, like the precision, for a row that teaches nothing
    residual: Floats  # the label less its rounded probability
    tally: tuple[float, float]  # by those probabilities: the errors to expect, and the errors made
    blank: bool  # whether all of it is zero


def _tally(residual: Floats, rounded: Floats) -> tuple[float, float]:
    if residual.shape[1] == 1:  # in plain Python, which is quicker for the usual row or two
        misses = [abs(miss) for miss in residual.ravel().tolist() if miss]
        made = sum([(miss > 0.5) + (miss >= 0.5) for miss in misses]) / 2
        return sum([min(miss, 1 - miss) for miss in misses]), made
    surest = rounded.max(axis=1)
    own = 1 - residual.max(axis=1)
    return float((1 - surest).sum()), float(
        (own < surest).sum() + 0.5 * ((own == surest) & (own <= 0.5)).sum()
    )


def lesson(scores: Floats, variances: Floats, labels: Labels, rng: Generator) -> Lesson:
    """`scores` are those of the exact rows: the only use that is made of them."""
    count, outputs = scores.shape
    dither = rng.random((count, outputs + 1))
    if outputs == 1:
        temper = (1 + pi / 8 * variances) ** -0.5
        probabilities = 0.5 + 0.5 * np.tanh(0.5 * temper * scores)
        truth = labels[:, None]
        belief = np.abs(probabilities + (truth - 1))
    else:
        temper = (1 + pi / (4 * outputs) * variances.sum(axis=1, keepdims=True)) ** -0.5
        probabilities = to_probabilities(temper * scores)
        truth = labels[:, None] == np.arange(outputs)
        belief = probabilities[truth][:, None]
    rounded = np.floor(STEPS * probabilities + dither[:, 1:]) / STEPS
    residual = truth - rounded
    if not np.count_nonzero(residual):
        return Lesson(residual, residual, residual, (0.0, 0.0), True)

    trust = LEAST_TRUST + (1 - LEAST_TRUST) * (1 + DOUBT) * belief / (belief + DOUBT)
    slope = temper * np.floor(2 * trust + dither[:, :1]) / 2
    curvature = slope * temper * rounded * (1 - rounded)
    boost = 1 / np.maximum(1 - curvature * variances, 0.3)
    return Lesson(
        curvature * boost, STRIDE * slope * boost * residual, residual, _tally(residual, rounded), False
    )
