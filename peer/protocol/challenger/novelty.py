"""What is new in a site's latest rows, and which of its earlier rows they can be compared with."""

from enum import Flag, auto
from functools import cached_property

import numpy as np

from peer.drift import conflict
from peer.drift.conflict import MIN_REFERENCE, Reference, Scored
from peer.learning.model import Labels
from peer.learning.sampling import resample
from peer.protocol.challenger.site_rows import Selection

HEAP = 4  # times a class's usual number of rows
POOL = 4  # times a test's rows, among which matches are sought: then each hour of the day has enough


class Novelty(Flag):
    """A model that has yet to learn what is new is no sign of a drift."""

    RULE = auto()  # it knows only one class so far
    SITE = auto()  # these are the site's first rows
    RANGE = auto()  # a column has a new range or category
    CLASSES = auto()  # classes have taken over or gone, as in a file that is sorted by its labels
    HEAP = auto()  # late labels of one class have come, and the model knows only the others of their period
    SPOILT = auto()  # a column is wild or emptied


# A spoilt column's errors still count: at most sites at once, it is a change that all must follow.
EXPLAINS_ERRORS = ~Novelty.SPOILT
# The pull is compared with that of the site's earlier rows of the same class.
EXPLAINS_PULL = ~(Novelty.SITE | Novelty.HEAP)


class ScoredSample:
    """Some of a site's rows, under the shared model."""

    def __init__(self, rows: Selection, reference: Reference) -> None:
        self.rows, self._reference = rows, reference
        self.scored = reference.score(rows.features, rows.labels, rows.relative_weights)

    @cached_property
    def typical(self) -> Scored:
        """A sample keeps rare classes whole. Here they have their share again."""
        return self.scored.at(resample(self.rows.weights))

    def moved_features(self, now: Scored) -> Labels:
        if len(self.rows) < MIN_REFERENCE:
            return np.zeros(now.features.shape[1], bool)
        return conflict.moved_features(now, self.typical)

    def matched(
        self, to: Scored, moved: Labels, earlier: Selection, size: int, salt: int = 0
    ) -> "ScoredSample | None":
        """This sample if no feature has `moved`; else `earlier` rows with such inputs, or None for new ones.

        So a weekend is compared with other weekends, and what the model misses on all of them is no change.
        """
        if not moved.any():
            return self
        pool = ScoredSample(earlier.sample(POOL * size, salt), self._reference)
        alike = conflict.matches(to, pool.scored, moved)
        return None if alike is None else ScoredSample(pool.rows[alike].thinned(size), self._reference)


def novelty_of(new: Labels, recent: Scored, past: ScoredSample, in_range: bool) -> Novelty:
    """`new` are the strata of the new rows, and `recent` the latest rows."""
    typical, classes = past.typical, recent.probabilities.shape[1]
    usual = len(new) * np.bincount(past.rows.strata, past.rows.weights, classes) / past.rows.weights.sum()
    found = {
        Novelty.RANGE: not in_range,
        Novelty.CLASSES: conflict.moved_classes(recent, typical).any(),
        Novelty.HEAP: (np.bincount(new, minlength=classes) > HEAP * (1 + usual)).any(),
        Novelty.SPOILT: (conflict.wild_features(recent) | conflict.emptied_features(recent, typical)).any(),
    }
    return Novelty(sum(kind.value for kind, holds in found.items() if holds))
