"""Online logistic regression, one row a step: Algorithm 3 of Hegedűs, Ormándi and Jelasity (2012)."""

from math import tanh

import numpy as np
from numpy.typing import NDArray

REGULARISATION = 1e-4  # the paper's lambda

Singles = NDArray[np.float32]  # the precision of the wire, which spares each hop two conversions
Example = tuple[Singles, int]  # a squashed row that ends in a 1, for the bias, and its label


def mean_update(weights: Singles, age: int, examples: list[Example], printed: bool) -> tuple[Singles, float]:
    """One step along the examples' mean gradient, and the share of them that were got wrong before."""
    if len(examples) == 1:
        return update(weights, age, examples[0], printed)
    steps, wrong = zip(*(update(weights, age, example, printed) for example in examples), strict=True)
    return np.mean(steps, axis=0), sum(wrong) / len(wrong)


def update(weights: Singles, age: int, example: Example, printed: bool) -> tuple[Singles, bool]:
    """The weights after a model's `age`-th row, and whether they got it wrong before.

    The authors' code steps by 1/(lambda * age) times the probability's residual. The `printed` rule
    steps by 1/age times the predicted label's.
    """
    row, label = example
    step = 1.0 / age if printed else 1.0 / (REGULARISATION * age)
    updated = weights * (1.0 - step * REGULARISATION)
    if len(weights) == 1:
        # Scalars where they will do: this is much of a simulated cycle, and array calls cost far more.
        score = weights.dot(row).item()
        updated[0, -1] = weights.item(-1)  # the bias is not regularised
        if residual := label - (score > 0 if printed else 0.5 + 0.5 * tanh(0.5 * score)):
            updated += step * residual * row
        return updated, (score > 0) != label

    scores = weights.dot(row)
    guess = int(scores.argmax())
    odds = np.eye(len(scores), dtype=np.float32)[guess] if printed else np.exp(scores - scores[guess])
    pushes = odds * (-step / sum(odds.tolist()))
    pushes[label] += step
    updated[:, -1] = weights[:, -1]
    updated += pushes[:, None] * row
    return updated, guess != label
