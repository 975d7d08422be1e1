"""Each column's contribution to a row's score, by DeepLIFT's rescale rule (Shrikumar et al., 2017).

The score is a class's log-odds against all the others; of two classes, the second's.
For a target it is the value, in the user's units. The reference row has 0 for every input of the model.
"""

from typing import Any

import numpy as np

from peer.learning.model import Floats, Model, squash
from peer.learning.outputs import in_units
from peer.schema.columns import Schema
from peer.schema.feature_map import FeatureMap, take_inputs

# Shapley's share of a product is the integral of its gradient along the straight path between the two rows.
# Gauss's rule at these two points gives that exactly, for up to four factors.
PATH = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
RULED_OUT = -1e300  # a score that gives no chance. With infinity, differences would be NaN


def bases(model: Model, schema: Schema) -> Floats:
    """What the reference row gets, for each output."""
    scores = _reference_scores(model)
    if len(scores) == 1:
        return in_units(scores, schema)
    return scores - np.logaddexp.reduce(_rivals(scores, np.arange(len(scores))), axis=1)


def contributions(model: Model, schema: Schema, features: Floats, outputs: Any) -> Floats:
    """(rows, columns). With its base, a row's add up to the log-odds or value of its entry in `outputs`."""
    weights = model.weights
    if len(weights) > 1:
        weights = weights[outputs] - _rivals_shares(model, features, outputs) @ weights
    return split_score(model, schema, features, weights)


def split_score(model: Model, schema: Schema, features: Floats, weights: Floats) -> Floats:
    """(rows, columns), for other weights of the model's terms: one row of them, or one for each row."""
    feature_map, width, scaled = model.feature_map, model.width, np.asarray(model.scaled(features))
    values = squash(scaled)
    terms = values * weights[:, :width]
    if feature_map.size:
        inputs = take_inputs(feature_map.used, values, scaled, float)
        shares = _multipliers(feature_map, inputs, weights[:, width:-1].T) * inputs[:-1]
        np.add.at(terms.T, feature_map.used % width, shares)  # a missing cell counts for its column
    return unit(schema) * np.add.reduceat(terms, schema.starts, axis=1) + 0.0  # never -0


def unit(schema: Schema) -> float:
    return schema.target.scale if schema.target else 1.0


def _reference_scores(model: Model) -> Floats:
    feature_map, weights = model.feature_map, model.weights
    functions = feature_map.padded[:, -1].clip(0, 1)[feature_map.lineage].prod(axis=0)
    return weights[:, -1] + weights[:, model.width : -1] @ (functions - feature_map.means)


def _rivals(scores: Floats, outputs: Any) -> Floats:
    """The classes' scores, with each of `outputs` ruled out."""
    return np.where(np.arange(scores.shape[-1]) == np.reshape(outputs, (-1, 1)), RULED_OUT, scores)


def _rivals_shares(model: Model, features: Floats, outputs: Any) -> Floats:
    """(rows, classes): how much each other class's score counts against that of a row's entry in `outputs`.

    It is the logarithmic mean of its chances among those classes, at the row and at the reference row.
    With these shares, the mean change of their scores is exactly the change of their log-sum-exp.
    """
    rivals = (_rivals(scores, outputs) for scores in (model.scores(features), _reference_scores(model)))
    here, there = (scores - np.logaddexp.reduce(scores, axis=1, keepdims=True) for scores in rivals)
    gap = np.maximum(np.abs(here - there), 1e-30)
    means = np.exp(np.maximum(here, there)) * -np.expm1(-gap) / gap
    return means / means.sum(axis=1, keepdims=True)


def _multipliers(feature_map: FeatureMap, inputs: Floats, weights: Floats) -> Floats:
    """(inputs, rows): the change of score for each unit of an input."""
    slopes, offsets = feature_map.matrix[:, :-1], feature_map.matrix[:, -1:]
    rise, start = slopes @ inputs[:-1], offsets.clip(0, 1)
    change = (rise + offsets).clip(0, 1) - start
    gradient = sum(_gradient(feature_map, start + point * change, weights) for point in PATH) / len(PATH)
    return slopes.T @ (gradient * np.divide(change, rise, out=np.zeros_like(rise), where=rise != 0))


def _gradient(feature_map: FeatureMap, ramps: Floats, weights: Floats) -> Floats:
    """Of the score in each ramp, by backpropagation."""
    functions, gradient = ramps.copy(), weights + np.zeros_like(ramps)
    for own, parents in feature_map.products:
        functions[own] *= functions[parents]
    for own, parents in reversed(feature_map.products):
        firsts = np.flatnonzero(np.diff(parents, prepend=-1))
        gradient[parents[firsts]] += np.add.reduceat(gradient[own] * ramps[own], firsts)
        gradient[own] *= functions[parents]
    return gradient
