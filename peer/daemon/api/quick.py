"""A shortcut for predicting well-formed rows, which decodes them straight into the schema's shape.

It refuses nothing: at anything unusual it gives up, and the general path answers or names the fault.
A property test holds the two to the same results.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from operator import add, attrgetter, mul, sub, truediv
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from peer.daemon.api.body import Cell, Unusual, guess_slices
from peer.learning import encode
from peer.learning.encode import Encoder
from peer.learning.model import LIMIT, LINEAR_RANGE, Floats, Model
from peer.learning.readout import Readout

MAX_COLUMNS = 256  # msgspec searches a struct's fields in turn, which is slow for keys out of order
MAX_WEIGHTS = 1_000  # for one row in plain Python; past this numpy is faster


class Quick:
    """Raises ValueError for a schema that it can't serve, as its methods do for such a body."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        schema = encoder.schema
        numbers = [column for column in schema.columns if column.kind == "number"]
        self._numbers = [column.name for column in numbers]
        self._coded = [column.name for column in schema.columns if column.kind != "number"]
        names = [*self._numbers, *self._coded, schema.label, *schema.ignore]
        if len(names) > MAX_COLUMNS:
            raise Unusual
        # Field names must be identifiers, and column names need not be.
        rename = {f"c{index}": name for index, name in enumerate(names)}
        fields: Any = [(f, float | None if at < len(numbers) else Cell, None) for at, f in enumerate(rename)]
        row: Any = msgspec.defstruct("Row", fields, rename=rename, forbid_unknown_fields=True, gc=False)
        body = msgspec.defstruct("Body", [("rows", list[row])], forbid_unknown_fields=True, gc=False)
        self._row = row
        self._decode_body: Any = msgspec.json.Decoder(body).decode
        rest = len(names) - len(numbers)  # packed as truth values, which any cell has, and never read
        self._pack = struct.Struct(f"{len(numbers)}d{rest}?").pack
        self._layout = np.dtype([("numbers", float, (len(numbers),)), ("rest", bool, (rest,))])

        self.narrow = schema.width * schema.outputs <= MAX_WEIGHTS
        self._center, self._scale = [c.center for c in numbers], [c.scale for c in numbers]
        self._order = np.argsort(~schema.numeric, kind="stable")  # numbers first, as in a row
        self._spread = lru_cache(1024, typed=True)(self._features_of_cell)
        self._model: Model | None = None
        self._readout: Readout | None = None

    def rows(self, data: bytes) -> list[Any]:
        return self._decode_body(data).rows

    def slices(self, data: bytes) -> Iterator[list[Any]]:
        return guess_slices(data, self._row)

    def features(self, rows: Sequence[Any]) -> Floats:
        count = len(self._numbers)
        try:
            packed = b"".join(starmap(self._pack, map(astuple, rows)))
            numbers = np.frombuffer(packed, self._layout)["numbers"]
        except struct.error:  # a missing number
            numbers = np.array([astuple(row)[:count] for row in rows], float)
        if not self._coded:
            return self._encoder.matrix(np.ascontiguousarray(numbers))
        coded = {name: list(map(attrgetter(f"c{at}"), rows)) for at, name in enumerate(self._coded, count)}
        return self._encoder.columns(dict(zip(self._numbers, numbers.T, strict=True)) | coded)

    def one(self, row: Any, model: Model) -> list[float]:
        """One row's `outputs`. This repeats the arithmetic of `Encoder` and `Model`, in plain Python.

        Between system calls the caches are cold, and their twenty numpy calls then cost as much as all the
        rest of a request. Without this, `scripts/bench_api.py rich release` misses both targets for one row.
        """
        if model is not self._model:
            self._take(model)
        cells = astuple(row)
        try:
            values = list(map(truediv, map(sub, cells, self._center), self._scale))
        except TypeError:
            known = [math.nan if cell is None else cell for cell in cells]
            values = list(map(truediv, map(sub, known, self._center), self._scale))
        if self._coded:
            for features in map(self._spread, self._coded, cells[len(values) :]):
                values += features
        if self._correction:
            if not math.hypot(*values) < encode.LIMIT:  # or there is a NaN
                values = [math.copysign(encode.LIMIT, v) if abs(v) > encode.LIMIT else v for v in values]
            values = list(map(truediv, map(sub, values, self._correction[0]), self._correction[1]))
        squashed = values
        if not math.hypot(*values) <= LINEAR_RANGE:
            squashed = [value if abs(value) <= LINEAR_RANGE else _squash(value) for value in values]
        scores = []
        for weights, bias in self._weights:
            scores.append(sum(map(mul, squashed, weights), bias))
        if self._readout is not None:
            missing = map(math.isnan, map(values.__getitem__, self._gaps))
            inputs = [*map(squashed.__getitem__, self._plain), *missing, 1.0]
            scores = list(map(add, scores, self._readout.of_row(inputs)))
        if model.margin is not None and (target := self._encoder.schema.target):
            return [
                target.center + target.scale * (scores[0] + end) for end in (0, -model.margin, model.margin)
            ]
        if len(scores) == 1:
            odds = math.exp(-abs(scores[0]))
            small, large = odds / (1 + odds), 1 / (1 + odds)
            return [small, large] if scores[0] > 0 else [large, small]
        top = max(scores)
        each = [math.exp(score - top) for score in scores]
        total = sum(each)
        return [odds / total for odds in each]

    def _take(self, model: Model) -> None:
        self._model, self._readout, width, biases = model, None, model.width, model.weights[:, -1]
        if model.feature_map.size:
            self._readout = Readout(model.feature_map, model.weights[:, width:-1])
            biases, used, places = (
                biases + self._readout.offsets,
                model.feature_map.used,
                self._order.argsort(),
            )
            self._plain, self._gaps = (
                places[used[used < width]].tolist(),
                places[used[used >= width] - width].tolist(),
            )
        self._weights = list(zip(model.weights[:, self._order].tolist(), biases.tolist(), strict=True))
        self._correction: list[list[float]] = []
        if model.center is not None and model.scale is not None:
            self._correction = [model.center[self._order].tolist(), model.scale[self._order].tolist()]

    def _features_of_cell(self, name: str, cell: Cell) -> list[float]:
        columns = self._encoder.schema.columns
        at = self._encoder.schema.names.index(name)
        first = sum(column.width for column in columns[:at])
        return self._encoder.rows([{name: cell}])[:, first : first + columns[at].width][0].tolist()


def _squash(value: float) -> float:
    if math.isnan(value):
        return 0.0
    return math.copysign(min(LINEAR_RANGE + math.log1p(abs(value) - LINEAR_RANGE), LIMIT), value)
