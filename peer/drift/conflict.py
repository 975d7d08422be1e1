"""Whether rows conflict with a model: whether the rule that gives their labels is another one.

A high error is no conflict by itself. A new class, other class shares or a new range of inputs cause
one too, and the same model can still learn to fit those rows along with the old ones.

For a target, the strata of its values stand for classes.
"""

from dataclasses import dataclass, replace

import numpy as np

from peer.learning.fit import fit
from peer.learning.loss import THRESHOLD, HuberLoss, LogLoss, Loss
from peer.learning.model import COVERAGE, LINEAR_RANGE, Floats, Labels, Model, outputs_for, squash
from peer.learning.sparse import dense_part, dense_places

WORST_LOSS = 7.0  # nats for one row, so that a few wrong labels decide nothing
WORST_RATIO = 20.0  # the same bound, on a row's likelihood ratio
UNRELATED = 0.65  # the share of labels that, under a changed rule, have nothing to do with the model
WRONG_LABELS = 0.6  # the share of a model's errors that are taken for wrong labels
ROW_VARIANCE = 0.1  # of a typical row's gradient, in each weight
FUNCTION_FREEDOM = 0.25  # a map's functions overlap, so each frees a model less than a feature does
LEAST_USE = 0.02  # of the labels' entropy
NEW_RANGE = 0.7  # standard deviations by which a column's mean has moved
MIN_REFERENCE = 16  # earlier rows, below which they tell nothing about a site
FEW_EARLIER = 8  # suspect rows for each earlier one, past which the model may have got those right by luck


@dataclass(frozen=True, slots=True)
class Scored:
    """Rows with a model's probabilities for them."""

    features: Floats  # as the model scales them, not yet squashed
    labels: Labels
    probabilities: Floats  # (rows, classes)
    weights: Floats
    ranking: Floats  # their logarithms before any floor, which order even rows that the model is sure of

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def wrong(self) -> Labels:
        return self.probabilities.argmax(axis=1) != self.labels

    @property
    def residuals(self) -> Floats:
        """(rows, outputs): how hard each row pulls on each score's log-odds, from -1 to 1."""
        classes = self.probabilities.shape[1]
        flags = self.labels[:, None] == np.arange(classes)
        return np.subtract(flags, self.probabilities)[:, -outputs_for(classes) :]

    @property
    def wild_labels(self) -> bool:
        return False

    @property
    def is_covered(self) -> bool:
        return False

    @property
    def is_wild(self) -> bool:
        return self.wild_labels or bool(wild_features(self.features).any())

    @property
    def is_telling(self) -> bool:
        """Whether they are enough to show what is usual at their source."""
        return len(self) >= MIN_REFERENCE and bool(self.weights.any())

    def at(self, places: Labels) -> "Scored":
        parts = self.features, self.labels, self.probabilities, self.weights, self.ranking
        return Scored(*(part[places] for part in parts))

    def refit(self) -> Model:
        """A model of these rows alone."""
        return fit(self.features, self.labels, self.probabilities.shape[1])


@dataclass(frozen=True, slots=True)
class ScoredValues(Scored):
    """For a target. `labels` are the strata of its values."""

    values: Floats
    errors: Floats  # each value less its prediction
    margin: float

    @property
    def wrong(self) -> Labels:
        return np.abs(self.errors) > self.margin

    @property
    def residuals(self) -> Floats:
        return (self.errors / self.margin).clip(-1, 1)[:, None]

    @property
    def wild_labels(self) -> bool:
        """Whether most are far from their predictions, as in another unit."""
        far = np.abs(self.errors) > max(THRESHOLD, 2 * self.margin)
        return bool(far @ self.weights > self.weights.sum() / 2)

    @property
    def is_covered(self) -> bool:
        """Whether their intervals hold about as often as they should, whatever the residuals' shape."""
        return bool(self.wrong @ self.weights < 1.5 * (1 - COVERAGE) * self.weights.sum())

    def refit(self) -> Model:
        return fit(self.features, self.values, 0)


