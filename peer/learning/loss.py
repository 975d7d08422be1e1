"""Convex losses on a model's scores. Scores are (outputs, rows), which sums over classes like best."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import outputs_for

Array = NDArray[Any]  # of single or double precision


@dataclass(frozen=True, slots=True)
class LogLoss:
    """Logistic regression. With two classes there is one output, and the first class scores 0."""

    classes: int

    @property
    def outputs(self) -> int:
        return outputs_for(self.classes)

    def targets(self, labels: Array) -> Array:
        return labels == np.arange(self.classes - self.outputs, self.classes)[:, None]

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """Each row's loss, and the predictions. A prediction less its target is the loss's gradient."""
        if self.classes == 2:
            normaliser = np.maximum(scores[0], 0) + np.log1p(np.exp(-np.abs(scores[0])))
            return normaliser - scores[0] * targets[0], 0.5 + 0.5 * np.tanh(0.5 * scores)
        scores = np.maximum(scores - scores.max(axis=0), -60)  # subnormal numbers are very slow
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        return np.log(total) - (scores * targets).sum(axis=0), odds / total

    def curvature(self, predictions: Array) -> Array:
        return predictions * (1 - predictions)
