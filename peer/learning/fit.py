"""Logistic regression on one batch of rows, with no other site to agree with."""

import numpy as np

from peer.learning.loss import LogLoss
from peer.learning.model import Floats, Labels, Model, squash
from peer.learning.solver import Problem, minimise

PENALTY = 1.0  # on the squared weights of standardised features, against the loss summed over rows
BIAS_PENALTY = 0.01  # keeps the bias of a class with no rows finite


def fit(features: Floats, labels: Labels, classes: int) -> Model:
    """The model that best predicts `labels`, which index `classes` classes, from encoded `features`."""
    rows, width = features.shape
    loss = LogLoss(classes)
    zero = np.zeros((loss.outputs, width + 1))
    if not rows:
        return Model(zero)
    values = squash(features)
    center, spread = values.mean(axis=0), values.std(axis=0)
    # Flags keep their scale: standardising a rare one would all but lift its penalty.
    spread[(spread < 1e-9) | ((values == 0) | (values == 1)).all(axis=0)] = 1.0
    design = np.column_stack(((values - center) / spread, np.ones(rows)))
    problem = Problem(loss, design, loss.targets(labels), np.ones(rows))
    weights = minimise(problem, zero, np.append(np.full(width, PENALTY), BIAS_PENALTY), zero)
    weights[:, :-1] /= spread
    weights[:, -1] -= weights[:, :-1] @ center
    return Model(weights, age=rows)
