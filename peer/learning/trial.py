"""Whether a new generation of functions would improve a model, on rows that it was not chosen from.

This is a score test. Rows fall into two halves, and the functions are chosen from the first. If the step
that the first half's gradient suggests also lowers the loss of the second, they are of use. Gradients add
up over sites, so the test is as strong as on the pooled rows, however those are dealt.
"""

from dataclasses import replace
from math import inf, sqrt

import numpy as np

from peer.learning.capacity import MAP_PRIOR
from peer.learning.dependence import repeats
from peer.learning.model import Floats, Model, squash
from peer.learning.solver import Problem
from peer.schema.feature_map import Array, FeatureMap, take_inputs

TRIED = 1, 2, 4  # generations. A rule that needs so many will use all the functions that its rows can bear.
FIRST = 2  # of them must be `SURE` and `WORTH` it. A later one, which matters less, need be half as sure.
CLEAR = 1.5  # the merit below which a generation passes, but does not vouch for those after it
VALID = 4.0  # times the rows of a trial, past which its verdict no longer holds
SURE = 3.0  # standard errors
WORTH = 0.015  # of the model's loss, for each of the first: a smaller gain does not pay for a wider model
LEAK = 0.5  # the share of the old functions' or the links' gain that new functions may seem to have
SEPARABLE = 0.4  # of its loss: the pull along a linear model's sign, once it makes hardly any errors
LINKS = np.array([[0.25], [1.0], [3.0]], np.float32)  # log-odds at which the terms of `_links` level off
BLOCK = 512  # rows at a time, which bounds the memory used


def is_needed(feature_map: FeatureMap, growth: float = 1.0) -> bool:
    """For this map's next generation, when the rows have grown so many times since a `CLEAR` pass."""
    return len(feature_map.tags) + 1 in TRIED or growth > VALID


def size(candidate: FeatureMap) -> int:
    """How many terms a half's gradient has for each output."""
    return len(candidate.used) + 1 + len(LINKS) + candidate.size


def gradients(
    model: Model, candidate: FeatureMap, features: Floats, problem: Problem, second: Array
) -> Floats:
    """(halves, outputs, terms). `problem` has these rows under the model's design."""
    loss = problem.loss
    predictions = loss.evaluate(problem.scores(model.weights), problem.targets)[1]
    pulls = loss.gradient(predictions, problem.targets) * problem.weights
    return (np.array([pulls * ~second, pulls * second]) @ _terms(model, candidate, features).T).astype(float)


def merit(
    model: Model,
    candidate: FeatureMap,
    features: Floats,
    problem: Problem,
    halves: Floats,
    thinning: float = 1,
) -> float:
    """The generation's gain, as a multiple of the least that passes."""
    gain, error, loss = outcome(model, candidate, features, problem, halves, thinning)
    if (generation := len(candidate.tags)) <= FIRST:
        return gain / (max(SURE * error, WORTH * generation * loss) + 1e-9)
    # After a gain that is neither large nor very sure, untried generations would mostly fit noise.
    vouches = gain > min(CLEAR * SURE * error, WORTH * FIRST * loss)
    return min(gain / (SURE * error / 2 + 1e-9), inf if vouches else CLEAR)


