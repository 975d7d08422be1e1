"""Each column's contribution to a row's score, by DeepLIFT's rescale rule (Shrikumar et al., 2017).

For two classes the one score is the second's log-odds. For more, it is a class's less the mean of all.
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


def bases(model: Model, schema: Schema) -> Floats:
    """The scores of the reference row."""
    feature_map, weights = model.feature_map, centred(model)
    functions = feature_map.padded[:, -1].clip(0, 1)[feature_map.lineage].prod(axis=0)
    return in_units(weights[:, -1] + weights[:, model.width : -1] @ (functions - feature_map.means), schema)


def contributions(model: Model, schema: Schema, features: Floats, outputs: Any) -> Floats:
    """(rows, columns). With its base, a row's add up to the score of its entry in `outputs`."""
    feature_map, width, scaled = model.feature_map, model.width, np.asarray(model.scaled(features))
    weights, values = np.atleast_2d(centred(model)[outputs]), squash(scaled)
    terms = values * weights[:, :width]
    if feature_map.size:
        inputs = take_inputs(feature_map.used, values, scaled, float)
        shares = _multipliers(feature_map, inputs, weights[:, width:-1].T) * inputs[:-1]
        np.add.at(terms.T, feature_map.used % width, shares)  # a missing cell counts for its column
    return unit(schema) * np.add.reduceat(terms, schema.starts, axis=1)


def centred(model: Model) -> Floats:
    return model.weights if len(model.weights) == 1 else model.weights - model.weights.mean(axis=0)


def unit(schema: Schema) -> float:
    return schema.target.scale if schema.target else 1.0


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
