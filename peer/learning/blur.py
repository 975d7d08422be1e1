"""The disguise that a row gets, once, before anything is learned from it."""

import numpy as np
from numpy.random import Generator

from peer.learning.model import Floats, Labels
from peer.schema.columns import Schema

BLUR = 0.65  # the noise on a number, as a share of its column's s.d.
LONE_BLUR = 0.9  # the same, while the peer has too few rows to mix
MANY_CLASSES = 1.25  # times either, with more than two classes: the label alone then says more of a row
LEAST_SPREAD = 0.35  # the s.d. assumed of a column that seems to have less, in the frame's units
MIXED = 0.75  # the share of the noise, by variance, that is a mixture of rows
FEWEST_ROWS, MOST_ROWS = 8, 48  # in the mixture
SWAP = 0.3  # the chance that a category or boolean is replaced by a random one


class Blur:
    """Noise on numbers.

    Independent noise can be averaged away over columns that say the same thing, and it drowns the small
    differences between them. So most of it is a random mixture of the peer's recent rows, which is
    correlated as the columns are.
    """

    def __init__(self, schema: Schema, rng: Generator) -> None:
        self._amount = schema.numeric * (MANY_CLASSES if len(schema.classes) > 2 else 1.0)
        self._rng = rng
        self.fit(None, np.zeros((0, schema.width)), np.zeros(0, np.intp))

    def fit(self, spread: Floats | None, rows: Floats, labels: Labels) -> None:
        """Follow the columns' s.d., where it is known, and the peer's latest exact rows."""
        size = self._amount * (1.0 if spread is None else np.maximum(spread, LEAST_SPREAD))
        if len(rows) < FEWEST_ROWS:
            size, shape = LONE_BLUR * size, rows[:0]
        else:
            rows, labels = rows[-MOST_ROWS:], labels[-MOST_ROWS:]
            # The label is not hidden, so the noise goes where rows of one class differ.
            alike = labels[:, None] == labels
            alike[alike.sum(axis=1) < 3] = True
            deviations = rows - alike @ rows / alike.sum(axis=1, keepdims=True)
            lengths = np.linalg.norm(deviations, axis=0) + 1e-6
            size, shape = BLUR * size, deviations * (MIXED**0.5 / lengths)
        self.variance = size * size
        self._mixture = shape * size
        self._independent = size * np.sqrt(1 - (shape * shape).sum(axis=0))

    @property
    def covariance(self) -> Floats:
        return self._mixture.T @ self._mixture + np.diag(self._independent**2)

    def noise(self, rows: int) -> Floats:
        mixed = len(self._mixture)
        normal = self._rng.standard_normal((rows, mixed + len(self._amount)))
        return normal[:, :mixed] @ self._mixture + normal[:, mixed:] * self._independent


class Swap:
    """Randomised response on categories and booleans. Noise on every 0 would swamp the few 1s."""

    def __init__(self, schema: Schema, rng: Generator) -> None:
        self._rng = rng
        self._features = np.flatnonzero(~schema.numeric)
        columns = [column for column in schema.columns if column.kind != "number"]
        widths = np.array([column.width for column in columns], np.intp)
        self._columns = len(widths)
        self._column_of = np.repeat(np.arange(len(widths)), widths)
        self._first = np.repeat(np.cumsum(widths) - widths, widths)
        # A feature that only swaps ever set would get a weight at random, so unlisted values start at none.
        listed = np.repeat([len(column.values) or column.width for column in columns], widths)
        self._even = (np.arange(len(listed)) - self._first < listed) / np.maximum(listed, 2)
        self.fit(None)

    def fit(self, means: Floats | None) -> None:
        """Draw replacements about as often as the network sees each value, and every listed one sometimes."""
        seen = self._even if means is None else means[self._features].clip(0, 1)
        chances = 0.98 * seen + 0.02 * self._even
        before = np.cumsum(chances) - chances
        self._from = before - before[self._first]
        self._to = self._from + chances

    def apply(self, rows: Floats) -> None:
        if self._columns:
            swap, draw = self._rng.random((2, len(rows), self._columns))[:, :, self._column_of]
            drawn = (self._from <= draw) & (draw < self._to)
            rows[:, self._features] = np.where(swap < SWAP, drawn, rows[:, self._features])
