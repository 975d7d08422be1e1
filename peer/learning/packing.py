"""A model as bytes, for a message or a snapshot."""

import msgspec
import numpy as np

from peer.learning.model import Model
from peer.schema.columns import Schema
from peer.schema.feature_map import FeatureMap


def pack_model(model: Model) -> bytes:
    scaling = [] if model.center is None or model.scale is None else [model.center, model.scale]
    head = [model.age] if model.margin is None else [model.age, model.margin]
    numbers = np.concatenate([head, model.weights.ravel(), *scaling]).astype("<f8").tobytes()
    return msgspec.msgpack.encode((numbers, model.feature_map.pack()))


def unpack_model(data: bytes, schema: Schema) -> Model:
    """Raises `ValueError`."""
    try:
        numbers, functions = msgspec.msgpack.decode(data, type=tuple[bytes, bytes])
    except msgspec.DecodeError:
        raise ValueError("not a model") from None
    values, feature_map = np.frombuffer(numbers, "<f8"), FeatureMap.unpack(functions, schema.width)
    shape, start = (schema.outputs, schema.width + feature_map.size + 1), 2 if schema.target else 1
    end = start + shape[0] * shape[1]
    weights = values[start:end].reshape(shape)
    margin = float(values[1]) if schema.target else None
    if not (np.abs(values).max() <= 1e30 and values[0] >= 0 and (margin is None or margin >= 1e-9)):
        raise ValueError("not a model")
    model = Model(weights, int(min(values[0], 2**53)), margin=margin, feature_map=feature_map)
    if len(values) > end:
        model.center, model.scale = values[end:].reshape(2, schema.width)
        if values[-schema.width :].min() < 1e-30:
            raise ValueError("not a scale")
    return model
