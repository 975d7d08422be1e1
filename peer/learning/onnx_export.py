"""A model as an ONNX graph of standard operators, with the encoding of its columns."""

import unicodedata
from contextlib import suppress
from functools import partial, reduce
from itertools import product
from typing import Any
from zlib import crc32

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from peer.learning.encode import feature_codes
from peer.learning.model import LIMIT, LINEAR_RANGE, Model
from peer.schema.columns import PARTS, Column, Schema, Target
from peer.schema.feature_map import FeatureMap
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

    def one_hot(self, places: str, width: int) -> str:
        equal = self("Equal", self("Cast", places, to=TensorProto.INT64), np.arange(width))
        return self("Cast", equal, to=TensorProto.DOUBLE)

    def _constant(self, value: Any) -> str:
        name = f"{self._prefix}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def to_onnx(model: Model, schema: Schema) -> bytes:
    if text := next((column for column in schema.columns if column.kind == "text"), None):
        raise ValueError(
            f"ONNX cannot read the text column {show(text.name)}; export JSON, or ignore that column"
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
    missing = graph("IsNaN", features)
    features = graph("Where", missing, 0.0, features)
    size = graph("Abs", features)
    near = graph("Min", size, LINEAR_RANGE)
    far = graph("Log", graph("Add", graph("Sub", size, near), 1.0))
    squashed = graph("Mul", graph("Sign", features), graph("Min", graph("Add", near, far), LIMIT))
    if model.feature_map.size:
        inputs = graph("Concat", squashed, graph("Cast", missing, to=TensorProto.DOUBLE), axis=1)
        squashed = graph("Concat", squashed, _functions(graph, model.feature_map, inputs), axis=1)
    return graph("Add", graph("MatMul", squashed, model.weights[:, :-1].T), model.weights[:, -1])


def _functions(graph: _Graph, feature_map: FeatureMap, inputs: str) -> str:
    used = np.append(feature_map.used, 0)  # never empty, as it would be for a map of constants
    slopes = np.vstack((feature_map.padded.T[:-1], np.zeros(feature_map.size + 1)))
    sums = graph(
        "Add", graph("MatMul", graph("Gather", inputs, used, axis=1), slopes), feature_map.padded[:, -1]
    )
    ramps = graph("Min", graph("Max", sums, 0.0), 1.0)
    factors = [graph("Gather", ramps, places, axis=1) for places in feature_map.lineage]
    return graph("Sub", reduce(partial(graph, "Mul"), factors), feature_map.means)


def _encode(graph: _Graph, column: Column) -> str:
    """`Encoder`, for one column."""
    if column.kind == "number":
        cells = graph("Cast", column.name, to=TensorProto.DOUBLE)
        return graph("Div", graph("Sub", cells, float(column.center)), float(column.scale))
    texts, places = graph.distinct(column.name)
    if column.kind == "date":
        return graph("Gather", _date(graph, texts, column), places)
    patterns = _known(column)
    known = graph.matches(texts, patterns)
    features = graph("Gather", known, np.arange(1, len(patterns)), axis=1)
    if column.kind == "category":
        unknown = graph("Sub", 1.0, graph("ReduceMax", known, [1]))
        features = graph("Concat", features, graph("Mul", unknown, _hashed(graph, texts, column)), axis=1)
    return graph("Gather", features, places)


def _known(column: Column) -> list[str]:
    """A pattern for the cells that turn on no feature, and one for each listed value."""
    candidates = {*MISSING, *TRUTH}
    for value in column.values or ("0", "1"):
        for text in (value, fold(value), value.casefold(), unicodedata.normalize("NFD", value)):
            candidates |= {text, f"{text}.", f"{text}.0", f"+{text}"}
        if value.isdecimal():
            candidates |= {value.lstrip("0").zfill(width) for width in range(1, 13)}
    codes, listed = feature_codes(column, 0), len(column.values) if column.kind == "category" else 1
    spellings: list[list[str]] = [[] for _ in range(1 + listed)]
    for text in sorted(candidates):
        with suppress(ValueError):  # it is not a boolean
            if (feature := codes[text]) < listed:
                spellings[1 + feature].append(r"\s+".join(map(_escaped, text.split())))
    return [rf"(?i)\s*(?:{'|'.join(texts)})\s*" for texts in spellings]


def _date(graph: _Graph, texts: str, column: Column) -> str:
    """The features of ISO 8601 text. Any other text counts as a missing cell."""
    date, time = r"\d{4}-\d\d-\d\d", r"\d\d[\d:.,]* ?(?:Z|UTC|[+-][\d:]+)?"
    year = _number(graph, texts, "", 4, "-")
    month, day = (_number(graph, texts, before, 2) for before in (r"\d{4}-", r"\d{4}-\d\d-"))
    hour, valid = _number(graph, texts, f"{date}.", 2), f"{date}(?:[T ]{time})?"
    if column.form == "clock":  # a time of day, which is on 1 January 1970
        bare = graph.matches(texts, [r"\s*\d\d:.*"])
        year, month, day = (
            graph("Add", part, graph("Mul", bare, first))
            for part, first in ((year, 1970.0), (month, 1.0), (day, 1.0))
        )
        hour, valid = graph("Add", hour, _number(graph, texts, "", 2, ":")), rf"{valid}|\d\d:{time}"
    # Zeller's congruence, in which January and February end the year before.
    early = graph("Cast", graph("Less", month, 3.0), to=TensorProto.DOUBLE)
    year, days = graph("Sub", year, early), graph("Add", day, 5.0)
    months = graph("Mul", graph("Add", graph("Add", month, graph("Mul", early, 12.0)), 1.0), 13.0)
    for count, period, sign in ((months, 5, 1), (year, 1, 1), (year, 4, 1), (year, 100, -1), (year, 400, 1)):
        days = graph("Add" if sign > 0 else "Sub", days, graph("Floor", graph("Div", count, float(period))))
    places = {"hour": hour, "weekday": graph("Mod", days, 7.0, fmod=1), "month": graph("Sub", month, 1.0)}
    parts = [graph.one_hot(places[part], len(PARTS[part])) for part in column.parts]
    return graph("Mul", graph("Concat", *parts, axis=1), graph.matches(texts, [rf"(?i)\s*(?:{valid})\s*"]))


def _number(graph: _Graph, texts: str, before: str, length: int, after: str = "") -> str:
    """The digits between two patterns at the start of a text, or 0. A pattern tells each bit of them."""
    patterns, worths = [], []
    for at, bit in product(range(length), range(4)):
        digits, rest = "".join(str(digit) for digit in range(10) if digit >> bit & 1), length - 1 - at
        patterns.append(rf"(?s)\s*{before}\d{{{at}}}[{digits}]\d{{{rest}}}{after}.*")
        worths.append([2.0**bit * 10**rest])
    return graph("MatMul", graph.matches(texts, patterns), worths)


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
    exact = graph.one_hot(graph("Mod", checksum, float(buckets), fmod=1), buckets)
    # Any other value counts as the mean of the buckets.
    tidy = graph("RegexFullMatch", texts, pattern=rf"[!-~](?:[ -~]{{0,{HASHED_LENGTH - 2}}}[!-~])?")
    return graph("Where", tidy, exact, 1 / buckets)


def _escaped(text: str) -> str:
    return "".join(one if one.isascii() and one.isalnum() else rf"\x{{{ord(one):x}}}" for one in text)
