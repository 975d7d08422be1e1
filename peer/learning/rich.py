"""The kind of model that peers serve, of one batch of rows: with a feature map, if that does better."""

from dataclasses import replace

import numpy as np

from peer.learning import dependence, intervals, search, trial
from peer.learning.capacity import MAP_PRIOR, capacity, next_generation
from peer.learning.fit import BIAS_PENALTY, PENALTY, fit
from peer.learning.loss import loss_for
from peer.learning.model import Floats, Labels, Model
from peer.learning.solver import Problem, minimise
from peer.schema.feature_map import MAX_FUNCTIONS


def fit_rich(
    features: Floats,
    labels: Labels,
    classes: int,
    row_weights: Floats | None = None,
    most_functions: int = MAX_FUNCTIONS,
) -> Model:
    """As `fit`, for features of about unit scale. Time and memory grow with rows times functions."""
    model, rng = fit(features, labels, classes, row_weights), np.random.default_rng(0)
    loss, rows = loss_for(classes), len(labels)
    weights = (np.ones(rows) if row_weights is None else row_weights).astype(np.float32)
    most = min(capacity(rows, classes), most_functions)

    def problem(model: Model, part: Labels | slice = slice(None)) -> Problem:
        return Problem(loss, model.design(features[part]), loss.targets(labels[part]), weights[part])

    second, merit = dependence.second_half(model, features, np.arange(rows)), 0.0
    while count := next_generation(model.feature_map, most, rows):
        tried = trial.is_needed(model.feature_map) or merit <= trial.CLEAR
        part = np.sort(rng.permutation(rows)[: search.MAX_ROWS])
        searched = problem(model, part)
        if tried:
            searched.weights *= ~second[part]
        grown = search.grow(model, features[part], searched, count, 1, rng)
        if grown is model.feature_map:
            break
        if tried:
            blocks = [slice(at, at + search.MAX_ROWS) for at in range(0, rows, search.MAX_ROWS)]
            halves = [
                trial.gradients(model, grown, features[at], problem(model, at), second[at]) for at in blocks
            ]
            merit = trial.merit(model, grown, features[part], problem(model, part), np.sum(halves, axis=0))
            if merit <= 1:
                break
        model = model.on(grown)
        ridge = np.repeat([PENALTY, MAP_PRIOR, BIAS_PENALTY], [model.width, grown.size, 1])
        last = not next_generation(grown, most, rows)
        whole = problem(model)
        found = minimise(whole, np.zeros_like(model.weights), ridge, model.weights, 40 if last else 6)
        model = replace(model, weights=found)
        if not classes:
            freedom = intervals.freedom(whole.diagonals(whole.scores(found)) / ridge)
            model.margin = intervals.margin(whole, found, freedom / rows)
        del whole  # before the next one is made
    return model
