"""A model as bytes, for a message or a snapshot."""

import numpy as np

from peer.learning.model import Model, outputs_for
from peer.schema.columns import Schema


def pack_model(model: Model) -> bytes:
    scaling = [] if model.center is None or model.scale is None else [model.center, model.scale]
    return np.concatenate([[model.age], model.weights.ravel(), *scaling]).astype("<f8").tobytes()


def unpack_model(data: bytes, schema: Schema) -> Model:
    """Raises `ValueError`."""
    values = np.frombuffer(data, "<f8")
    shape = outputs_for(len(schema.classes)), schema.width + 1
    end = 1 + shape[0] * shape[1]
    weights = values[1:end].reshape(shape)
    if not (np.abs(values).max() <= 1e30 and values[0] >= 0):
        raise ValueError("not a model")
    if len(values) == end:
        return Model(weights, int(min(values[0], 2**53)))
    center, scale = values[end:].reshape(2, schema.width)
    if scale.min() < 1e-30:
        raise ValueError("not a scale")
    return Model(weights, int(min(values[0], 2**53)), None, center, scale)
