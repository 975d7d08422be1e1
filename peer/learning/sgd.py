"""Online logistic regression, one row a step: Algorithm 3 of Hegedűs, Ormándi and Jelasity (2012).

Weights stay packed as they travel, since each hop would otherwise convert them twice.
"""

from math import hypot, tanh
from operator import mul
from struct import Struct

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import Floats, outputs_for, to_labels, to_probabilities

REGULARISATION = 1e-4  # the paper's lambda
PACKED = np.dtype("<f4")
NARROW = 100  # up to this many weights, plain Python beats the cost of calling numpy

Example = tuple[NDArray[np.float32], int]  # a squashed row that ends in a 1, for the bias, and its label


class Learner:
    """The authors' code steps by 1/(lambda * age) times the residual of the predicted probability.

    The `printed` rule steps by 1/age times that of the predicted label. Neither regularises the bias.
    """

    def __init__(self, width: int, classes: int, printed: bool = False) -> None:
        self.shape = (outputs_for(classes), width + 1)
        self.size = self.shape[0] * self.shape[1] * PACKED.itemsize
        self._classes = classes
        self._printed = printed
        self._first_step = 1.0 if printed else 1.0 / REGULARISATION
        self._narrow = Struct(f"<{width + 1}f") if classes == 2 and width < NARROW else None

    def pack(self, weights: Floats) -> bytes:
        return weights.astype(PACKED).tobytes()

    def unpack(self, packed: bytes) -> Floats:
        return np.ndarray(self.shape, PACKED, packed).astype(np.float64)

    def norm(self, packed: bytes) -> float:
        """Finite only if every weight is."""
        if self._narrow is not None:
            return hypot(*self._narrow.unpack(packed))
        weights = self.unpack(packed)
        return float(np.vdot(weights, weights)) ** 0.5

    def update(self, packed: bytes, age: int, examples: list[Example]) -> tuple[bytes, float]:
        """A model's `age`-th step, along the examples' mean gradient; and the share it got wrong before."""
        step = self._first_step / age
        keep = 1.0 - step * REGULARISATION
        if self._narrow is None or len(examples) > 1:
            return self._update_array(self.unpack(packed), step, keep, examples)
        row, label = examples[0][0].tolist(), examples[0][1]
        weights = self._narrow.unpack(packed)
        score = sum(map(mul, weights, row))
        push = step * (label - (score > 0 if self._printed else 0.5 + 0.5 * tanh(0.5 * score)))
        if push:
            updated = [keep * weight + push * cell for weight, cell in zip(weights, row)]  # noqa: B905
        else:  # most steps: the weights are so large that a right answer is certain
            updated = [keep * weight for weight in weights]
        updated[-1] = weights[-1] + push
        return self._narrow.pack(*updated), (score > 0) != label

    def _update_array(
        self, weights: Floats, step: float, keep: float, examples: list[Example]
    ) -> tuple[bytes, float]:
        rows = np.array([row for row, _ in examples], np.float64)
        scores = rows.dot(weights.T)
        guesses, wrong = to_labels(scores).tolist(), 0
        slopes = np.eye(self._classes)[guesses] if self._printed else to_probabilities(scores)
        for at, (_, label) in enumerate(examples):
            slopes[at, label] -= 1.0
            wrong += guesses[at] != label
        weights[:, :-1] *= keep
        weights -= (slopes.T[-len(weights) :] * (step / len(rows))).dot(rows)
        return self.pack(weights), wrong / len(rows)
