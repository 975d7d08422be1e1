"""A model as bytes, for a message or a snapshot."""

import numpy as np

from peer.learning.model import Model
from peer.schema.columns import Schema


def pack_model(model: Model) -> bytes:
    scaling = [] if model.center is None or model.scale is None else [model.center, model.scale]
    head = [model.age] if model.margin is None else [model.age, model.margin]
    return np.concatenate([head, model.weights.ravel(), *scaling]).astype("<f8").tobytes()


def unpack_model(data: bytes, schema: Schema) -> Model:
    """Raises `ValueError`."""
    values = np.frombuffer(data, "<f8")
    shape, start = (schema.outputs, schema.width + 1), 2 if schema.target else 1
    end = start + shape[0] * shape[1]
    weights = values[start:end].reshape(shape)
    margin = float(values[1]) if schema.target else None
    if not (np.abs(values).max() <= 1e30 and values[0] >= 0 and (margin is None or margin >= 1e-9)):
        raise ValueError("not a model")
    if len(values) == end:
        return Model(weights, int(min(values[0], 2**53)), margin=margin)
    center, scale = values[end:].reshape(2, schema.width)
    if scale.min() < 1e-30:
        raise ValueError("not a scale")
    return Model(weights, int(min(values[0], 2**53)), None, center, scale, margin)
