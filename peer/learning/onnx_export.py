"""A model as an ONNX graph of standard operators, with the encoding of its columns."""

import unicodedata
from typing import Any
from zlib import crc32

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from peer.learning.encode import Encoder, RowError
from peer.learning.model import LIMIT, LINEAR_RANGE, Floats, Model
from peer.schema.columns import Column, Schema, Target
from peer.schema.names import MISSING, TRUTH, fold, show

OPSET, IR_VERSION = 20, 9  # the first with RegexFullMatch
HASHED_LENGTH = 40  # characters of ASCII up to which the graph hashes a value as a peer does

_PRINTABLE = range(32, 127)


class _Graph:
    """Calling it adds a node, and gives the name of its output. An input that is not a name is a constant."""

    def __init__(self, taken: tuple[str, ...]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"

    def __call__(self, operator: str, *inputs: Any, name: str | None = None, **attributes: Any) -> str:
        return self.outputs(operator, inputs, [name or f"{self._prefix}{len(self.nodes)}"], **attributes)[0]

    def outputs(self, operator: str, inputs: Any, names: list[str], **attributes: Any) -> list[str]:
        given = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, given, names, **attributes))
        return names

    def distinct(self, values: str) -> tuple[str, str]:
        """The distinct values as a column, and each row's place among them."""
        names = [f"{self._prefix}{len(self.nodes)}{part}" for part in ("values", "firsts", "places")]
        found, _, places = self.outputs("Unique", [values], names)
        return self("Reshape", found, [-1, 1]), places

    def matches(self, texts: str, patterns: list[str]) -> str:
        """(texts, patterns) of 0 and 1."""
        columns = [self("RegexFullMatch", texts, pattern=pattern) for pattern in patterns]
        return self("Cast", self("Concat", *columns, axis=1), to=TensorProto.DOUBLE)

    def _constant(self, value: Any) -> str:
        name = f"{self._prefix}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def to_onnx(model: Model, schema: Schema) -> bytes:
    if unfit := next((column for column in schema.columns if column.kind in ("date", "text")), None):
        raise ValueError(
            f"ONNX cannot read the {unfit.kind} column {show(unfit.name)}; export JSON, or ignore that column"
        )
    graph = _Graph(schema.names)
    features = graph("Concat", *(_encode(graph, column) for column in schema.columns), axis=1)
    scores = _scores(graph, model, features)
    outputs = _values(graph, scores, schema.target) if schema.target else _classes(graph, scores, schema)
    if clash := [output.name for output in outputs if output.name in schema.names]:
        raise ValueError(f"ONNX needs the name {show(clash[0])} for an output; rename that column")

    tensor = helper.make_tensor_value_info
    inputs = [
        tensor(column.name, TensorProto.FLOAT if column.kind == "number" else TensorProto.STRING, ["rows", 1])
        for column in schema.columns
    ]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "driftpeer", inputs, outputs, graph.constants),
        producer_name="driftpeer",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    about = {"version": model.version, "age": str(model.age)}
    if schema.target and model.margin is not None:
        about["margin"] = str(model.margin * schema.target.scale)
    helper.set_model_props(exported, about)
    return exported.SerializeToString()


def _classes(graph: _Graph, scores: str, schema: Schema) -> list[Any]:
    if schema.outputs == 1:
        scores = graph("Mul", scores, [0.0, 1.0])
    graph("Cast", graph("Softmax", scores, axis=1), to=TensorProto.FLOAT, name="probabilities")
    graph(
        "Gather", np.array(schema.classes, object), graph("ArgMax", scores, axis=1, keepdims=0), name="labels"
    )
    return [
        helper.make_tensor_value_info("labels", TensorProto.STRING, ["rows"]),
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["rows", len(schema.classes)]),
    ]


def _values(graph: _Graph, scores: str, target: Target) -> list[Any]:
    values = graph("Add", graph("Mul", scores, float(target.scale)), float(target.center))
    graph("Cast", graph("Reshape", values, [-1]), to=TensorProto.FLOAT, name="values")
    return [helper.make_tensor_value_info("values", TensorProto.FLOAT, ["rows"])]


