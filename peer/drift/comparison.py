"""Whether two runs of rows follow different rules, however slightly.

The peers' learner fits one rule to both runs. The evidence is the Bayes factor for giving each run a
correction of its own, against keeping that rule as it is or with the runs' own class shares.

`conflict` asks something else: whether a model has lost so much of its use that a peer should give it up.
It decides here only where the runs have no inputs in common, so that no one rule can be fitted to both.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from peer.drift.conflict import Reference, blame, conflicts, evidence, wild_features
from peer.drift.expansion import affordable_terms, expand, renumber, screen, standardise
from peer.drift.groups import PRIOR_VARIANCE, Outcomes, compare_groups
from peer.drift.jit import kernel
from peer.drift.mosum import critical_value
from peer.learning.dependence import correlation_time
from peer.learning.fit import fit
from peer.learning.loss import Array, LogLoss
from peer.learning.model import Floats, Labels, squash
from peer.learning.solver import Problem, minimise

STRAY = 0.005  # the share of a run's values that may lie outside its range
FALSE_MOVE = 0.15  # a loose bound on the chance that inputs or shares seem to move when they do not
ASSOCIATED = 4.5  # standard errors
HELD_OUT = 4  # the last of so many parts of the earlier run shows how a model fitted to the rest usually does


class Comparison(NamedTuple):
    evidence: float  # nats for two rules against one
    ratios: Floats  # each row's log-likelihood ratio for the later rule against the earlier
    blame: Array  # each column's share of the difference between them, or all 0 if that is not known


class Predictions(NamedTuple):
    """Of a model that has learned none of the rows."""

    labels: Array
    groups: Labels  # of rows that it predicts alike, and is about as sure of
    enough: float  # nats of evidence, beyond which no more is sought


def compare(
    features: Array, labels: Array, split: int, predicted: Predictions | None = None, free_shares: bool = True
) -> Comparison:
    """Rows in time order, of which those from `split` on are the later run.

    With `predicted`, only the chance that these predictions are right may differ.
    With `free_shares`, one rule may have other class shares in each run.
    """
    width, columns = features.shape[1], screen(features, labels)
    values, (present, classes) = standardise(features[:, columns], split), renumber(labels)
    loss, later = LogLoss(max(2, len(present))), (np.arange(len(labels)) >= split).astype(np.intp)
    most = affordable_terms(len(labels), loss.outputs)
    terms, sources = expand(standardise(values), most)
    moved = _any_moved(terms, split)
    if moved and not (kept := ~_bystanders(values, classes, split)).all():
        columns, values = columns[kept], values[:, kept]
        terms, sources = expand(standardise(values), most)
        moved = _any_moved(terms, split)
    if wild_features(values[split:]).any():
        return _peers_test(values, classes, split, loss.classes, columns, width)
    shares = _counts(classes, later, loss.classes) if free_shares else None
    if predicted:
        groups = renumber(predicted.groups)[1]
        guesses = np.minimum(present.searchsorted(predicted.labels), len(present) - 1)
        possible, right = present[guesses] == predicted.labels, predicted.labels == labels

        def against(rule: _Rule) -> Comparison:
            chances = rule.chances[guesses, rule.kinds] * possible
            rows = Outcomes(rule.kinds, right, later, chances, rule.propensities)
            best = max((compare_groups(rows, own) for own in (groups, 0 * groups)), key=itemgetter(0))
            return Comparison(*best, np.zeros(width))

        # Inputs that have not moved explain no change, so the groups' frequencies are rule enough.
        # But new class shares may seem to explain one that a fitted rule shows they do not.
        if not moved:
            found = against(_counted(groups, classes, later, loss.classes, shares))
            if found.evidence > predicted.enough or not _any_moved(loss.targets(classes).T, split):
                return found
        flags = np.eye(groups.max() + 1, dtype=np.float32)[groups]
        design = np.hstack((terms, flags)) if flags.shape[1] <= most else terms
        return against(_fitted(design, classes, later, loss.classes, shares, moved=True))
    rule = _fitted(terms, classes, later, loss.classes, shares, moved)
    nats, ratios, weights = _correct(rule, terms, classes, later)
    # A change in the columns' own weights should not have to pay for every hinge and product as well.
    plain = _correct(rule, terms[:, : len(columns)], classes, later)[0]
    sizes = np.square(weights[:, :-1]).sum(axis=0) * terms.var(axis=0)
    blamed = np.bincount(columns[sources].ravel(), np.tile(sizes / (2 * sizes.sum() + 1e-12), 2), width)
    return Comparison(float(np.logaddexp(nats, plain) - np.log(2)), ratios, blamed)


class _Rule(NamedTuple):
    """One for both runs."""

    chances: Floats  # (classes, kinds)
    kinds: Labels  # each row's. Rows of one kind are in one run, and alike to the rule.
    # A row counts as far as its inputs could have come from the other run (Robinson's partialling out).
    # So a new range of inputs is no evidence, even where the rule fits it badly.
    propensities: Floats  # each row's chance, by its inputs, of being a later one


def _fitted(
    design: Array, labels: Labels, later: Labels, classes: int, shares: Floats | None, moved: bool
) -> _Rule:
    chances = fit(design, labels, classes).probabilities(design).T
    if moved:
        propensities = fit(design, later, 2).probabilities(design)[:, 1].copy()
    else:
        propensities = np.full(len(later), later.mean())
    kinds = np.arange(len(labels))
    return _Rule(_with_shares(chances, later, kinds, shares), kinds, propensities)


def _counted(groups: Labels, labels: Labels, later: Labels, classes: int, shares: Floats | None) -> _Rule:
    counts, kinds = _counts(labels, groups, classes), 2 * groups + later
    chances = (counts / counts.sum(axis=0)).repeat(2, axis=1)
    runs, rows = np.arange(chances.shape[1]) % 2, np.bincount(kinds, minlength=chances.shape[1])
    propensities = (rows[1::2] / (rows[::2] + rows[1::2])).take(groups)
    return _Rule(_with_shares(chances, runs, kinds, shares), kinds, propensities)


def _with_shares(chances: Floats, runs: Labels, kinds: Labels, counts: Floats | None) -> Floats:
    """As they are or, if that fits better, reweighted by the `counts` of each class in each kind's run."""
    if counts is None:
        return chances
    factors = counts / counts.sum(axis=1, keepdims=True)
    reweighted = chances * factors.take(runs, axis=1)
    totals = reweighted.sum(axis=0)
    gain = np.vdot(counts.round(), np.log(factors)) - np.log(totals).take(kinds).sum()
    return reweighted / totals if gain > 0 else chances


