"""What rows have taught a model, in a form that peers can average.

Evidence is a Gaussian over the weights in natural parameters: a precision matrix A and a vector
b = A w for each output. Each row adds a term to both, so the average of two peers' evidence is evidence
too, and forgetting is one multiplication. It lives in one flat vector: the precisions, then b, a
tally of errors, and the number of rows of each class. Rows end with a 1, for the bias.
"""

from abc import ABC, abstractmethod
from functools import cache, cached_property

import numpy as np

from peer.learning.model import Floats, outputs_for

# Precision entries in all, past which only the diagonal is kept: 108 features with two classes.
MAX_FULL_ENTRIES = 6000


class Layout(ABC):
    """The arithmetic of evidence for one number of features and classes."""

    wide: bool

    def __init__(self, width: int, classes: int, entries: int) -> None:
        self.terms = width + 1
        self.classes = classes
        self.outputs = outputs_for(classes)
        self.parameters = self.outputs * self.terms
        # The precision of the prior on each weight: more features each deserve less trust.
        self.prior = 0.06 * self.terms**0.5
        self._split = self.outputs * entries
        self._end = self._split + self.parameters
        self.size = self._end + 2 + classes

    def precisions(self, evidence: Floats) -> Floats:
        return evidence[: self._split].reshape(self.outputs, -1)

    def shifts(self, evidence: Floats) -> Floats:
        return evidence[self._split : self._end].reshape(self.outputs, -1)

    def tally(self, evidence: Floats) -> Floats:
        """How many errors the model expected to make on its rows, and how many it made."""
        return evidence[self._end : -self.classes]

    def counts(self, evidence: Floats) -> Floats:
        return evidence[-self.classes :]

    def assume(self, weights: Floats, rows: float) -> Floats:
        """Evidence for `weights`, about as firm as that many standardised rows would make it."""
        evidence = np.zeros(self.size)
        firmness = 0.1 * rows
        self.precisions(evidence)[:, self._diagonal] = firmness
        self.shifts(evidence)[:] = (firmness + self.prior) * weights
        self.counts(evidence)[:] = rows / self.classes
        return evidence

    _diagonal: np.ndarray | slice

    @abstractmethod
    def solve(self, evidence: Floats) -> tuple[Floats, Floats]:
        """The weights, and their covariance for `variances`."""

    @abstractmethod
    def variances(self, covariance: Floats, rows: Floats) -> Floats:
        """How unsure each score is: (rows, outputs)."""

    @abstractmethod
    def add(self, evidence: Floats, rows: Floats, precision: Floats, pull: Floats, weights: Floats) -> None:
        """Add a Gaussian term on each row's scores, which has this gradient, `pull`, at `weights`."""

    @abstractmethod
    def transform(self, evidence: Floats, gain: Floats, offset: Floats) -> None:
        """Rewrite evidence about x as evidence about gain * x + offset."""

    @abstractmethod
    def pack(self, evidence: Floats) -> bytes: ...

    @abstractmethod
    def unpack(self, data: bytes) -> Floats:
        """Raises `ValueError` for a wrong length. The caller checks that the values are finite."""

    def plausible(self, evidence: Floats) -> bool:
        return not np.count_nonzero(evidence.take(self._never_negative) < 0)

    @cached_property
    def _never_negative(self) -> np.ndarray:
        places = np.arange(self.size, dtype=np.float64)
        return np.append(self.precisions(places)[:, self._diagonal], places[self._end :]).astype(np.intp)


