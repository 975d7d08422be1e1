"""What a learner's statistics say of each feature: how it bears on the label, and whether it has moved."""

import numpy as np

from peer.drift.jit import inner, kernel
from peer.learning.model import Floats
from peer.scan.bayes import with_classes

SIGNIFICANT = 4.0  # standard errors


def changed_features(old: Floats, new: Floats) -> list[int]:
    """Those whose association with the label has clearly changed, the clearest first."""
    sizes = np.zeros(new.shape[2] - 1)
    _changes(with_classes(old, len(new)), new, sizes)
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > SIGNIFICANT)].tolist()


@kernel()
def _changes(old: Floats, new: Floats, sizes: Floats) -> None:
    """In standard errors."""
    for feature in range(len(sizes)):
        earlier, later = _moments(old, feature), _moments(new, feature)
        for label in range(len(new)):
            before, doubt = _association(old, label, feature, earlier)
            after, more_doubt = _association(new, label, feature, later)
            sizes[feature] = max(sizes[feature], abs(after - before) / np.sqrt(doubt + more_doubt))


def without_strays(learned: Floats, elsewhere: Floats) -> Floats:
    """`learned`, less the features that say nothing of the label and have other values `elsewhere`.

    A time, or a reading that wanders, gets a little weight by chance. Far from where that was learned it
    causes errors, which must not pass for a new concept.
    """
    kept = learned.copy()
    _forget_strays(kept, elsewhere)
    return kept


@kernel()
def _forget_strays(learned: Floats, elsewhere: Floats) -> None:
    for feature in range(learned.shape[2] - 1):
        rows, mean, variance = moments = _moments(learned, feature)
        other_rows, other_mean, _ = _moments(elsewhere, feature)
        stray = np.square(other_mean - mean) > SIGNIFICANT**2 * variance * (1 / rows + 1 / other_rows)
        for label in range(len(learned) if stray else 0):
            association, doubt = _association(learned, label, feature, moments)
            stray &= association * association <= SIGNIFICANT**2 * doubt
        for label in range(len(learned) if stray else 0):
            learned[label, 0, feature] = learned[label, 1, feature] = learned[label, 2, feature] = 0.0


@inner()
def _moments(statistics: Floats, feature: int) -> tuple[float, float, float]:
    """A feature's number of cells, mean and variance."""
    present = total = squares = 0.0
    for label in range(len(statistics)):
        present += statistics[label, 0, feature]
        total += statistics[label, 1, feature]
        squares += statistics[label, 2, feature]
    rows = max(present, 1.0)
    return rows, total / rows, max(squares / rows - np.square(total / rows), 1e-9)


@inner()
def _association(
    statistics: Floats, label: int, feature: int, moments: tuple[float, float, float]
) -> tuple[float, float]:
    """How far a class's mean of a feature is from the overall mean, and the variance of that.

    It is in standard deviations, so a column that only grows or shifts keeps its association.
    """
    (rows, mean, variance), present = moments, statistics[label, 0, feature]
    own_rows = max(present, 1e-9)
    distance = (statistics[label, 1, feature] - present * mean) / (own_rows * np.sqrt(variance))
    return distance, (rows - present + 1) / rows / own_rows