def _scores(graph: _Graph, model: Model, features: str) -> str:
    """`Model.scores`."""
    if model.center is not None:
        features = graph("Div", graph("Sub", features, model.center), model.scale)
    features = graph("Where", graph("IsNaN", features), 0.0, features)
    size = graph("Abs", features)
    near = graph("Min", size, LINEAR_RANGE)
    far = graph("Log", graph("Add", graph("Sub", size, near), 1.0))
    squashed = graph("Mul", graph("Sign", features), graph("Min", graph("Add", near, far), LIMIT))
    return graph("Add", graph("MatMul", squashed, model.weights[:, :-1].T), model.weights[:, -1])


def _encode(graph: _Graph, column: Column) -> str:
    """`Encoder`, for one column."""
    if column.kind == "number":
        cells = graph("Cast", column.name, to=TensorProto.DOUBLE)
        return graph("Div", graph("Sub", cells, float(column.center)), float(column.scale))
    texts, places = graph.distinct(column.name)
    patterns, rows = _known(column)
    known = graph.matches(texts, patterns)
    features = graph("MatMul", known, rows)
    if column.kind == "category":
        unknown = graph("Sub", 1.0, graph("ReduceMax", known, [1]))
        features = graph("Add", features, graph("Mul", unknown, _hashed(graph, texts, column)))
    return graph("Gather", features, places)


def _known(column: Column) -> tuple[list[str], Floats]:
    """A pattern for a missing cell and for each listed value, and their features."""
    candidates = {*MISSING, *TRUTH}
    for value in column.values or ("0", "1"):
        for text in (value, fold(value), value.casefold(), unicodedata.normalize("NFD", value)):
            candidates |= {text, f"{text}.", f"{text}.0", f"+{text}"}
        if value.isdecimal():
            candidates |= {value.lstrip("0").zfill(width) for width in range(1, 13)}
    encoder = Encoder(Schema(f"{column.name} label", ("0", "1"), (column,)))
    listed = len(column.values) if column.kind == "category" else 1
    spellings: dict[int, list[str]] = {}  # by feature, and -1 for none
    for text in sorted(candidates):
        try:
            features = encoder.rows([{column.name: text}])[0]
        except RowError:
            continue
        if (feature := int(features.argmax()) if features.any() else -1) < listed:
            spellings.setdefault(feature, []).append(r"\s+".join(map(_escaped, text.split())))
    patterns = [rf"(?i)\s*(?:{'|'.join(texts)})\s*" for texts in spellings.values()]
    return patterns, (np.array(list(spellings))[:, None] == np.arange(column.width)).astype(float)


def _hashed(graph: _Graph, texts: str, column: Column) -> str:
    """The features of values that are not listed.

    ONNX cannot read a string's bytes. But a CRC is the exclusive or of one term for each character, which
    depends only on that character and its distance from the end. So a pattern can tell each bit of each term.
    """
    buckets, patterns, rows = column.buckets, [], []
    bits = max((buckets - 1).bit_length(), 1) if buckets.bit_count() == 1 else 32
    for distance in range(HASHED_LENGTH):
        tail = bytes(distance)
        terms = {code: crc32(bytes([code]).lower() + tail) ^ crc32(tail) for code in _PRINTABLE}
        for bit in range(bits):
            if characters := "".join(_escaped(chr(code)) for code in _PRINTABLE if terms[code] >> bit & 1):
                patterns.append(rf".*[{characters}].{{{distance}}}")
                rows.append(np.arange(bits) == bit)
        if distance:  # a number's leading zeros do not count, so their terms come twice
            patterns.append(rf"0+[0-9]{{{distance}}}")
            rows.append(terms[ord("0")] >> np.arange(bits) & 1)
    sums = graph("MatMul", graph.matches(texts, patterns), np.array(rows, float))
    checksum = graph("MatMul", graph("Mod", sums, 2.0, fmod=1), 2.0 ** np.arange(bits)[:, None])
    bucket = graph("Cast", graph("Mod", checksum, float(buckets), fmod=1), to=TensorProto.INT64)
    places = np.arange(column.width) - len(column.values)
    exact = graph("Cast", graph("Equal", bucket, places), to=TensorProto.DOUBLE)
    # Any other value counts as the mean of the buckets.
    tidy = graph("RegexFullMatch", texts, pattern=rf"[!-~](?:[ -~]{{0,{HASHED_LENGTH - 2}}}[!-~])?")
    return graph("Where", tidy, exact, (places >= 0) / buckets)


def _escaped(text: str) -> str:
    return "".join(one if one.isascii() and one.isalnum() else rf"\x{{{ord(one):x}}}" for one in text)