class Full(Layout):
    """One triangle of each output's precision matrix."""

    wide = False

    def __init__(self, width: int, classes: int) -> None:
        terms = width + 1
        rows, columns = np.tril_indices(terms)
        super().__init__(width, classes, len(rows))
        self._triangle = rows * terms + columns
        square = np.empty((terms, terms), np.intp)
        square[rows, columns] = square[columns, rows] = np.arange(len(rows))
        self._diagonal = square.diagonal().copy()
        self._squares = square + len(rows) * np.arange(self.outputs)[:, None, None]
        self._ridge = self.prior * np.eye(terms)

    def solve(self, evidence: Floats) -> tuple[Floats, Floats]:
        covariance = np.linalg.inv(evidence.take(self._squares) + self._ridge)
        return (covariance @ self.shifts(evidence)[:, :, None])[:, :, 0], covariance

    def variances(self, covariance: Floats, rows: Floats) -> Floats:
        return np.abs(np.vecdot(rows @ covariance, rows).T)

    def add(self, evidence: Floats, rows: Floats, precision: Floats, pull: Floats, weights: Floats) -> None:
        squares = (precision.T[:, None, :] * rows.T) @ rows
        evidence[: self._split] += squares.reshape(self.outputs, -1).take(self._triangle, axis=1).ravel()
        evidence[self._split : self._end] += ((pull + precision * (rows @ weights.T)).T @ rows).ravel()

    def transform(self, evidence: Floats, gain: Floats, offset: Floats) -> None:
        change = np.diag(np.append(gain, 1.0))
        change[:-1, -1] = offset
        squares = change @ evidence.take(self._squares) @ change.T
        self.precisions(evidence)[:] = np.take(squares.reshape(self.outputs, -1), self._triangle, axis=1)
        self.precisions(evidence)[:, self._diagonal] = np.abs(squares.diagonal(axis1=1, axis2=2))
        self.shifts(evidence)[:] = self.shifts(evidence) @ change.T

    def pack(self, evidence: Floats) -> bytes:
        return evidence.astype("<f4").tobytes()

    def unpack(self, data: bytes) -> Floats:
        if len(data) != 4 * self.size:
            raise ValueError("wrong length")
        return np.frombuffer(data, "<f4").astype(np.float64)


class Diagonal(Layout):
    """The diagonal alone, so that bytes and work grow linearly with the features."""

    wide = True

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes, width + 1)
        self._diagonal = slice(None)

    def solve(self, evidence: Floats) -> tuple[Floats, Floats]:
        covariance = 1 / (self.precisions(evidence) + self.prior)
        return covariance * self.shifts(evidence), covariance

    def variances(self, covariance: Floats, rows: Floats) -> Floats:
        return (rows * rows) @ covariance.T

    def add(self, evidence: Floats, rows: Floats, precision: Floats, pull: Floats, weights: Floats) -> None:
        gradient = pull.T @ rows
        added = precision.T @ (rows * rows)
        before = self.precisions(evidence) + self.prior
        # Features that move together would each take the whole step, so stop where the rows are fitted.
        step = gradient / (before + added)
        curvature = np.vecdot(before * step, step) + np.vecdot(precision.T, (step @ rows.T) ** 2)
        share = np.minimum(np.vecdot(gradient, step) / (curvature + 1e-300), 1.0)
        self.precisions(evidence)[:] += added
        self.shifts(evidence)[:] += added * weights + share[:, None] * gradient

    def transform(self, evidence: Floats, gain: Floats, offset: Floats) -> None:
        precisions, shifts = self.precisions(evidence), self.shifts(evidence)
        precisions[:, :-1] *= gain * gain
        shifts[:, :-1] *= gain
        weights, _ = self.solve(evidence)
        shifts[:, -1] -= (precisions[:, -1] + self.prior) * (weights[:, :-1] @ offset)

    def pack(self, evidence: Floats) -> bytes:
        # Weights and root precisions span few enough orders of magnitude for half precision.
        halves = np.concatenate((np.sqrt(self.precisions(evidence)), self.solve(evidence)[0]))
        return evidence[self._end :].astype("<f4").tobytes() + halves.clip(-6e4, 6e4).astype("<f2").tobytes()

    def unpack(self, data: bytes) -> Floats:
        if len(data) != 4 * (self.size - self._split):
            raise ValueError("wrong length")
        tail = np.frombuffer(data, "<f4", self.size - self._end)
        roots, weights = np.frombuffer(data, "<f2", offset=tail.nbytes).astype(np.float64).reshape(2, -1)
        precisions = roots * roots
        return np.concatenate((precisions, (precisions + self.prior) * weights, tail))


@cache
def layout_for(width: int, classes: int) -> Layout:
    entries = outputs_for(classes) * (width + 1) * (width + 2) // 2
    return Full(width, classes) if entries <= MAX_FULL_ENTRIES else Diagonal(width, classes)