def outcome(
    model: Model,
    candidate: FeatureMap,
    features: Floats,
    problem: Problem,
    halves: Floats,
    thinning: float = 1,
) -> tuple[float, float, float]:
    """The generation's gain, the standard error of that, and the model's loss.

    `halves` are the `gradients` of the model's rows. The rows given, any of them, show the curvature.
    If the gradients are of a weighted sample, one of its rows stands for at most `thinning`.
    """
    scale = model.age / max(float(problem.weights.sum()), 1e-9)
    problem = replace(problem, weights=problem.weights * scale)
    loss, _, predictions = problem.evaluate(model.weights)
    bends = problem.loss.curvature(predictions)
    if model.margin is None and not model.feature_map.size:
        # A linear model is sure and wrong of outliers. With no curvature there, a step could gain any amount.
        bends = (bends + np.square(problem.loss.gradient(predictions, problem.targets))) / 2
    bends = (bends * problem.weights).mean(axis=0)
    plain = len(candidate.used) + 1
    mapped = plain + len(LINKS)
    old = mapped + model.feature_map.size
    ridge = np.append(np.full(mapped, MAP_PRIOR / 10), np.full(candidate.size, MAP_PRIOR))
    halves = halves.copy()
    halves[..., mapped:old] += MAP_PRIOR * model.weights[:, model.width : -1] / 2
    hessian = np.diag(ridge)
    for at in range(0, len(features), BLOCK):
        terms = _terms(model, candidate, features[at : at + BLOCK]) * np.sqrt(
            bends[at : at + BLOCK], dtype=float
        )
        hessian += terms @ terms.T
    root = np.linalg.cholesky(hessian)
    first, second = (np.linalg.solve(root, half.T) for half in halves)
    gains = 2 * first * second
    squares = np.square(first - second)[old:]
    repeated = repeats(model, problem.loss, features, problem.targets)
    variance = np.square(squares).sum() / 3
    # Both halves of a sample often lack the same few hard rows, so their difference does not show that.
    variance = max(variance, 2 * (thinning - 1) * np.square(first[old:]).sum())
    variance *= _overlap((first - second)[old:])
    # What the model has yet to gain from its own terms does not count. Some of that shows anyway: on rows
    # that a line separates, and where the curvature of all sites' rows is unlike that of these.
    if model.feature_map.size:
        unfitted = LEAK * max(gains[:old].sum(), 0.0)
    else:
        unfitted = _linear_gain(model, candidate, hessian[:plain, :plain], halves)
        unfitted += LEAK * max(gains[plain:mapped].sum(), 0.0)
        if -halves[..., plain].sum() > SEPARABLE * loss:  # so functions could only make the model surer
            unfitted = max(unfitted, gains[old:].sum())
        # The halves' difference is a rough guide, by which one linear rule in 50 would get functions.
        # These rows show how the second half's slope along the very step varies: the sandwich estimate.
        step = np.linalg.solve(root.T, first * (np.arange(len(first)) >= old)[:, None])
        moves = step.T @ _terms(model, candidate, features)
        slopes = (problem.loss.gradient(predictions, problem.targets) * moves).sum(axis=0)
        variance = max(variance, 2 * repeated * np.square(slopes) @ problem.weights)
    overfitted = (1 - 1 / repeated) * squares.sum() / 2  # beyond what the ridge is set for
    return float(gains[old:].sum() - unfitted - overfitted), sqrt(variance), loss


def _overlap(draws: Floats) -> float:
    """How many outputs say the same, from (terms, outputs) `draws` of their noise.

    What one class gains the others lose, so two classes beside a rare third give the same evidence twice.
    """
    squares = np.square(draws)
    # The squared covariances of the outputs, from pairs of different terms only, which leaves no bias.
    covariances = np.square(draws.T @ draws) - squares.T @ squares
    return max(float(covariances.sum() / (covariances.trace() + 1e-300)), 1.0)


def _linear_gain(model: Model, candidate: FeatureMap, hessian: Floats, halves: Floats) -> float:
    """By growing its weights, and along the directions of high curvature. Others are mostly noise."""
    gradient, used = halves.sum(axis=0)[:, : len(hessian)], candidate.used
    weights = model.weights[:, np.append(used.clip(max=model.width), -1)] * np.append(
        used < model.width, True
    )
    growing = np.vdot(gradient, weights) ** 2 / (np.vdot(weights @ hessian, weights) + 1e-9)
    firm = hessian + np.trace(hessian) / len(hessian) * np.eye(len(hessian))
    return float(growing + np.vdot(gradient.T, np.linalg.solve(firm, gradient.T))) / 2


def _terms(model: Model, candidate: FeatureMap, features: Floats) -> Array:
    """The inputs that the functions use, a constant, the links, and the functions."""
    scaled = model.scaled(features)
    inputs = take_inputs(candidate.used, squash(scaled), scaled)
    values = candidate.evaluate(inputs) - candidate.means[:, None].astype(np.float32)
    inputs[:-1][candidate.used >= model.width] = 0  # a missing cell has no linear weight
    return np.vstack((inputs, _links(model, features), values))


def _links(model: Model, features: Floats) -> Array:
    """Curves in the score of a linear model of two classes, and else zeros. Their gain does not count.

    Wrong labels make a linear rule's probabilities level off. Functions can mimic that, but blur the rule.
    """
    if model.feature_map.size or model.margin is not None or len(model.weights) > 1:
        return np.zeros((len(LINKS), len(features)), np.float32)
    return (model.scores(features).T / LINKS).clip(-1, 1).astype(np.float32)
