"""Pure epsilon local differential privacy for a labelled row.

The label goes through randomised response. The features go through PrivUnitG (Asi, Feldman and Talwar,
"Optimal algorithms for mean estimation under local differential privacy", 2022): the output is a standard
normal vector, more likely to lie in a half-space that points the way of the row. The densities for any
two rows differ by at most p(1 - q) / ((1 - p)q), where p is the chance of that half-space and q its mass.
"""

from hashlib import shake_256
from math import exp, log, sqrt
from statistics import NormalDist

import numpy as np

from peer.learning.model import Floats, Labels, squash

NORMAL = NormalDist()
MAX_FEATURE_EPSILON = 400.0  # more would underflow; spending less keeps the guarantee


class LocalPrivacy:
    def __init__(self, epsilon: float, width: int, classes: int) -> None:
        self._classes = classes
        self._radius = 1.1 * sqrt(width)  # a standardised row is about sqrt(width) long
        for_label = min(0.3 * epsilon, 3.0 + log(classes - 1))
        self._keep_label = 1 / (1 + (classes - 1) * exp(-for_label))
        for_features = min(epsilon - for_label, MAX_FEATURE_EPSILON)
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

    def restore_slopes(self, weights: Floats, shares: Floats) -> Floats:
        """Weights for exact rows, from those fitted to randomised ones, which noise has flattened.

        `shares` are those of the classes among the randomised labels.
        """
        lie = (1 - self._keep_label) / (self._classes - 1)
        noisy, true = np.log(shares), np.log(np.maximum(shares - lie, 0.1 * shares))
        if self._classes == 2:
            noisy, true = np.diff(noisy), np.diff(true)
        gain = (1 + self.variance) / (self._keep_label - lie)
        restored = gain * weights
        restored[:, -1] += true - gain * noisy
        return restored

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

        wrong = (labels + 1 + (other * (self._classes - 1)).astype(np.intp)) % self._classes
        unbiased = released[:, :width] * (self._radius / self._signal)
        return unbiased, np.where(lie < self._keep_label, labels, wrong)
