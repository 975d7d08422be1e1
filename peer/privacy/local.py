"""Pure epsilon local differential privacy for a labelled row.

A class goes through randomised response, and a target through the piecewise mechanism (Wang and others,
"Collecting and analyzing multidimensional data with local differential privacy", 2019).

The features go through PrivUnitG (Asi, Feldman and Talwar,
"Optimal algorithms for mean estimation under local differential privacy", 2022): the output is a standard
normal vector, more likely to lie in a half-space that points the way of the row. The densities for any
two rows differ by at most p(1 - q) / ((1 - p)q), where p is the chance of that half-space and q its mass.
"""

from hashlib import shake_256
from math import exp, log, sqrt, tanh
from statistics import NormalDist

import numpy as np

from peer.learning.intervals import BLIND_MARGIN, MIN_MARGIN
from peer.learning.model import Floats, Labels, Model, squash

NORMAL = NormalDist()
MAX_FEATURE_EPSILON = 400.0  # more would underflow; spending less keeps the guarantee
MAX_TARGET_EPSILON = 12.0  # more would add little
TARGET_RANGE = 2.5  # standard deviations, to which a target is clipped


class RandomisedResponse:
    def __init__(self, most: float, classes: int) -> None:
        self.epsilon, self._classes = min(most, 3.0 + log(classes - 1)), classes
        self._keep = 1 / (1 + (classes - 1) * exp(-self.epsilon))

    def release(self, labels: Labels, lie: Floats, other: Floats) -> Labels:
        """`lie` and `other` are uniform between 0 and 1."""
        wrong = (labels + 1 + (other * (self._classes - 1)).astype(np.intp)) % self._classes
        return np.where(lie < self._keep, labels, wrong)

    def restore(self, model: Model, gain: float, shares: Floats, mean: float) -> Model:
        lie = (1 - self._keep) / (self._classes - 1)
        noisy, true = np.log(shares), np.log(np.maximum(shares - lie, 0.1 * shares))
        if self._classes == 2:
            noisy, true = np.diff(noisy), np.diff(true)
        gain /= self._keep - lie
        restored = gain * model.folded()
        restored[:, -1] += true - gain * noisy
        return Model(restored, model.age)


class Piecewise:
    """The output is e^epsilon times as dense in a window that follows the value, as in the rest of its range.

    That range is the input's, so the output's mean is the value shrunk by a known factor.
    """

    def __init__(self, most: float) -> None:
        self.epsilon = min(most, MAX_TARGET_EPSILON)
        self._shrink = tanh(self.epsilon / 4)

    def release(self, values: Floats, lie: Floats, other: Floats) -> Floats:
        window = 1 - self._shrink  # its width, in a range from -1 to 1
        start = (2 - window) * ((values / TARGET_RANGE).clip(-1, 1) + 1) / 2
        outside = other * (2 - window)
        outside += window * (outside >= start)
        return TARGET_RANGE * (np.where(lie < 1 - window / 2, start + other * window, outside) - 1)

    def restore(self, model: Model, gain: float, shares: Floats, mean: float) -> Model:
        restored = gain * model.folded()
        restored[:, -1] -= (gain - 1) * mean
        # The noise hides how close the predictions are, so the intervals are about the target's own.
        margin = min(max((model.margin or 0.0) / self._shrink, MIN_MARGIN), BLIND_MARGIN)
        return Model(restored / self._shrink, model.age, margin=margin)


class LocalPrivacy:
    def __init__(self, epsilon: float, width: int, classes: int) -> None:
        """With 0 `classes`, labels are a target's."""
        self._radius = 1.1 * sqrt(width)  # a standardised row is about sqrt(width) long
        self._labels = RandomisedResponse(0.3 * epsilon, classes) if classes else Piecewise(0.3 * epsilon)
        for_features = min(epsilon - self._labels.epsilon, MAX_FEATURE_EPSILON)
        # Split the budget between p and q so that the output says most about the row.
        self._signal, self._chance, self._mass = max(
            self._split(for_features * step / 50, for_features * (50 - step) / 50) for step in range(1, 50)
        )
        self.variance = (self._radius / self._signal) ** 2  # of the noise on each feature, roughly
        self._normals = 2 * (width // 2 + 1)  # for the features and one more term, made in pairs

    @staticmethod
    def _split(for_chance: float, for_mass: float) -> tuple[float, float, float]:
        chance, mass = 1 / (1 + exp(-min(for_chance, 20.0))), 1 / (1 + exp(for_mass))
        signal = NORMAL.pdf(NORMAL.inv_cdf(mass)) * (chance / mass - (1 - chance) / (1 - mass))
        return signal, chance, mass

    def restore(self, model: Model, shares: Floats, mean: float) -> Model:
        """A model for exact rows, from one fitted to randomised ones, whose slopes noise has flattened.

        `shares` are those of the classes among the randomised labels, and `mean` is that of a target's.
        """
        return self._labels.restore(model, 1 + self.variance, shares, mean)

    def release(
        self, features: Floats, labels: Labels, secret: bytes, numbers: Labels
    ) -> tuple[Floats, Labels]:
        """Randomise the rows with these numbers. The same secret, number and row give the same result,
        so a row that is taken again after a crash spends no more of its budget."""
        count, width = features.shape
        rows = np.column_stack((numbers, labels, features))
        bits = b"".join(shake_256(secret + row.tobytes()).digest(8 * (self._normals + 4)) for row in rows)
        uniform = (np.frombuffer(bits, "<u8").reshape(count, -1) >> 11) * 2.0**-53
        side, depth, lie, other = uniform[:, -4:].T

        # One more term brings every row to unit length.
        scaled = squash(features) / self._radius
        scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1.0)
        unit = np.column_stack((scaled, np.sqrt(np.maximum(1 - np.vecdot(scaled, scaled), 0.0))))

        length, angle = np.hsplit(uniform[:, : self._normals], 2)
        pairs = np.sqrt(-2 * np.log1p(-length)) * np.exp(2j * np.pi * angle)  # Box-Muller
        normal = np.hstack((pairs.real, pairs.imag))[:, : width + 1]
        tail = np.where(side < self._chance, self._mass * (1 - depth), self._mass + (1 - self._mass) * depth)
        along = -np.array([NORMAL.inv_cdf(share) for share in np.minimum(tail, 1 - 2.0**-53)])
        released = normal + (along - np.vecdot(normal, unit))[:, None] * unit

        unbiased = released[:, :width] * (self._radius / self._signal)
        return unbiased, self._labels.release(labels, lie, other)
