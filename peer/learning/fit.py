"""A linear model of one batch of rows, with no other site to agree with."""

import numpy as np

from peer.learning.intervals import BLIND_MARGIN, margin
from peer.learning.loss import loss_for
from peer.learning.model import Floats, Labels, Model, squash
from peer.learning.solver import Problem, minimise
from peer.learning.sparse import dense_part, dense_places, with_dense

PENALTY = 1.0  # on the squared weights of standardised features, against the loss summed over rows
BIAS_PENALTY = 0.01  # keeps the bias of a class with no rows finite
TYPICAL_UNIT = 0.5  # of a target's model, which is not known before the fit


def fit(features: Floats, labels: Labels, classes: int, row_weights: Floats | None = None) -> Model:
    """The model that best predicts `labels` from encoded `features`. With 0 `classes` they are a target's."""
    rows, width = features.shape
    loss = loss_for(classes)
    zero = np.zeros((loss.outputs, width + 1))
    if not rows:
        return Model(zero, margin=None if classes else BLIND_MARGIN)
    values, places = squash(dense_part(features)), dense_places(features)
    center, spread = values.mean(axis=0), values.std(axis=0)
    # Flags keep their scale: standardising a rare one would all but lift its penalty.
    spread[(spread < 1e-9) | ((values == 0) | (values == 1)).all(axis=0)] = 1.0
    design = with_dense(features, np.column_stack(((values - center) / spread, np.ones(rows, values.dtype))))
    fitted = loss.in_nats(TYPICAL_UNIT)
    problem = Problem(
        fitted,
        design,
        loss.targets(labels),
        np.ones(rows, design.dtype) if row_weights is None else row_weights,
    )
    weights = minimise(problem, zero, np.append(np.full(width, PENALTY), BIAS_PENALTY), zero)
    found = None if classes else margin(problem, weights, weights.size / rows)
    weights[:, places] /= spread
    weights[:, -1] -= weights[:, places] @ center
    return Model(weights, age=rows, margin=found)
