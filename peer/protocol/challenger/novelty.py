"""What sets a site's latest rows apart from its earlier ones, other than the rule for their labels."""

from enum import Flag, auto

import numpy as np

from peer.drift import conflict
from peer.drift.conflict import MIN_REFERENCE, Scored
from peer.learning.model import Labels, squash

HEAP = 4  # times a class's usual number of rows
YOUNG = 0.01  # degrees of freedom for each row, above which a model has no rows to spare


class Novelty(Flag):
    """A model that has yet to learn what is new is no sign of a drift."""

    RULE = auto()  # it knows only one class so far
    SITE = auto()  # these are the site's first rows
    INPUTS = auto()  # a column is in one part of its range, as on a weekend or in a sorted file
    RANGE = auto()  # and the model has too few rows from that part
    CLASSES = auto()  # classes have taken over or gone, as in a file that is sorted by its labels
    HEAP = auto()  # late labels of one class have come, and the model knows only the others of their period
    SPOILT = auto()  # a column is wild or emptied


# A spoilt column's errors still count: at most sites at once, it is a change that all must follow.
EXPLAINS_ERRORS = ~Novelty.SPOILT
# The pull is compared with that of the site's earlier rows of the same class, and adjusted for the inputs.
EXPLAINS_PULL = ~(Novelty.SITE | Novelty.HEAP | Novelty.INPUTS)


def novelty_of(new: Labels, recent: Scored, past: Scored, moved: Labels, youth: float) -> Novelty:
    """`new` are the strata of the new rows. The `moved` features set `recent` rows apart from `past` ones."""
    classes = recent.probabilities.shape[1]
    usual = len(new) * np.bincount(past.labels, minlength=classes) / len(past)
    found = {
        # Rows that share a day also share errors, which look like a drift. A young model cannot risk that.
        Novelty.RANGE: moved.any() and (youth > YOUNG or _is_new(recent, past, moved)),
        Novelty.INPUTS: moved.any(),
        Novelty.CLASSES: conflict.moved_classes(recent, past).any(),
        Novelty.HEAP: (np.bincount(new, minlength=classes) > HEAP * (1 + usual)).any(),
        Novelty.SPOILT: (conflict.wild_features(recent) | conflict.emptied_features(recent, past)).any(),
    }
    return Novelty(sum(kind.value for kind, holds in found.items() if holds))


def _is_new(recent: Scored, past: Scored, moved: Labels) -> bool:
    """Whether, in any of these features, hardly a past row lies as far out as the recent ones do."""
    now, before = (squash(rows.features[:, moved]) for rows in (recent, past))
    centre = now.mean(axis=0, dtype=float)
    beyond = (before - centre) * np.sign(centre - before.mean(axis=0)) > -1e-5
    return bool(beyond.sum(axis=0).min() < MIN_REFERENCE / 2)
