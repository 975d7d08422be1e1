"""The margin of a target's prediction intervals, from the residuals of rows that a model has learned."""

import numpy as np

from peer.learning.loss import Array
from peer.learning.model import COVERAGE, Floats
from peer.learning.solver import Problem

MIN_MARGIN, MAX_MARGIN = 1e-3, 8.0  # standard deviations of the target
BLIND_MARGIN = 1.645  # that of a model which knows only the mean


def margin(problem: Problem, model: Floats, optimism: float, coverage: float = COVERAGE) -> float:
    """The quantile of the residuals' sizes, widened since a model does better on its own rows.

    `optimism` is the model's degrees of freedom for each row that it has learned.
    """
    sizes = np.abs(problem.scores(model) - problem.targets)[0]
    order = sizes.argsort()
    weights = problem.weights[order].astype(float)
    ranks = weights.cumsum() - weights / 2
    quantile = float(np.interp(coverage * weights.sum(), ranks, sizes[order]))
    return min(max(quantile * (1 + min(optimism, 1.0)), MIN_MARGIN), MAX_MARGIN)


def freedom(curvatures: Array) -> float:
    """A ridge fit's degrees of freedom, from each weight's curvature as a multiple of its prior's."""
    return float((curvatures / (1 + curvatures)).sum())
