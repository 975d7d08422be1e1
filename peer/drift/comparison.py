"""Whether two runs of rows follow different rules, however slightly.

The peers' learner fits one rule to both runs. The evidence is the Bayes factor for giving each run a
correction of its own, against keeping that rule as it is or with the runs' own class shares.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from peer.drift.conflict import Reference, Scored, blame, conflicts, evidence, wild_features
from peer.drift.expansion import affordable_terms, expand, renumber, screen, standardise
from peer.learning.fit import fit
from peer.learning.loss import Array, LogLoss
from peer.learning.model import Floats, Labels, squash, to_probabilities
from peer.learning.solver import Problem, minimise

PRIOR_VARIANCE = 4.0  # of the change in a row's log-odds
CHANGED_SHARE = 0.3  # the prior chance that a change touches a given group of rows
STRAY = 0.005  # the share of a run's values that may lie outside its range
MOVED = 3.0  # standard errors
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


def compare(features: Array, labels: Array, split: int, predicted: Predictions | None = None) -> Comparison:
    """Rows in time order, of which those from `split` on are the later run.

    With `predicted`, only the chance that these predictions are right may differ. That has far fewer
    weights than a whole rule, and so is settled by far fewer rows.
    """
    width, columns = features.shape[1], screen(features, labels)
    values, (present, classes) = standardise(features[:, columns], slice(split)), renumber(labels)
    loss, later = LogLoss(max(2, len(present))), (np.arange(len(labels)) >= split).astype(np.intp)
    kept = ~_bystanders(values, classes, split)
    columns, values, most = columns[kept], values[:, kept], affordable_terms(len(labels), loss.outputs)
    if wild_features(Scored(values[split:], classes[split:], np.empty(0), np.empty(0))).any():
        return _peers_test(values, classes, split, loss.classes, columns, width)
    terms, sources = expand(standardise(values), most)
    groups = renumber(predicted.groups)[1] if predicted else 0 * later
    flags = (groups == np.arange(groups.max() + 1)[:, None]).T.astype(np.float32)
    design = np.hstack((terms, flags)) if predicted and flags.shape[1] <= most else terms
    # Inputs and shares that have not moved cannot explain a change. Then only the groups need fitting.
    targets = loss.targets(classes)
    moved = _any_moved(terms, split) or _any_moved(targets.T, split)
    if moved or not predicted:
        pooled = fit(design, classes, loss.classes).scores(design).T
    else:
        pooled = _as_scores(np.log(_counts(classes, groups, loss.classes)), loss).take(groups, axis=1)
    # A row counts as far as its inputs could have come from the other run (Robinson's partialling out).
    # So a new range of inputs is no evidence, even where the pooled rule fits it badly.
    if moved:
        propensity = fit(design, later, 2).probabilities(design)[:, 1]
    else:
        propensity = (np.bincount(groups, later) / np.bincount(groups))[groups]
    counts = _counts(classes, later, loss.classes)
    reweighted = pooled + _as_scores(np.log(counts / counts.sum(axis=1, keepdims=True)), loss).take(
        later, axis=1
    )
    null: Array = min(
        (pooled.astype(np.float32), reweighted.astype(np.float32)),
        key=lambda scores: loss.evaluate(scores, targets)[0].sum(),
    )
    ones, runs = np.ones((len(labels), 1), np.float32), (later, propensity.astype(np.float32))
    if predicted:
        chance = (to_probabilities(null.T).T * (present[:, None] == predicted.labels)).sum(axis=0)
        odds = np.log((chance + 1e-4) / (1 - chance + 1e-4))[None]
        right = _Null(LogLoss(2), (predicted.labels == labels)[None], odds, *runs)
        return Comparison(*max(map(right.test_groups, (flags, ones)), key=itemgetter(0)), np.zeros(width))
    penalty = np.append(np.full(terms.shape[1], terms.shape[1]), 1) / PRIOR_VARIANCE
    found = _Null(loss, targets, null, *runs).correct(np.hstack((terms, ones)), penalty)
    sizes = np.square(found.weights[:, :-1]).sum(axis=0) * terms.var(axis=0)
    shares = np.bincount(columns[sources].ravel(), np.tile(sizes / (2 * sizes.sum() + 1e-12), 2), width)
    return Comparison(float(found.gains.sum() - found.costs.sum()), found.ratios, shares)


class _Correction(NamedTuple):
    weights: Floats
    gains: Floats  # each row's, in nats, discounted as far as rows depend on their neighbours
    costs: Floats  # each term's, in nats: its prior, and Occam's factor by Laplace's approximation
    ratios: Floats


class _Null(NamedTuple):
    """One rule's scores for both runs."""

    loss: LogLoss
    targets: Array
    scores: Array
    later: Labels
    propensity: Array

    def correct(self, terms: Array, penalty: Floats) -> _Correction:
        """Fit the difference between the runs' rules."""
        loss, targets, scores, later, propensity = self
        exposure = later.astype(np.float32) - propensity
        problem = Problem(loss, terms * exposure[:, None], targets, np.ones_like(exposure), scores)
        zero = np.zeros((loss.outputs, len(penalty)))
        weights = minimise(problem, zero, penalty, zero)
        difference = weights.astype(np.float32) @ terms.T
        (old, before), (new, after) = (
            loss.evaluate(scores + (run - propensity) * difference, targets) for run in (0, 1)
        )
        predictions = np.where(later, after, before)
        residuals = ((predictions - targets) * difference).sum(axis=0)
        time = correlation_time(residuals - (np.bincount(later, residuals) / np.bincount(later))[later])
        gains = (loss.evaluate(scores, targets)[0] - np.where(later, new, old)) / time
        curvature = problem.hessians(predictions)
        if curvature.ndim == 3:  # the squared diagonal of a Cholesky factor multiplies to the determinant
            curvature = np.linalg.cholesky(curvature + np.diag(penalty)).diagonal(0, 1, 2) ** 2 - penalty
        costs = 0.5 * (np.log1p(curvature / penalty) + penalty * np.square(weights)).sum(axis=0)
        return _Correction(weights, gains, costs, old - new)

    def test_groups(self, flags: Array) -> tuple[float, Floats]:
        """The evidence and the ratios, if each group of rows may or may not have changed."""
        found = self.correct(flags, np.full(flags.shape[1], 1 / PRIOR_VARIANCE))
        changed = np.log(CHANGED_SHARE) + found.gains @ flags - found.costs
        return float(np.logaddexp(changed, np.log(1 - CHANGED_SHARE)).sum()), found.ratios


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


