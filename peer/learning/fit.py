"""Logistic regression on a batch of rows, by L-BFGS (Nocedal and Wright, Algorithm 7.4)."""

from collections import deque
from collections.abc import Callable

import numpy as np

from peer.learning.model import Floats, Labels, Model, outputs_for, squash

PENALTY = 1.0  # on the squared weights of standardised features, against the loss summed over rows
BIAS_PENALTY = 0.01  # keeps the bias of a class with no rows finite
TOLERANCE = 1e-4  # the largest gradient, per row, that counts as zero
MAX_STEPS = 200
MEMORY = 10  # steps that the estimate of the curvature remembers


def fit(features: Floats, labels: Labels, classes: int) -> Model:
    """The model that best predicts `labels`, which index `classes` classes, from encoded `features`."""
    rows, width = features.shape
    shape = (outputs_for(classes), width + 1)
    if not rows:
        return Model(np.zeros(shape))
    values = squash(features)
    center, spread = values.mean(axis=0), values.std(axis=0)
    # Flags keep their scale: standardising a rare one would all but lift its penalty.
    spread[(spread < 1e-9) | ((values == 0) | (values == 1)).all(axis=0)] = 1.0
    inputs = np.vstack((((values - center) / spread).T, np.ones(rows)))
    targets = (labels == np.arange(classes)[-shape[0] :, None]).astype(float)
    penalty = np.append(np.full(width, PENALTY), BIAS_PENALTY)

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(shape)
        loss, residuals = _log_loss(weights @ inputs, targets)
        pull = penalty * weights
        return (loss + 0.5 * np.vdot(pull, weights)) / rows, (residuals @ inputs.T + pull).ravel() / rows

    weights = _minimise(objective, np.zeros(shape).ravel()).reshape(shape)
    weights[:, :-1] /= spread
    weights[:, -1] -= weights[:, :-1] @ center
    return Model(weights, age=rows)


def _log_loss(scores: Floats, targets: Floats) -> tuple[float, Floats]:
    """The summed loss of (outputs, rows) scores, and its gradient in them."""
    # With one output, the first class scores 0.
    binary = len(scores) == 1
    top = np.maximum(scores[0], 0.0) if binary else scores.max(axis=0)
    odds = np.exp(scores - top)
    total = odds[0] + np.exp(-top) if binary else odds.sum(axis=0)
    return float((top + np.log(total)).sum() - np.vdot(scores, targets)), odds / total - targets


def _minimise(objective: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    value, gradient = objective(point)
    for _ in range(MAX_STEPS):
        if np.abs(gradient).max() < TOLERANCE:
            break
        step = -_divide_by_curvature(gradient, history)
        new_value, new_gradient = objective(point + step)
        while new_value > value + 1e-4 * (gradient @ step):
            step /= 2
            new_value, new_gradient = objective(point + step)
        change = new_gradient - gradient
        if step @ change <= 0:  # the objective is convex, so only rounding is left
            break
        history.append((step, change))
        point, value, gradient = point + step, new_value, new_gradient
    return point


def _divide_by_curvature(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    result = gradient.copy()
    shares = []
    for step, change in reversed(history):
        shares.append(step @ result / (step @ change))
        result -= shares[-1] * change
    if history:
        step, change = history[-1]
        result *= step @ change / (change @ change)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += (share - change @ result / (step @ change)) * step
    return result
