"""Online logistic regression, one row a step: Algorithm 3 of Hegedűs, Ormándi and Jelasity (2012)."""

from collections.abc import Callable
from math import tanh

import numpy as np

from peer.learning.model import Floats

REGULARISATION = 1e-4  # the paper's lambda

# Changes weights in place for a model's `age`-th row, and says whether they got that row wrong before.
Update = Callable[[Floats, int, Floats, int], bool]


def coded_update(weights: Floats, age: int, row: Floats, label: int) -> bool:
    """The rule in the authors' code: step 1/(lambda * age), on the probability's residual."""
    return _descend(weights, row, label, 1.0 / (REGULARISATION * age), hard=False)


def printed_update(weights: Floats, age: int, row: Floats, label: int) -> bool:
    """The rule as printed: step 1/age, on the predicted label's residual."""
    return _descend(weights, row, label, 1.0 / age, hard=True)


def _descend(weights: Floats, row: Floats, label: int, step: float, hard: bool) -> bool:
    if len(weights) == 1:
        # Scalars where they will do: this is most of a simulated cycle, and array calls cost far more.
        slopes, bias = weights[0, :-1], weights.item(-1)
        score = float(slopes.dot(row)) + bias
        push = step * (label - (score > 0 if hard else 0.5 + 0.5 * tanh(0.5 * score)))
        slopes *= 1.0 - step * REGULARISATION
        if push:
            slopes += push * row
            weights[0, -1] = bias + push
        return (score > 0) != label

    slopes, biases = weights[:, :-1], weights[:, -1]
    scores = slopes.dot(row) + biases
    guess = int(scores.argmax())
    odds = np.eye(len(scores))[guess] if hard else np.exp(scores - scores[guess])
    pushes = odds * (-step / sum(odds.tolist()))
    pushes[label] += step
    slopes *= 1.0 - step * REGULARISATION
    slopes += pushes[:, None] * row
    biases += pushes
    return guess != label