def correlation_time(series: Floats) -> float:
    """How many rows are worth one independent row, by Geyer's initial positive sequence."""
    centred, size = series - series.sum() / max(len(series), 1), len(series) // 2 * 2
    if centred[1:] @ centred[:-1] * np.sqrt(size) <= 3 * (centred @ centred):  # within chance at lag 1
        return 1.0
    covariances = np.fft.irfft(np.square(np.abs(np.fft.rfft(centred, 2 << size.bit_length()))))[:size]
    pairs = covariances[::2] + covariances[1::2]
    return max(1.0, 2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() / covariances[0] - 1)


def _counts(labels: Labels, groups: Labels, classes: int) -> Array:
    """(classes, groups), a little above 0 throughout."""
    size = groups.max() + 1
    return np.bincount(size * labels + groups, minlength=size * classes).reshape(-1, size) + 0.2 / classes


def _as_scores(log_odds: Floats, loss: LogLoss) -> Floats:
    return (log_odds - log_odds[0])[-loss.outputs :]


def _any_moved(terms: Array, split: int) -> bool:
    steps = terms[split:].mean(axis=0) - terms[:split].mean(axis=0)
    return bool(
        (steps**2 > MOVED**2 * terms.var(axis=0) * (1 / split + 1 / (len(terms) - split)) + 1e-9).any()
    )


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
