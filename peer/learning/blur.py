"""The noise that a row gets, once, before anything is learned from it."""

from contextlib import suppress

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from peer.learning.model import Floats

BLUR = 0.55  # of a number column's s.d.
LEAST_SPREAD = 0.5  # the s.d. assumed of a column that seems to have less, in the frame's units
INDICATOR_BLUR = 0.45  # on the 0 or 1 of a category or boolean
# The share of the noise that is correlated as the columns are. Independent noise can be averaged away
# over columns that say the same thing, and it drowns the small differences between them.
SHAPED = 0.8


class Blur:
    def __init__(self, numeric: NDArray[np.bool_], rng: Generator) -> None:
        self._numeric = numeric
        self._rng = rng
        self._mixing: Floats | None = None
        self.size = np.where(numeric, BLUR, INDICATOR_BLUR)  # the noise's s.d. on each feature

    def fit(self, spread: Floats | None, correlations: Floats | None) -> None:
        """Follow the columns' s.d. and correlations, where they are known."""
        spread = np.ones(len(self.size)) if spread is None else np.maximum(spread, LEAST_SPREAD)
        self.size = np.where(self._numeric, BLUR * spread, INDICATOR_BLUR)
        self._mixing = None
        if correlations is not None:
            shape = SHAPED * correlations
            np.fill_diagonal(shape, 1.0)
            with suppress(np.linalg.LinAlgError):  # only from a faulty member's evidence
                self._mixing = np.linalg.cholesky(shape).T * self.size

    def spread_within(self, variance: Floats) -> Floats:
        """The s.d. of the rows themselves, from the variance of blurred rows."""
        floor = (BLUR * LEAST_SPREAD) ** 2
        return np.sqrt(np.maximum(np.minimum(variance / (1 + BLUR**2), variance - floor), 0.0))

    def noise(self, rows: int) -> Floats:
        normal = self._rng.standard_normal((rows, len(self.size)))
        return normal * self.size if self._mixing is None else normal @ self._mixing
