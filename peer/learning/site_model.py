"""A site's own model: the shared one, adjusted as far as the site's rows show that it differs."""

from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np

from peer.learning.intervals import freedom
from peer.learning.loss import FARTHEST, THRESHOLD, Array, Loss
from peer.learning.model import Floats
from peer.learning.solver import Problem, minimise
from peer.learning.sparse import square_lengths

BIAS_VARIANCE = 4.0  # of a site's base rate, in log-odds
# Ways in which a site may differ: how much of the shared weights holds there, and the variance of the rest
# of a row's score. The last resort is the site's rows alone, under a standard normal prior.
PRIORS = ((1.0, 0.0), (1.0, 0.3), (0.8, 3.0))
HOPELESS = 5.0  # nats behind the best so far, past which looser priors are not tried
SOFTNESS = 2.5  # nats: no prior is quite right, and then a blend does better than the likeliest
MANY_SITES = 10  # past which some will seem to differ by chance, so being alike gets the better odds
FAR = 3.0  # times a typical row's length


class SiteFit(NamedTuple):
    weights: Floats
    follow: float  # how far they should follow later changes of the shared ones
    freedom: float  # the degrees of freedom that the site's rows have had
    kept: float  # how much of the shared model holds at the site


def tame(design: Array, sizes: Floats) -> Array:
    """Row weights that keep a few rows far from all others from turning the model."""
    return np.minimum(1, FAR**2 * float(sizes.sum()) / square_lengths(design))


def unseen_offsets(loss: Loss, labels: Array) -> Array:
    """(outputs, 1) offsets that rule out the classes which `labels` lack, so that no row pulls on them."""
    if not loss.classes:
        return np.zeros((1, 1), np.float32)
    offsets = np.where(np.isin(np.arange(loss.classes), labels), 0, -50).astype(np.float32)[:, None]
    return offsets if loss.outputs > 1 else offsets[1:] - offsets[0]


def fit_alone(problem: Problem) -> tuple[Floats, float, float]:
    """Weights, their log evidence, and their degrees of freedom."""
    variances = np.append(np.ones(problem.design.shape[1] - 1), BIAS_VARIANCE)
    return _laplace(problem, np.zeros((problem.loss.outputs, len(variances))), variances)


def adjust(
    problem: Problem, labels: Array, shared: Floats, sizes: Floats, share: float, unit: float, sites: int
) -> SiteFit:
    """Bayesian model averaging over `PRIORS`, for a loss in nats and a shared model with this `unit`.

    `share` is the part of the shared model's rows that are these ones. A class that the site has never
    labelled keeps its weights. The problem's offsets are the scores of the shared model's feature map.
    """
    seen = np.isin(np.arange(problem.loss.classes), labels)
    if seen.sum() == 1:
        return SiteFit(shared, 1.0, 0.0, 1.0)
    unseen = unseen_offsets(problem.loss, labels)
    curved = np.zeros((1, 1), np.float32) if problem.offsets is None else problem.offsets

    def keeping(kept: float) -> Problem:
        return replace(problem, offsets=kept * curved + unseen)

    odds = 1 + (sites / MANY_SITES) ** 2
    fits = [(shared, SOFTNESS * log(odds) - keeping(1).evaluate(shared)[0], 1.0, 0.0, 1.0)]
    for kept, variance in PRIORS:
        variances = np.append(np.full(len(sizes) - 1, variance / sizes.sum() + 1e-6), BIAS_VARIANCE)
        kept = kept if seen.all() else 1.0
        weights, evidence, degrees = _laplace(keeping(kept), kept * shared, unit**2 * variances)
        fits.append((weights, evidence, kept / (1 + variance), degrees, kept))
        if variance and evidence < max(fit[1] for fit in fits) - HOPELESS and share < 0.15:
            break
    else:
        if seen.all():
            weights, evidence, degrees = fit_alone(keeping(0))
            fits.append((weights, evidence, 0.0, degrees, 0.0))
    candidates, evidences, follows, freedoms, kepts = map(np.array, zip(*fits, strict=True))
    # The shared model has seen these rows, and so has used some of the same freedom for nothing.
    evidences += share * freedoms
    chances = np.exp((evidences - evidences.max()) / SOFTNESS)
    chances /= chances.sum()
    return SiteFit(
        np.tensordot(chances, candidates, 1), *(float(chances @ part) for part in (follows, freedoms, kepts))
    )


def tail_mean(problem: Problem, weights: Floats) -> float:
    """The part of a target's mean that Huber's loss leaves out, as where a few large amounts make up much.

    It is shrunk as by James and Stein, so one wild value adds nothing. Values past `FARTHEST` are left out.
    """
    residuals = (problem.targets - problem.scores(weights))[0] * (np.abs(problem.targets[0]) < FARTHEST)
    excess = problem.weights * (residuals - residuals.clip(-THRESHOLD, THRESHOLD))
    total, variance = float(excess.sum()), float(excess @ excess)
    return (total - variance / total) / float(problem.weights.sum()) if total**2 > variance else 0.0


def _laplace(problem: Problem, centre: Floats, variances: Floats) -> tuple[Floats, float, float]:
    weights = minimise(problem, centre, 1 / variances, centre, steps=40)
    loss, _, predictions = problem.evaluate(weights)
    hessians = problem.hessians(predictions)
    if hessians.ndim == 2:
        volume = np.log1p(hessians * variances).sum()
    else:
        volume = np.linalg.slogdet(np.eye(len(variances)) + hessians * variances)[1].sum()
        hessians = hessians.diagonal(0, 1, 2)
    cost = float(volume + (np.square(weights - centre) / variances).sum()) / 2
    return weights, -loss - cost, freedom(hessians * variances)
