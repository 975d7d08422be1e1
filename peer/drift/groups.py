"""Whether predictions are right more or less often in a later run of rows than one rule would make them.

Each group of rows may have its own change in the log-odds of being right. That is far fewer weights
than a whole rule has, so far fewer rows settle it, and each weight is fitted apart from the others.
"""

from typing import NamedTuple

import numpy as np

from peer.learning.dependence import correlation_time
from peer.learning.loss import Array
from peer.learning.model import Floats, Labels
from peer.learning.solver import TOLERANCE

PRIOR_VARIANCE = 4.0  # of the change in a row's log-odds
CHANGED_SHARE = 0.3  # the prior chance that a change touches a given group of rows
MAX_STEPS, LONGEST_STEP = 30, 2.0  # of Newton's method, in log-odds


class Outcomes(NamedTuple):
    """One of each for every row. Rows of one kind share a group, a run and a propensity."""

    kinds: Labels
    right: Array
    later: Labels
    chances: Floats  # of being right, under one rule
    propensities: Floats  # the chance that a row with such inputs is a later one


def compare_groups(rows: Outcomes, groups: Labels) -> tuple[float, Floats]:
    """The nats for a change in some of the `groups`, and each row's log-likelihood ratio for it."""
    gains, costs, residuals, ratios = _fit(*rows, groups)
    changed = np.log(CHANGED_SHARE) + gains / correlation_time(residuals) - costs
    return float(np.logaddexp(changed, np.log(1 - CHANGED_SHARE)).sum()), ratios


def _fit(
    kinds: Labels, right: Array, later: Labels, chances: Floats, propensities: Floats, groups: Labels
) -> tuple[Array, Floats, Floats, Floats]:
    """Each group's gain and cost in nats; and each row's residual, centred within its run, and ratio."""
    rows, hits = np.bincount(kinds), np.bincount(kinds, right)
    chance, example = np.bincount(kinds, chances) / np.maximum(rows, 1), np.zeros_like(rows)
    example[kinds] = np.arange(len(kinds))
    # From here on, there is one of each for every kind.
    scores, group, run = np.log((chance + 1e-4) / (1 - chance + 1e-4)), groups[example], later[example]
    exposure, weights = run - propensities[example], np.zeros(group.max() + 1)
    for _ in range(MAX_STEPS):
        fitted = 1 / (1 + np.exp(-scores - exposure * weights[group]))
        expected = rows * fitted
        slopes = np.bincount(group, exposure * (hits - expected)) - weights / PRIOR_VARIANCE
        curvatures = np.bincount(group, exposure * exposure * expected * (1 - fitted))
        steps = slopes / (curvatures + 1 / PRIOR_VARIANCE)
        weights += np.minimum(np.maximum(steps, -LONGEST_STEP), LONGEST_STEP)
        if steps @ slopes < TOLERANCE:
            break

    weight = weights[group]
    before = scores - propensities[example] * weight
    shared, old, new = np.log1p(np.exp([scores, before, before + weight]))
    gains = np.bincount(group, hits * exposure * weight + rows * (shared - np.where(run, new, old)))
    # The prior, and Occam's factor by Laplace's approximation.
    costs = 0.5 * (np.log1p(curvatures * PRIOR_VARIANCE) + weights * weights / PRIOR_VARIANCE)
    means = np.bincount(run, (expected - hits) * weight) / np.bincount(run, rows)
    if_right = right * weight[kinds]
    return gains, costs, (fitted * weight - means[run])[kinds] - if_right, (old - new)[kinds] + if_right