def _correct(rule: _Rule, terms: Array, labels: Labels, later: Labels) -> tuple[float, Floats, Floats]:
    """Fit the difference between the runs' rules: the nats for it, each row's ratio, and its weights."""
    loss, logs = LogLoss(len(rule.chances)), np.log(rule.chances + 1e-300).astype(np.float32)
    scores, targets = (logs - logs[0])[-loss.outputs :], loss.targets(labels)
    penalty = np.append(np.full(terms.shape[1], terms.shape[1]), 1) / PRIOR_VARIANCE
    terms = np.hstack((terms, np.ones((len(terms), 1), np.float32)))
    propensities = rule.propensities.astype(np.float32)
    exposure = later.astype(np.float32) - propensities
    problem = Problem(loss, terms * exposure[:, None], targets, np.ones_like(exposure), scores)
    zero = np.zeros((loss.outputs, len(penalty)))
    weights = minimise(problem, zero, penalty, zero)
    difference = weights.astype(np.float32) @ terms.T
    (old, before), (new, after) = (
        loss.evaluate(scores + (run - propensities) * difference, targets) for run in (0, 1)
    )
    predictions = np.where(later, after, before)
    residuals = ((predictions - targets) * difference).sum(axis=0)
    time = correlation_time(residuals - (np.bincount(later, residuals) / np.bincount(later))[later])
    gain = (loss.evaluate(scores, targets)[0] - np.where(later, new, old)).sum() / time
    curvature = problem.hessians(predictions)
    if curvature.ndim == 3:  # the squared diagonal of a Cholesky factor multiplies to the determinant
        curvature = np.linalg.cholesky(curvature + np.diag(penalty)).diagonal(0, 1, 2) ** 2 - penalty
    # The prior, and Occam's factor by Laplace's approximation.
    cost = 0.5 * (np.log1p(curvature / penalty) + penalty * np.square(weights)).sum()
    return float(gain - cost), old - new, weights


