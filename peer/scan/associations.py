"""What a learner's statistics say of each feature: how it bears on the label, and whether it has moved."""

import numpy as np

from peer.learning.model import Floats
from peer.scan.bayes import with_classes

SIGNIFICANT = 4.0  # standard errors


def changed_features(old: Floats, new: Floats) -> list[int]:
    """Those whose association with the label has clearly changed, the clearest first."""
    (old_associations, old_doubt), (new_associations, new_doubt) = (
        _associations(with_classes(old, len(new))),
        _associations(new),
    )
    sizes = (np.abs(new_associations - old_associations) / np.hypot(old_doubt, new_doubt)).max(axis=0)
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > SIGNIFICANT)].tolist()


def without_strays(learned: Floats, elsewhere: Floats) -> Floats:
    """`learned`, less the features that say nothing of the label and have other values `elsewhere`.

    A time, or a reading that wanders, gets a little weight by chance. Far from where that was learned it
    causes errors, which must not pass for a new concept.
    """
    (rows, mean, deviation), (other_rows, other_mean, _) = _moments(learned), _moments(elsewhere)
    moved = np.abs(other_mean - mean) > SIGNIFICANT * deviation * np.sqrt(1 / rows + 1 / other_rows)
    if not moved.any():
        return learned
    associations, doubt = _associations(learned)
    kept = ~moved | (np.abs(associations) > SIGNIFICANT * doubt).any(axis=0)
    return learned * np.append(kept, True)


def _moments(statistics: Floats) -> tuple[Floats, Floats, Floats]:
    """Each feature's number of cells, mean and standard deviation."""
    present, sums, squares = statistics.sum(axis=0)[:, :-1]
    rows = np.maximum(present, 1)
    mean = sums / rows
    return rows, mean, np.sqrt(np.maximum(squares / rows - mean**2, 1e-9))


def _associations(statistics: Floats) -> tuple[Floats, Floats]:
    """How far each class's mean of each feature is from the overall mean, and the standard error.

    Both are in standard deviations, so a column that only grows or shifts keeps its association.
    """
    rows, mean, deviation = _moments(statistics)
    present, sums = statistics[:, 0, :-1], statistics[:, 1, :-1]
    own_rows = np.maximum(present, 1e-9)
    return (sums - present * mean) / (own_rows * deviation), np.sqrt((rows - present + 1) / rows / own_rows)
