"""A generation of functions that one site adds to the shared map, for what only its own rows show.

The shared map may have been found in other sites' rows, which say little of where this one's lie.
"""

import numpy as np

from peer.learning import dependence, search, trial
from peer.learning.capacity import FIRST_GENERATION, capacity
from peer.learning.loss import Loss
from peer.learning.model import Floats, Labels, Model
from peer.learning.site_model import unseen_offsets
from peer.learning.solver import TOLERANCE, Problem, minimise
from peer.learning.sparse import dense_part
from peer.schema.feature_map import MAX_GENERATIONS, Array, FeatureMap

PRIOR = 3.0  # the ridge on their weights: firmer than the shared map's, as the same rows chose them


def has_room(feature_map: FeatureMap, rows: float, classes: int) -> bool:
    """Whether the rule is known to be non-linear, and the site's rows alone could bear a larger map."""
    fits = feature_map.size + FIRST_GENERATION <= capacity(rows, classes)
    return fits and 0 < len(feature_map.tags) < MAX_GENERATIONS


def find(model: Model, loss: Loss, features: Floats, labels: Labels, weights: Array) -> FeatureMap:
    """The model's map, with one more generation if that surely does better on unseen rows.

    Half of the rows choose and fit the functions, and the others judge that very fit. The shared map's
    score test would not do: it also counts what the old weights gain, which `fitted` leaves as they are.
    """
    targets, unseen = loss.targets(labels), unseen_offsets(loss, labels)
    second = dependence.second_half(model, features, np.arange(len(labels)))
    first_half = Problem(loss, model.design(features), targets, weights * ~second, unseen)
    grown = search.grow(model, features, first_half, FIRST_GENERATION, 1, np.random.default_rng(0))
    candidate = fitted(model, grown, loss, features, labels, first_half.weights)
    before, after = (loss.evaluate(one.scores(features).T + unseen, targets)[0] for one in (model, candidate))
    gains = ((before - after) * weights)[second]
    return grown if gains.sum() > trial.SURE * np.linalg.norm(gains) + TOLERANCE else model.feature_map


def fitted(
    model: Model, grown: FeatureMap, loss: Loss, features: Floats, labels: Labels, weights: Array
) -> Model:
    """The model with that map's further functions. Only their weights and the bias are fitted.

    A class that the site has never labelled keeps its weights.
    """
    if not (added := grown.size - model.feature_map.size):
        return model
    offsets, model = model.scores(features).T.astype(np.float32), model.on(grown)
    terms = dense_part(model.design(features))[:, -added - 1 :]
    problem = Problem(loss, terms, loss.targets(labels), weights, offsets + unseen_offsets(loss, labels))
    start = np.zeros((loss.outputs, added + 1))
    model.weights[:, -added - 1 :] += minimise(problem, start, np.full(added + 1, PRIOR), start, steps=40)
    return model
