"""What sets a site's latest rows apart from its earlier ones, other than the rule for their labels."""

from enum import Flag, auto

import numpy as np

from peer.drift import conflict
from peer.drift.conflict import MIN_REFERENCE, Scored
from peer.learning.model import Floats, Labels, squash

HEAP = 4  # times a class's usual number of rows
YOUNG = 0.01  # degrees of freedom for each row, above which a model has no rows to spare
STEADY = 0.95  # a counter's least correlation with time,
COUNTING = 3600.0  # over so many seconds or more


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
    spoilt = conflict.wild_features(recent.features) | conflict.emptied_features(recent, past)
    found = {
        # Rows that share a day also share errors, which look like a drift. A young model cannot risk that.
        Novelty.RANGE: moved.any() and (youth > YOUNG or _is_new(_as_far_out(recent, past, moved))),
        Novelty.INPUTS: moved.any(),
        Novelty.CLASSES: conflict.moved_classes(recent, past).any(),
        Novelty.HEAP: (np.bincount(new, minlength=classes) > HEAP * (1 + usual)).any(),
        Novelty.SPOILT: spoilt.any(),
    }
    return Novelty(sum(kind.value for kind, holds in found.items() if holds))


def are_counters(values: Floats, times: Floats) -> Labels:
    """Which columns rise or fall with the rows' times, as a count of days or of invoices does.

    So does the column that a file is sorted by, but a file does not take hours to come.
    """
    if np.ptp(times) < COUNTING:
        return np.zeros(values.shape[1], bool)
    counters = []
    for column in values.T:
        known = ~np.isnan(column)
        # Over a few uploads a flag, such as the latest one's weekday, may follow the time as well.
        varied = len(np.unique(column[known])) > 2 and np.ptp(times[known]) > 0
        counters.append(varied and abs(np.corrcoef(column[known], times[known])[0, 1]) > STEADY)
    return np.array(counters)


def is_worse_than_like_rows(recent: Scored, past: Scored, moved: Labels, shares: Floats) -> bool:
    """Whether each `moved` feature has been as far out before, and the model did far better then."""
    likes = _as_far_out(recent, past, moved) & (past.weights > 0)[:, None]
    return not _is_new(likes) and all(
        conflict.is_worse(recent, past.at(np.flatnonzero(like)), shares) for like in likes.T
    )


def share_a_value(recent: Scored, past: Scored, moved: Labels) -> bool:
    """Whether some `moved` feature sets three quarters of the recent rows apart, and not just their mean."""
    now, before = (squash(rows.features[:, moved]) for rows in (recent, past))
    gaps = now - before.mean(axis=0)
    return bool(((gaps * gaps.mean(axis=0) > 0).mean(axis=0) >= 0.75).any())


def _as_far_out(recent: Scored, past: Scored, moved: Labels) -> Labels:
    """(past rows, moved features): whether the row lies as far out as the recent ones do."""
    now, before = (squash(rows.features[:, moved]) for rows in (recent, past))
    centre = now.mean(axis=0, dtype=float)
    return (before - centre) * np.sign(centre - before.mean(axis=0)) > -1e-5


def _is_new(as_far_out: Labels) -> bool:
    return bool(as_far_out.sum(axis=0).min() < MIN_REFERENCE / 2)
