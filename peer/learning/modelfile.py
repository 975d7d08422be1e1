"""The model file: a model and the schema that gives its weights their meaning, as versioned JSON."""

from typing import Annotated

import msgspec
import numpy as np

from peer.learning.encode import feature_codes
from peer.learning.model import Floats, Model
from peer.learning.sparse import NONE
from peer.schema.columns import Column, Schema
from peer.schema.feature_map import FUNCTION, MAX_FUNCTIONS, MAX_GENERATIONS, NO_PARENT, FeatureMap
from peer.schema.names import Spellings, listing

FORMAT = "driftpeer-model"
VERSION = 2  # the latest. A file that version 1 can express is written as that.
NEW_CLASS_HANDICAP = 4.0  # log-odds by which a class that the model never saw trails the average one

_Number = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]  # fits the float32 of a message
_Input = Annotated[int, msgspec.Meta(ge=0, lt=2**16)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class ModelFileError(ValueError):
    pass


class _Header(msgspec.Struct):
    format: str
    version: int


class _Function(msgspec.Struct):
    """A `FeatureMap`'s."""

    inputs: tuple[_Input, _Input, _Input, _Input]
    slopes: tuple[_Number, _Number, _Number, _Number]
    offset: _Number
    parent: Annotated[int, msgspec.Meta(ge=NO_PARENT, lt=MAX_FUNCTIONS)]
    mean: _Number
    generation: Annotated[int, msgspec.Meta(ge=0, lt=MAX_GENERATIONS)]


class _File(_Header):
    schema: Schema
    age: _Count
    ttl: _Count | None
    weights: list[list[_Number]]
    center: list[_Number] | None
    scale: list[Annotated[float, msgspec.Meta(ge=1e-30, le=1e30)]] | None
    margin: Annotated[float, msgspec.Meta(ge=1e-9, le=1e30)] | msgspec.UnsetType = msgspec.UNSET
    functions: list[_Function] | msgspec.UnsetType = msgspec.UNSET


def dump_model(model: Model, schema: Schema) -> bytes:
    center, scale = (None if part is None else part.tolist() for part in (model.center, model.scale))
    ttl = None if model.ttl is None else int(model.ttl)
    file = _File(FORMAT, 1, schema, int(model.age), ttl, model.weights.tolist(), center, scale)
    if model.margin is not None:
        file.version, file.margin = VERSION, float(model.margin)
    if model.feature_map.size:
        columns = (model.feature_map.functions[name].tolist() for name in _Function.__struct_fields__)
        file.version, file.functions = VERSION, list(map(_Function, *columns))
    return msgspec.json.encode(file) + b"\n"


def load_model(data: bytes) -> tuple[Model, Schema]:
    try:
        header = msgspec.json.decode(data, type=_Header)
        if header.format != FORMAT:
            raise ModelFileError("not a driftpeer model file")
        if not 1 <= header.version <= VERSION:
            raise ModelFileError(
                f"the model file has version {header.version}; this driftpeer reads up to {VERSION}"
            )
        file = msgspec.json.decode(data, type=_File)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ModelFileError(f"not a valid driftpeer model file: {error}") from None
    outputs, width = file.schema.outputs, file.schema.width
    try:
        functions = np.array(
            [msgspec.structs.astuple(function) for function in file.functions or ()], FUNCTION
        )
        feature_map = FeatureMap.unpack(functions.tobytes(), width)
    except ValueError:
        raise ModelFileError(
            "the model file's functions are not those of a feature map for its schema"
        ) from None
    terms = width + feature_map.size + 1
    if [len(row) for row in file.weights] != [terms] * outputs:
        raise ModelFileError(f"the model file's schema needs {outputs} x {terms} weights")
    if bool(file.margin) != bool(file.schema.target):
        raise ModelFileError("a model file has a margin if it has a target, and not otherwise")
    model = Model(
        np.array(file.weights), file.age, file.ttl, margin=file.margin or None, feature_map=feature_map
    )
    if file.center is not None or file.scale is not None:
        if not len(file.center or ()) == len(file.scale or ()) == width:
            raise ModelFileError(f"the model file's center and scale need {width} numbers each")
        model.center, model.scale = np.array(file.center), np.array(file.scale)
    return model, file.schema


def adapt(model: Model, old: Schema, new: Schema) -> Model:
    """`model`, for rows encoded by `new`. Columns, categories and classes are matched by name.

    A column that only `new` has gets no weight, one that only `old` has counts as missing, and
    a class that only `new` has is never predicted. A change of scaling changes no prediction.
    """
    if old.fingerprint == new.fingerprint:
        return model
    old_center = np.zeros(old.width) if model.center is None else model.center
    old_scale = np.ones(old.width) if model.scale is None else model.scale
    weights = np.column_stack((np.zeros((len(model.weights), new.width)), model.weights[:, old.width :]))
    center, scale = np.zeros(new.width), np.ones(new.width)
    pairs = _shared_features(old, new)
    if not pairs:
        raise ModelFileError(f"the model's columns ({listing(old.names)}) are not among {listing(new.names)}")
    for source, was, target, now in pairs:
        weights[:, target] = model.weights[:, source]
        center[target] = (was.center - now.center + old_center[source] * was.scale) / now.scale
        scale[target] = old_scale[source] * was.scale / now.scale
    if old.target and new.target and model.margin is not None:
        ratio = old.target.scale / new.target.scale
        weights *= ratio
        weights[:, -1] += (old.target.center - new.target.center) / new.target.scale
        adapted = Model(weights, model.age, model.ttl, margin=model.margin * ratio)
    elif old.target or new.target:
        kinds = ("a number", "a class") if old.target else ("a class", "a number")
        raise ModelFileError("the model predicts {}, and the cluster {}".format(*kinds))
    else:
        adapted = Model(_for_classes(weights, old, new), model.age, model.ttl)
    if model.feature_map.size:
        places = {source: target for source, _, target, _ in pairs}
        adapted.feature_map = model.feature_map.renumbered(places, old.width, new.width)
    if center.any() or (scale != 1).any():
        adapted.center, adapted.scale = center, scale
    return adapted


def _shared_features(old: Schema, new: Schema) -> list[tuple[int, Column, int, Column]]:
    """For each feature of `new` that `old` has: its index and column in `old`, then in `new`."""
    known = Spellings(old.names, zip(old.starts, old.columns, strict=True))
    pairs = []
    for target, now in zip(new.starts, new.columns, strict=True):
        source, was = known.find(now.name) or (0, None)
        if was is None or _layout(was) != _layout(now):
            continue
        offsets = _category_offsets(was, now) if now.kind == "category" else range(now.width)
        pairs += [
            (source + offset, was, target + at, now) for at, offset in enumerate(offsets) if offset != NONE
        ]
    return pairs


def _layout(column: Column) -> object:
    """Equal for two columns if the weights of one can be carried over to the other."""
    return column.kind if column.kind == "category" else (column.parts, column.width)


def _category_offsets(was: Column, now: Column) -> list[int]:
    """Where the features of `now` lie within `was`. A newly listed value had been hashed, or missing."""
    listed = feature_codes(was, 0).of_cells(now.values).tolist()
    return listed + (list(range(len(was.values), was.width)) if was.buckets == now.buckets else [])


def _for_classes(weights: Floats, old: Schema, new: Schema) -> Floats:
    per_class = np.vstack((-weights / 2, weights / 2)) if len(weights) == 1 else weights
    found = list(map(Spellings.of_classes(old.classes, per_class).find, new.classes))
    shared = [row for row in found if row is not None]
    if len(shared) < 2:
        raise ModelFileError(
            f"the model's classes ({listing(old.classes)}) are not among {listing(new.classes)}"
        )
    unseen = np.mean(shared, axis=0)
    unseen[-1] -= NEW_CLASS_HANDICAP
    per_class = np.array([unseen if row is None else row for row in found])
    return per_class[1:] - per_class[:1] if len(per_class) == 2 else per_class
