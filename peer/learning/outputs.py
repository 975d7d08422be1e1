"""What a model says of some rows, in the user's units."""

import numpy as np

from peer.learning.model import Floats, Labels, Model
from peer.schema.columns import Schema


def outputs(model: Model, schema: Schema, features: Floats) -> Floats:
    """For each row: the classes' probabilities, or a target's value and its interval's low and high ends."""
    if model.margin is None:
        return model.probabilities(features)
    return in_units(model.scores(features) + model.margin * np.array([0.0, -1.0, 1.0]), schema)


def output_width(schema: Schema) -> int:
    return len(schema.classes) or 3


def in_units(labels: Labels, schema: Schema) -> Labels:
    """A target's values, from standardised ones. Classes stay as they are."""
    return schema.target.center + schema.target.scale * labels if schema.target else labels
