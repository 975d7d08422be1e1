"""Many linear models at once, each fitted anew on one learner's latest rows. A target has 0 classes."""

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import Floats, Labels, outputs_for, squash, to_labels, to_probabilities

ITERATIONS = 20  # stopping this early is the only regularisation


def design_matrix(features: Floats) -> Floats:
    """Features as a model sees them, with a column of ones for the bias."""
    return np.column_stack((squash(features), np.ones(len(features))))


def fit_many(rows: Floats, labels: Labels, classes: int) -> Floats:
    """Weights (learners, width, outputs) for rows (learners, count, width). A row of zeros has no say.

    Nesterov's method, with Böhning's fixed bound on the Hessian in place of the Hessian.
    For a target, its first step is ridge regression.
    """
    learners, count, width = rows.shape
    outputs, transposed = outputs_for(classes), rows.transpose(0, 2, 1)
    bound = {0: 1.0, 2: 0.25}.get(classes, 0.5)
    if count < width:  # the same matrix, from the smaller inverse
        step = transposed @ np.linalg.inv(bound * rows @ transposed + np.eye(count))
    else:
        step = np.linalg.inv(bound * transposed @ rows + np.eye(width)) @ transposed
    if not classes:
        return step @ labels[:, :, None]
    targets = np.eye(classes)[:, -outputs:][labels]
    weights = ahead = np.zeros((learners, width, outputs))
    for iteration in range(ITERATIONS):
        moved = ahead + step @ (targets - output_probabilities(rows @ ahead))
        weights, ahead = moved, moved + iteration / (iteration + 3) * (moved - weights)
    return weights


def output_probabilities(scores: Floats) -> Floats:
    """The probability that each output stands for, whatever the leading axes."""
    outputs = scores.shape[-1]
    return to_probabilities(scores.reshape(-1, outputs))[:, -outputs:].reshape(scores.shape)


def labels_of(scores: Floats) -> Labels:
    return to_labels(scores.reshape(-1, scores.shape[-1])).reshape(scores.shape[:-1])


class RowWindows:
    """The latest `depth` rows of each learner."""

    def __init__(self, learners: int, depth: int, design: Floats, classes: int) -> None:
        self.counts = np.zeros(learners, np.intp)  # rows ever given to each
        self._design, self._classes, self._depth = design, classes, depth
        self._index = np.zeros((learners, depth), np.int32)
        self._labels = np.zeros((learners, depth), np.uint8 if classes else float)

    def add(self, learners: Labels, index: Labels, labels: Labels) -> None:
        """`learners` is sorted."""
        rank = np.arange(len(learners)) - learners.searchsorted(learners)
        slots = (self.counts[learners] + rank) % self._depth
        self._index[learners, slots], self._labels[learners, slots] = index, labels
        self.counts += np.bincount(learners, minlength=len(self.counts))

    def fit(self, learners: Labels, sizes: Labels | int, ends: Labels | None = None) -> Floats:
        return fit_many(*self.rows(learners, sizes, ends), self._classes)

    def rows(
        self, learners: Labels, sizes: Labels | int, ends: Labels | None = None
    ) -> tuple[Floats, Labels]:
        """Each one's `sizes` rows before row number `ends` (by default, its latest), padded with zeros."""
        ends = self.counts[learners] if ends is None else ends
        counts = np.minimum(sizes, ends)
        back = np.arange(max(1, counts.max()))
        slots = (ends[:, None] - 1 - back) % self._depth
        present: NDArray[np.bool_] = back < counts[:, None]
        rows = self._design[self._index[learners[:, None], slots]] * present[:, :, None]
        return rows, self._labels[learners[:, None], slots].astype(np.intp if self._classes else float)
