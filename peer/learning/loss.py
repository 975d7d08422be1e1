"""Convex losses on a model's scores. Scores are (outputs, rows), which sums over classes like best.

A loss also sorts labels into a few strata, by which rows are sampled, counted and tested for conflict.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import outputs_for, to_probabilities

Array = NDArray[Any]  # of single or double precision

# In standard deviations of a target:
THRESHOLD = 3.0  # a larger residual pulls no harder. Few are so large, so the fit is nearly the mean.
FARTHEST = 100.0  # values count as no farther from the centre, or single precision would lose the others
EDGES = np.array([-1.15, -0.67, -0.32, 0.0, 0.32, 0.67, 1.15])  # between strata: a bell curve's eighths


@dataclass(frozen=True, slots=True)
class LogLoss:
    """Logistic regression. With two classes there is one output, and the first class scores 0."""

    classes: int

    @property
    def outputs(self) -> int:
        return outputs_for(self.classes)

    @property
    def strata(self) -> int:
        return self.classes

    def stratify(self, labels: Array) -> Array:
        return labels

    def probabilities(self, scores: Array, unit: float, shares: Array) -> Array:
        """(rows, strata), from (rows, outputs) scores in which `unit` counts as one of log-odds."""
        return to_probabilities(scores / unit)

    def in_nats(self, unit: float) -> "LogLoss":
        return self

    def targets(self, labels: Array) -> Array:
        return labels == np.arange(self.classes - self.outputs, self.classes)[:, None]

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """Each row's loss, and the predictions."""
        if self.classes == 2:
            normaliser = np.maximum(scores[0], 0) + np.log1p(np.exp(-np.abs(scores[0])))
            return normaliser - scores[0] * targets[0], 0.5 + 0.5 * np.tanh(0.5 * scores)
        scores = np.maximum(scores - scores.max(axis=0), -60)  # subnormal numbers are very slow
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        return np.log(total) - (scores * targets).sum(axis=0), odds / total

    def gradient(self, predictions: Array, targets: Array) -> Array:
        return predictions - targets

    def curvature(self, predictions: Array) -> Array:
        return predictions * (1 - predictions)


@dataclass(frozen=True, slots=True)
class HuberLoss:
    """Least squares on a standardised target, but for residuals beyond `THRESHOLD`.

    By default a row's gradient is at most 1, as a class's is, so the same noise hides it.
    """

    variance: float = THRESHOLD

    classes = 0
    outputs = 1
    strata = len(EDGES) + 1

    def stratify(self, labels: Array) -> Array:
        return EDGES.searchsorted(labels)

    def probabilities(self, scores: Array, unit: float, shares: Array) -> Array:
        """(rows, strata), if residuals have a logistic distribution of scale `unit`.

        The strata's `shares` correct for a target that is no bell curve, such as one that is mostly zero.
        """
        below = 0.5 + 0.5 * np.tanh((EDGES - scores) / (2 * unit))
        odds = np.diff(below, axis=1, prepend=0.0, append=1.0) * shares
        return odds / odds.sum(axis=1, keepdims=True)

    def in_nats(self, unit: float) -> "HuberLoss":
        """The negative log-likelihood, for a model with this `unit`."""
        return HuberLoss(3 * unit**2)  # about the variance of a logistic distribution

    def targets(self, labels: Array) -> Array:
        return labels.clip(-FARTHEST, FARTHEST).astype(np.float32)[None]

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """Each row's loss, and the predictions."""
        sizes = np.abs(scores[0] - targets[0])
        near = np.minimum(sizes, THRESHOLD)
        return near * (sizes - near / 2) / self.variance, scores

    def gradient(self, predictions: Array, targets: Array) -> Array:
        return (predictions - targets).clip(-THRESHOLD, THRESHOLD) / self.variance

    def curvature(self, predictions: Array) -> Array:
        return np.full_like(predictions, 1 / self.variance)


Loss = LogLoss | HuberLoss


def loss_for(classes: int) -> Loss:
    """A target has no classes."""
    return LogLoss(classes) if classes else HuberLoss()
