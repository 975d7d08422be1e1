"""A generation of functions that one site adds to the shared map, for what only its own rows show.

The shared map may have been found in other sites' rows, which say little of where this one's lie.
"""

from dataclasses import replace

import numpy as np

from peer.learning import search, trial
from peer.learning.capacity import FIRST_GENERATION, capacity
from peer.learning.loss import Loss
from peer.learning.model import Floats, Labels, Model
from peer.learning.solver import Problem, minimise
from peer.learning.sparse import dense_part
from peer.schema.feature_map import MAX_GENERATIONS, Array, FeatureMap

PRIOR = 3.0  # the ridge on their weights: firmer than the shared map's, as the same rows chose them


def has_room(feature_map: FeatureMap, rows: float, classes: int) -> bool:
    """Whether the rule is known to be non-linear, and the site's rows alone could bear a larger map."""
    fits = feature_map.size + FIRST_GENERATION <= capacity(rows, classes)
    return fits and 0 < len(feature_map.tags) < MAX_GENERATIONS


def find(model: Model, loss: Loss, features: Floats, labels: Labels, weights: Array) -> FeatureMap:
    """The model's map, with one more generation if that surely does better on unseen rows."""
    problem = Problem(loss, model.design(features), loss.targets(labels), weights)
    second, model = trial.second_half(np.arange(len(labels))), replace(model, age=len(labels))
    first_half = replace(problem, weights=weights * ~second)
    grown = search.grow(model, features, first_half, FIRST_GENERATION, 1, np.random.default_rng(0))
    if grown is model.feature_map:
        return grown
    halves = trial.gradients(model, grown, features, problem, second)
    gain, error, _ = trial.outcome(model, grown, features, problem, halves)
    return grown if gain > trial.SURE * error else model.feature_map


def fitted(
    model: Model, grown: FeatureMap, loss: Loss, features: Floats, labels: Labels, weights: Array
) -> Model:
    """The model with that map's further functions. Only their weights and the bias are fitted."""
    if not (added := grown.size - model.feature_map.size):
        return model
    offsets, model = model.scores(features).T.astype(np.float32), model.on(grown)
    terms = dense_part(model.design(features))[:, -added - 1 :]
    problem = Problem(loss, terms, loss.targets(labels), weights, offsets)
    start = np.zeros((loss.outputs, added + 1))
    model.weights[:, -added - 1 :] += minimise(problem, start, np.full(added + 1, PRIOR), start, steps=40)
    return model