@dataclass(frozen=True, slots=True)
class Reference:
    """A model, and how many rows of each class it was fitted to."""

    model: Model
    counts: Floats
    known: Floats  # 1 for each class with enough rows to judge by, and 0 for the others
    error: float = 0.0  # its usual error rate
    noise: float = 0.0  # the variance that privacy has added to its gradient
    idle: float = 0.0  # how many of its features are held by the ridge, for want of rows
    repeats: float = 1.0  # how many rows are worth one independent row

    @property
    def shares(self) -> Floats:
        return (self.counts + 0.5) / (self.counts + 0.5).sum()

    @property
    def loss(self) -> Loss:
        return LogLoss(len(self.counts)) if self.model.margin is None else HuberLoss()

    @property
    def freedom(self) -> float:
        """The model's degrees of freedom."""
        outputs, functions = len(self.model.weights), self.model.feature_map.size
        return outputs * (self.model.width + 1 - self.idle) + FUNCTION_FREEDOM * functions

    @property
    def youth(self) -> float:
        """Those for each row, and more under noise."""
        rows = float(self.counts.sum()) + 1
        return self.repeats * self.freedom / rows * (1 + self.noise / (ROW_VARIANCE * rows))

    def is_of_use(self, rows: Scored) -> bool:
        """Whether it claims to know more of these rows than a fit to noise would. Else none conflict."""
        shares, chances = self.shares, rows.probabilities
        claims = np.vecdot(chances, np.log(chances / shares + 1e-30))
        # Such a fit claims half a chi-square. This is about three of its standard deviations above its mean.
        chance = self.youth * min(0.5 + 2 / self.freedom**0.5, 1.0)
        return bool(claims.mean() > chance - LEAST_USE * (shares @ np.log(shares)))

    def score(self, features: Floats, labels: Labels, weights: Floats | None = None) -> Scored:
        """Scores are tempered as far as the model has too few rows for its weights to be sure."""
        model, shares, scores, youth = self.model, self.shares, self.model.scores(features), self.youth
        strata, unit = self.loss.stratify(labels), model.unit * (1 + youth) ** 0.5
        probabilities = self.loss.probabilities(scores, unit, shares)
        guess_error = 1 - float(shares @ shares)
        if model.margin is None:  # some errors are wrong labels, which come however sure the model is
            wrong = min(WRONG_LABELS * self.error / guess_error, 0.16)
        else:  # a value outside its interval may be anywhere, as where a few amounts stand among zeros
            wrong = min((1 - COVERAGE) / guess_error, 1.0)
        # A model may have rows enough in all, and yet know a rare class's few by heart.
        by_class = np.maximum(youth, self.repeats * self.freedom / len(model.weights) / (4 * self.counts + 4))
        floors = np.maximum(wrong, WRONG_LABELS * np.minimum(by_class, 1.0))
        ranking, probabilities = np.log(probabilities + 1e-30), np.maximum(probabilities, floors * shares)
        weights = self.known[strata] if weights is None else weights * self.known[strata]
        scored = model.scaled(features), strata, probabilities, weights, ranking
        if model.margin is None:
            return Scored(*scored)
        return ScoredValues(*scored, labels, labels - scores[:, 0], model.margin)


def evidence(rows: Scored, shares: Floats) -> Floats:
    """Each row's log-likelihood ratio for a changed rule, under which many labels ignore the model.

    While the model's probabilities hold, the ratios have a mean of 1 whatever the inputs are, and also
    whatever the class shares are. So their logarithms add up to t by chance at most once in e^t tries.
    """
    chances = rows.probabilities[np.arange(len(rows)), rows.labels]
    ratios = np.minimum(1 - UNRELATED + UNRELATED * shares[rows.labels] / chances, WORST_RATIO)
    return np.log(ratios) * (rows.weights > 0)


def conflicts(rows: Scored, earlier: Scored, shares: Floats) -> bool:
    return has_lost_use(rows, earlier, shares) and not excusing_features(rows, earlier).any()


def has_lost_use(rows: Scored, earlier: Scored, shares: Floats) -> bool:
    """Whether the model has lost most of its use on `rows`, beside `earlier` ones from the same source.

    This judges the size of the loss. That it is no chance is for `evidence` to show.
    """
    if not rows.weights.any() or rows.is_covered:
        return False
    if rows.wild_labels:
        return True
    emptied = earlier.is_telling and bool(emptied_features(rows, earlier).any())
    if not earlier.is_telling or (len(rows) > FEW_EARLIER * len(earlier) and not emptied):
        # An unknown source may just be unlike the others. Then the model still ranks its rows well.
        loss, blind = _losses(rows, shares)
        unit, wild = _unit(blind, shares), bool(wild_features(rows.features).any())
        return loss > blind + 0.15 * unit and (wild or _cautious_loss(rows, shares) > blind - 0.02 * unit)
    return is_worse(rows, earlier, shares, emptied)


def excusing_features(rows: Scored, earlier: Scored) -> Labels:
    """Those whose move may be why the model does worse on `rows`. Nothing excuses wild cells."""
    if rows.is_wild or not earlier.is_telling:
        return np.zeros(rows.features.shape[1], bool)
    return moved_features(rows, earlier)


def _unit(blind: float, shares: Floats) -> float:
    return max(blind, float(-shares @ np.log(shares)))


def is_worse(rows: Scored, earlier: Scored, shares: Floats, emptied: bool = False) -> bool:
    """Whether the model does far worse on `rows` than on `earlier` ones."""
    (loss, blind), (loss_before, blind_before) = _losses(rows, shares), _losses(earlier, shares)
    unit = _unit(blind, shares)
    usual = (loss_before + 0.1 * unit) / (blind_before + 0.1 * unit)
    limit = max(usual * blind, loss_before) + (0.15 + 0.3 * abs(1 - usual)) * unit
    if emptied:  # the cause is plain, so a smaller loss will do
        limit = loss_before + 0.15 * unit
    return loss > limit or _rise_by_class(rows, earlier) > 0.5 * unit


