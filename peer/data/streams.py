"""Synthetic concepts that drift: the moving hyperplane, and SEA."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
Classes = NDArray[np.intp]

SEA_THRESHOLDS = (8.0, 9.0, 7.0, 9.5)


class Hyperplane:
    """Points in a cube, split by a plane that swings between two orthogonal ones (AdaGoLF, Section VI-C).

    Time is a `phase`: the plane is the first at even whole phases, and the second at odd ones.
    """

    def __init__(self, width: int, rng: np.random.Generator, sudden: bool) -> None:
        self._sudden = sudden
        self._source = np.zeros(width)
        while not 0 < self._source.sum() < width:
            self._source = rng.integers(0, 2, width).astype(np.float64)

    def points(self, count: int, rng: np.random.Generator) -> Points:
        points = rng.uniform(-1.0, 1.0, (count, len(self._source)))
        points[:, 0] = np.abs(points[:, 0])
        return points

    def normal(self, phase: float) -> Points:
        swing = int(phase) % 2 if self._sudden else 1.0 - abs(phase % 2.0 - 1.0)
        return (1.0 - swing) * self._source + swing * (1.0 - self._source)

    def labels(self, points: Points, phase: float) -> Classes:
        return (points @ self.normal(phase) > 0).astype(np.intp)


def sea_points(count: int, rng: np.random.Generator) -> Points:
    """Street and Kim's (2001) three features in [0, 10], of which the last is irrelevant."""
    return rng.uniform(0.0, 10.0, (count, 3))


def sea_labels(points: Points, concept: int | Classes) -> Classes:
    """Class 1 where the first two features sum to at most the threshold of the concept, or of each row's."""
    thresholds = np.take(SEA_THRESHOLDS, concept, mode="wrap")
    return (points[:, 0] + points[:, 1] <= thresholds).astype(np.intp)


def sea(rows: int, rng: np.random.Generator, noise: float = 0.1, concepts: int = 4) -> tuple[Points, Classes]:
    """The SEA stream: `concepts` blocks of equal length, with a share `noise` of wrong labels."""
    points = sea_points(rows, rng)
    labels = sea_labels(points, np.arange(rows) * concepts // rows)
    return points, add_noise(labels, 2, noise, rng)


def add_noise(labels: Classes, classes: int, noise: float, rng: np.random.Generator) -> Classes:
    """Give each label, with probability `noise`, another class at random."""
    if not noise:
        return labels
    wrong = rng.random(len(labels)) < noise
    return (labels + wrong * rng.integers(1, classes, len(labels))) % classes
