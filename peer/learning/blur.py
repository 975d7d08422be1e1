"""The noise that a row gets, once, before anything is learned from it.

Independent noise can be averaged away over columns that say the same thing, and it drowns the small
differences between them. So most of the noise is a random mixture of the peer's recent rows, which is
correlated as the columns are.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from peer.learning.model import Floats

BLUR = 0.65  # of a number column's s.d.
LONE_BLUR = 0.9  # the same, while the peer has too few rows to mix
LEAST_SPREAD = 0.35  # the s.d. assumed of a column that seems to have less, in the frame's units
INDICATOR_BLUR = 0.45  # on the 0 or 1 of a category or boolean
MIXED = 0.85  # the share of a number's noise, by variance, that is a mixture of rows
FEWEST_ROWS, MOST_ROWS = 8, 48  # in the mixture


class Blur:
    def __init__(self, numeric: NDArray[np.bool_], rng: Generator) -> None:
        self._numeric = numeric
        self._rng = rng
        self.fit(None, np.zeros((0, len(numeric))))

    def fit(self, spread: Floats | None, rows: Floats) -> None:
        """Follow the columns' s.d. over the network, where it is known, and the peer's latest exact rows."""
        spread = np.ones(len(self._numeric)) if spread is None else np.maximum(spread, LEAST_SPREAD)
        if len(rows) < FEWEST_ROWS:
            size, shape = LONE_BLUR * spread, rows[:0]
        else:
            deviations = rows[-MOST_ROWS:] - rows[-MOST_ROWS:].mean(axis=0)
            lengths = np.linalg.norm(deviations, axis=0)
            size = BLUR * spread
            shape = deviations * (MIXED**0.5 * self._numeric / (lengths + 1e-6))
        size = np.where(self._numeric, size, INDICATOR_BLUR)
        self.variance = size * size
        self._mixture = shape * size
        self._independent = size * np.sqrt(1 - (shape * shape).sum(axis=0))

    @property
    def covariance(self) -> Floats:
        return self._mixture.T @ self._mixture + np.diag(self._independent**2)

    def noise(self, rows: int) -> Floats:
        mixed = len(self._mixture)
        normal = self._rng.standard_normal((rows, mixed + len(self._numeric)))
        return normal[:, :mixed] @ self._mixture + normal[:, mixed:] * self._independent