def capped_losses(rows: Scored) -> Floats:
    return np.minimum(-np.log(rows.probabilities[np.arange(len(rows)), rows.labels] + 1e-30), WORST_LOSS)


def wild_features(features: Floats) -> Labels:
    """Those that are mostly far beyond their usual range, as in another unit."""
    wild = np.zeros(features.shape[1], bool)
    wild[dense_places(features)] = (np.abs(dense_part(features)) > 2 * LINEAR_RANGE).mean(axis=0) > 0.5
    return wild


def emptied_features(rows: Scored, earlier: Scored) -> Labels:
    """Those that are missing far more often than before, or far less."""
    return np.abs(np.isnan(rows.features).mean(axis=0) - np.isnan(earlier.features).mean(axis=0)) > 0.3


def moved_features(rows: Scored, earlier: Scored) -> Labels:
    """Those that have a new range or category: their mean has moved far, to the edge of the old range."""
    return _moved(squash(np.asarray(rows.features)), squash(np.asarray(earlier.features)))


def moved_classes(rows: Scored, earlier: Scored) -> Labels:
    """Those that have taken over or gone, as in a file that is sorted by class."""
    flags = np.eye(rows.probabilities.shape[1])
    return _moved(flags[rows.labels], flags[earlier.labels])


def _moved(now: Floats, before: Floats) -> Labels:
    spread = np.maximum(before.std(axis=0), 0.1)
    chance = 3.5 * np.sqrt((now.var(axis=0) + spread**2) / min(len(now), len(before)))
    shift = now.mean(axis=0) - before.mean(axis=0)
    moved = np.abs(shift) > np.maximum(NEW_RANGE * spread, chance)
    if moved.any():
        now, before = (np.sort(np.sign(shift[moved]) * part[:, moved], axis=0) for part in (now, before))
        moved[moved] = now[len(now) // 4] >= before[len(before) * 9 // 10]
    return moved


def blame(rows: Scored, model: Model) -> Floats:
    """Each feature's share of the blame for a conflict. A wild feature takes it all."""
    if (wild := wild_features(rows.features)).any():
        return wild / wild.sum()
    own = rows.refit().weights[:, :-1]
    theirs = model.weights[:, : model.width]
    spread = np.std(squash(rows.features), axis=0)
    own, theirs = (spread * w / (np.linalg.norm(spread * w) + 1e-12) for w in (own, theirs))
    gaps = np.square(own - theirs).sum(axis=0)
    return gaps / (gaps.sum() + 1e-12)


def mean_loss(rows: Scored, shares: Floats) -> float:
    """The model's log loss, with the benefit of the rows' own class shares."""
    return _losses(rows, shares)[0]


def _rise_by_class(rows: Scored, earlier: Scored) -> float:
    """By how much the loss exceeds that of earlier rows of the same class. Class shares do not move it."""
    classes = rows.probabilities.shape[1]
    now, before = capped_losses(rows), capped_losses(earlier)
    totals = np.bincount(earlier.labels, earlier.weights, classes)
    usual = np.bincount(earlier.labels, earlier.weights * before, classes) / (totals + 1e-9)
    rises = (now - usual[rows.labels]) * (totals >= MIN_REFERENCE / 2)[rows.labels]
    return float(rises @ rows.weights / rows.weights.sum())


def _cautious_loss(rows: Scored, shares: Floats) -> float:
    """That of a less sure model, which takes each class's level from these rows."""
    logs = rows.ranking - np.average(rows.ranking, axis=0, weights=rows.weights)
    ratios = np.exp(0.2 * logs.clip(-WORST_LOSS, WORST_LOSS))
    return mean_loss(replace(rows, probabilities=ratios * shares), shares)


def _losses(rows: Scored, shares: Floats) -> tuple[float, float]:
    """The mean log loss of the model, and of the rows' own class shares."""
    total = rows.weights.sum()
    own = (np.bincount(rows.labels, rows.weights, len(shares)) + shares) / (total + 1)
    ratios = rows.probabilities / shares
    at = np.arange(len(rows)), rows.labels
    worst = WORST_LOSS - np.log(own[rows.labels])
    loss = min(
        np.minimum(-np.log(_for_shares(ratios, prior)[at]), worst) @ rows.weights for prior in (shares, own)
    )
    return float(loss / total), float(-np.log(own[rows.labels]) @ rows.weights / total)


def _for_shares(probabilities: Floats, factors: Floats) -> Floats:
    weighted = probabilities * factors
    return weighted / weighted.sum(axis=1, keepdims=True)