def _peers_test(
    values: Floats, labels: Labels, split: int, classes: int, columns: Labels, width: int
) -> Comparison:
    """For runs with no inputs in common, as after a change of unit: whether the old rule has lost its use."""
    learned = split - split // HELD_OUT
    counts = np.bincount(labels[:learned], minlength=classes).astype(float)
    reference = Reference(fit(values[:learned], labels[:learned], classes), counts, np.sign(counts))
    earlier, rows = (reference.score(values[part], labels[part]) for part in np.s_[learned:split, split:])
    usual = evidence(earlier, reference.shares)
    nats = evidence(rows, reference.shares).sum() / correlation_time(usual)
    shares = np.bincount(columns, blame(rows, reference.model), width)
    return Comparison(nats * conflicts(rows, earlier, reference.shares), np.zeros(len(labels)), shares)


def _counts(labels: Labels, groups: Labels, classes: int) -> Array:
    """(classes, groups), a little above 0 throughout."""
    size = groups.max() + 1
    return np.bincount(size * labels + groups, minlength=size * classes).reshape(-1, size) + 0.2 / classes


def _any_moved(terms: Array, split: int) -> bool:
    largest = _largest_step(np.ascontiguousarray(terms.T, np.float32), split)
    return largest > critical_value(terms.shape[1], FALSE_MOVE)


@kernel(fastmath={"reassoc"})
def _largest_step(terms: Array, split: int) -> float:
    """In the mean of any of (terms, rows), in squared standard errors."""
    rows, largest = terms.shape[1], 0.0
    for at in range(len(terms)):
        total = earlier = squares = 0.0
        for row in range(rows):
            value = np.float64(terms[at, row])
            total, squares = total + value, squares + value * value
        for row in range(split):
            earlier += terms[at, row]
        step = (total - earlier) / (rows - split) - earlier / split
        variance = (squares - total * total / rows) / (split * (rows - split))
        largest = max(largest, step * step / max(variance, 1e-10))
    return largest


def _bystanders(values: Floats, labels: Labels, split: int) -> Array:
    """The columns that tell the runs apart but bear on the label in neither, as a counter does.

    Left in, they would excuse any change as a new range of inputs.
    """
    filled, gaps = squash(values.T).T, np.isnan(values)
    apart = _apart(filled, split) | _apart(gaps, split) if gaps.any() else _apart(filled, split)
    for run in np.s_[:split, split:]:
        if apart.any():
            apart[apart] = ~_bears_on_label(
                squash(standardise(values[run])), labels[run], np.flatnonzero(apart)
            )
    return apart


def _apart(values: Array, split: int) -> Array:
    """The columns whose values in one run all lie above those in the other, but for a few."""
    earlier, later = (np.sort(values[run], axis=0) for run in np.s_[:split, split:])
    few, more = int(STRAY * len(earlier)), int(STRAY * len(later))
    return (earlier[-1 - few] < later[more]) | (later[-1 - more] < earlier[few])


def _bears_on_label(values: Floats, labels: Labels, columns: Labels) -> Array:
    """Whether each of `columns` does, alone or in a product with another."""
    members = labels == np.unique(labels)[:, None]
    residuals = members - members.mean(axis=1, keepdims=True)
    partners = np.column_stack((values, np.ones(len(values))))
    found = []
    for column in columns:
        terms = partners * values[:, [column]]
        terms -= terms.mean(axis=0)
        errors = np.sqrt(np.square(residuals) @ np.square(terms) + 1e-9)
        found.append(bool((np.abs(residuals @ terms) > ASSOCIATED * errors).any()))
    return np.array(found)
