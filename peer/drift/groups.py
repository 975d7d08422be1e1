"""Whether predictions are right more or less often in a later run of rows than one rule would make them.

Each group of rows may have its own change in the log-odds of being right. That is far fewer weights
than a whole rule has, so far fewer rows settle it, and each weight is fitted apart from the others.
"""

from typing import NamedTuple

import numpy as np

from peer.drift.dependence import correlation_time
from peer.drift.jit import kernel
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


@kernel(error_model="numpy")
def _fit(
    kinds: Labels, right: Array, later: Labels, chances: Floats, propensities: Floats, groups: Labels
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each group's gain and cost in nats; and each row's residual, centred within its run, and ratio."""
    size, width = kinds.max() + 1, groups.max() + 1
    rows, hits, scores, example = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size, np.intp)
    for row, kind in enumerate(kinds):
        rows[kind] += 1
        hits[kind] += right[row]
        scores[kind] += chances[row]
        example[kind] = row
    for kind in range(size):
        chance = scores[kind] / max(rows[kind], 1.0)
        scores[kind] = np.log((chance + 1e-4) / (1 - chance + 1e-4))

    weights, fitted, curvatures = np.zeros(width), np.empty(size), np.zeros(width)
    for _ in range(MAX_STEPS):
        slopes, curvatures, promised = np.zeros(width), np.zeros(width), 0.0
        for kind, row in enumerate(example):
            group, exposure = groups[row], later[row] - propensities[row]
            fitted[kind] = 1 / (1 + np.exp(-scores[kind] - exposure * weights[group]))
            slopes[group] += exposure * (hits[kind] - rows[kind] * fitted[kind])
            curvatures[group] += exposure * exposure * rows[kind] * fitted[kind] * (1 - fitted[kind])
        for group in range(width):
            slope = slopes[group] - weights[group] / PRIOR_VARIANCE
            step = slope / (curvatures[group] + 1 / PRIOR_VARIANCE)
            weights[group] += min(max(step, -LONGEST_STEP), LONGEST_STEP)
            promised += step * slope
        if promised < TOLERANCE:
            break

    gains, costs, if_wrong, run_sums = np.zeros(width), np.empty(width), np.empty(size), np.zeros((2, 2))
    for kind, row in enumerate(example):
        weight = weights[groups[row]]
        before = scores[kind] - propensities[row] * weight
        old, new = _softplus(before), _softplus(before + weight)
        if_wrong[kind] = old - new
        gains[groups[row]] += hits[kind] * (later[row] - propensities[row]) * weight
        gains[groups[row]] += rows[kind] * (_softplus(scores[kind]) - (new if later[row] else old))
        run_sums[later[row], 0] += (rows[kind] * fitted[kind] - hits[kind]) * weight
        run_sums[later[row], 1] += rows[kind]
    for group in range(width):  # the prior, and Occam's factor by Laplace's approximation
        occam = np.log1p(curvatures[group] * PRIOR_VARIANCE)
        costs[group] = 0.5 * (occam + weights[group] * weights[group] / PRIOR_VARIANCE)

    residuals, ratios = np.empty(len(kinds)), np.empty(len(kinds))
    for row, kind in enumerate(kinds):
        weight, mean = weights[groups[row]], run_sums[later[row], 0] / run_sums[later[row], 1]
        residuals[row] = (fitted[kind] - right[row]) * weight - mean
        ratios[row] = if_wrong[kind] + right[row] * weight
    return gains, costs, residuals, ratios


@kernel()
def _softplus(score: float) -> float:
    return max(score, 0.0) + np.log1p(np.exp(-abs(score)))
