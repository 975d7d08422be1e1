"""Turn users' rows into features and labels, or say which cell is wrong."""

import math
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from itertools import chain
from operator import iadd, itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from peer.learning.model import Floats, Labels
from peer.learning.sparse import NONE, Layout, Matrix, dense_part
from peer.schema.cells import cell_reader
from peer.schema.column_rows import ColumnRows
from peer.schema.columns import Column, Schema, Target
from peer.schema.frames import as_cells
from peer.schema.names import (
    MISSING,
    TRUTH,
    Spellings,
    fold,
    fold_case,
    listing,
    match_columns,
    show,
    suggest,
    unpadded,
)

LIMIT = 1e15  # standard deviations; its square still fits in a float32

_ALL_NUMBERS = list[float]
_REMEMBERED = 4096  # spellings a column keeps the answer for

Row = Mapping[str, Any]


class RowError(ValueError):
    """`row` counts from 0."""

    def __init__(self, row: int, column: str | None, reason: str) -> None:
        super().__init__(row, column, reason)
        self.row, self.column, self.reason = row, column, reason

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {show(self.column)}"
        return f"row {self.row}{column}: {self.reason}"


class _Codes(dict[Any, int]):
    """A column's cells as integers. `code` sees each new spelling once, in lower case; "" if missing."""

    def __init__(self, name: str, code: Callable[[str], int]) -> None:
        self._name, self._code = name, code

    def __missing__(self, cell: object) -> int:
        value = cell.item() if isinstance(cell, np.generic) else cell
        if not isinstance(value, str | int | float | None):
            raise ValueError(f"expected text, not {show(value)}")
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{value} is not a value; a missing one is null")
        code = self._code("" if value is None else fold_case(value))
        # Only text is kept: True and 1 are one key to a dict, but two values here.
        if len(self) < _REMEMBERED and (value is None or (isinstance(value, str) and len(value) < 200)):
            self[value] = code
        return code

    def of_cells(self, cells: Sequence[Any]) -> Labels:
        try:
            if cells and type(cells[0]) is not str and len(set(map(type, cells)) - {type(None)}) == 1:
                return np.fromiter(
                    map({c: self[c] for c in set(cells)}.__getitem__, cells), np.intp, len(cells)
                )
            return np.fromiter(map(self.__getitem__, cells), np.intp, len(cells))
        except (ValueError, TypeError):
            for row, cell in enumerate(cells):
                try:
                    self.__missing__(cell)
                except ValueError as error:
                    raise RowError(row, self._name, str(error)) from None
            raise

    def of_array(self, cells: NDArray[Any]) -> Labels:
        """In an array, NaN is how a missing cell is written."""
        if cells.dtype.kind != "f":
            with suppress(RowError):
                return self.of_cells(cells.tolist())
        return self.of_cells([None if isinstance(c, float) and c != c else c for c in cells.tolist()])


class _Block:
    """A date or a text column, whose cells each turn on several features."""

    def __init__(self, column: Column, first: int) -> None:
        self._name, self._first = column.name, first
        self._read = cell_reader(column)

    def fill(self, features: Floats, cells: Sequence[Any]) -> None:
        known: dict[str, tuple[list[int], float]] = {}
        found = []
        for cell in cells:
            try:
                if type(cell) is not str:
                    found.append(self._read(cell))
                else:
                    found.append(known.get(cell) or known.setdefault(cell, self._read(cell)))
            except ValueError as error:
                raise RowError(len(found), self._name, str(error)) from None
        if found:
            places, values = zip(*found, strict=True)
            rows = np.repeat(np.arange(len(found)), list(map(len, places)))
            on = self._first + np.fromiter(chain.from_iterable(places), np.intp, len(rows))
            features[rows, on] = np.array(values)[rows]


def _class_codes(schema: Schema) -> _Codes:
    known = Spellings.of_classes(schema.classes, range(len(schema.classes)))

    def code(key: str) -> int:
        if key in known or (key := fold(key)) in known:
            return known[key]
        reason = f"unknown label {show(key)}" if key else "the label is missing"
        raise ValueError(f"{reason}; the classes are {listing(schema.classes)}")

    return _Codes(schema.label, code)


def feature_codes(column: Column, first: int) -> _Codes:
    """Which feature a cell turns on, or -1 for none."""
    listed = Spellings(column.values, range(first, first + len(column.values)))
    known = dict.fromkeys(MISSING, NONE) | {unpadded(k): v for k, v in listed.items()} | listed

    def category(key: str) -> int:
        if key in known or fold(key) in known:
            return known.get(key, known.get(fold(key), NONE))
        if (key := unpadded(key)) in known:
            return known[key]
        return first + len(column.values) + zlib.crc32(key.encode(errors="replace")) % column.buckets

    def boolean(key: str) -> int:
        if (key := fold(key)) and key not in TRUTH:
            raise ValueError(f"expected true or false, not {show(key)}")
        return first if TRUTH.get(key) else NONE

    return _Codes(column.name, category if column.kind == "category" else boolean)


class Encoder:
    """Numbers become (x - center) / scale, NaN where missing. Booleans, categories and dates become 0 and 1.

    A text's features have length 1. With `sparse`, a schema that has wide categories gives `Sparse` features.
    """

    def __init__(self, schema: Schema, sparse: bool = False) -> None:
        self.schema, self.layout = schema, Layout(schema, sparse)
        self._slots = self.layout.places.searchsorted(np.arange(schema.width))  # among the dense features
        numbers = [column for column in schema.columns if column.kind == "number"]
        self._numbers = [column.name for column in numbers]
        self._center = np.array([column.center for column in numbers], float)
        self._scale = np.array([column.scale for column in numbers], float)
        # Raw numbers below this size need no clipping, and cannot overflow.
        self._safe = min((min(LIMIT * c.scale, 1e300) - abs(c.center) for c in numbers), default=math.inf)
        self._coded = {
            column.name: feature_codes(column, first)
            for column, first in zip(schema.columns, schema.starts, strict=True)
            if column.kind in ("category", "boolean")
        }
        self._wide = np.array([name in self.layout.spans for name in self._coded], bool)
        self._blocks = {
            column.name: _Block(column, int(self._slots[first]))
            for column, first in zip(schema.columns, schema.starts, strict=True)
            if column.kind in ("date", "text")
        }
        self._classes = _class_codes(schema)
        self._spare = (schema.label, *schema.ignore)
        self._blank = dict.fromkeys(schema.names)
        self._known = frozenset((*schema.names, *self._spare))
        self._pick_numbers = _picker(self._numbers)

    def rows(self, rows: Sequence[Row]) -> Floats:
        """Features of rows keyed by column name. An absent key or None is a missing cell."""
        return self._encode_rows(rows)[0]

    def labelled_rows(self, rows: Sequence[Row]) -> tuple[Floats, NDArray[Any]]:
        """Features, and what `labels` gives."""
        if isinstance(rows, ColumnRows):
            if rows.columns.keys() == {*self.schema.names, self.schema.label}:
                return self.columns(rows.columns), self.labels(rows.columns[self.schema.label])
            rows = list(rows)
        features, rows = self._encode_rows(rows)
        label = self.schema.label
        cells = [row.get(label) for row in rows]
        if self.schema.target:
            return features, self._targets(_floats(cells, [label]), self.schema.target)
        return features, self._classes.of_cells(cells)

    def columns(self, columns: Mapping[str, Any]) -> Floats:
        """Features of one array per column. NaN is a missing cell, and other columns are let be."""
        names = self.schema.names
        arrays = {
            n: as_cells(columns[own]) for n, own in zip(names, match_columns(columns, names), strict=True)
        }
        count = len(arrays[names[0]])
        for name, array in arrays.items():
            if array.shape != (count,):
                raise ValueError(
                    f"column {show(name)} has shape {array.shape}, where {count} cells are expected"
                )
        raw = np.empty((len(self._numbers), count))
        for index, name in enumerate(self._numbers):
            array = arrays[name]
            raw[index] = array if array.dtype.kind in "fiub" else _floats(array.tolist(), [name])
        codes = [codes.of_array(arrays[name]) for name, codes in self._coded.items()]
        features = self._spread(self._scaled(raw.T), codes)
        for name, block in self._blocks.items():
            array = arrays[name]
            block.fill(
                dense_part(features), (array.astype("M8[us]") if array.dtype.kind == "M" else array).tolist()
            )
        return features

    def matrix(self, values: NDArray[Any]) -> Floats:
        """Features of a (rows, columns) array in the schema's order. NaN is a missing cell."""
        names = self.schema.names
        if values.ndim != 2 or values.shape[1] != len(names):
            raise ValueError(
                f"expected rows of {len(names)} cells ({listing(names)}), not shape {values.shape}"
            )
        if self._coded or self._blocks or values.dtype.kind not in "fiub":
            return self.columns(dict(zip(names, values.T, strict=True)))
        return self._scaled(values.astype(float, copy=False))

    def labels(self, labels: Any) -> NDArray[Any]:
        """Indices into the schema's classes. For a target, (value - center) / scale as float64."""
        cells = as_cells(labels)
        if not self.schema.target:
            return self._classes.of_array(cells)
        values = cells if cells.dtype.kind in "fiu" else _floats(cells.tolist(), [self.schema.label])
        return self._targets(values.astype(float, copy=False), self.schema.target)

    def _targets(self, values: Floats, target: Target) -> Floats:
        if not (finite := np.isfinite(values)).all():
            row = int(finite.argmin())
            reason = (
                "the target is missing" if np.isnan(values[row]) else f"{values[row]} is not a finite number"
            )
            raise RowError(row, self.schema.label, reason)
        with np.errstate(over="ignore"):
            return np.clip((values - target.center) / target.scale, -LIMIT, LIMIT)

    def _encode_rows(self, rows: Sequence[Row]) -> tuple[Floats, Sequence[Row]]:
        try:
            numbers, others = self._cells(rows)
        except (KeyError, TypeError):
            rows = [self._complete(index, row) for index, row in enumerate(rows)]
            numbers, others = self._cells(rows)
        raw = _floats(numbers, self._numbers).reshape(len(rows), len(self._numbers))
        features = self._scaled(raw, numbers)
        if others:
            codes = [c.of_cells(cells) for c, cells in zip(self._coded.values(), others, strict=False)]
            features = self._spread(features, codes)
            for block, cells in zip(self._blocks.values(), others[len(codes) :], strict=True):
                block.fill(dense_part(features), cells)
        return features, rows

    def _cells(self, rows: Sequence[Row]) -> tuple[list[Any], list[list[Any]]]:
        """Raises KeyError unless every row has each column, spelt as in the schema, and no unknown one."""
        numbers: list[Any] = reduce(iadd, map(self._pick_numbers, rows), [])
        others = [[row[name] for row in rows] for name in (*self._coded, *self._blocks)]
        extra = sum(map(len, rows)) - len(rows) * len(self._blank)
        if extra and extra != sum([name in row for name in self._spare for row in rows]):
            raise KeyError
        return numbers, others

    def _complete(self, index: int, row: object) -> Row:
        if not isinstance(row, dict):
            raise RowError(index, None, f"expected an object keyed by column name, not {show(row)}")
        if self._known.issuperset(row):
            return self._blank | row
        respelt = {}
        for key, cell in row.items():
            name = key if key in self._known else self.schema.spellings.find(key)
            if name is None:
                advice = suggest(str(key), (*self.schema.names, *self._spare))
                raise RowError(index, key, f"unknown column; {advice}")
            if name in respelt:
                raise RowError(index, key, f"a second value for {show(name)}")
            respelt[name] = cell
        return self._blank | respelt

    def _scaled(self, raw: Floats, cells: Sequence[Any] | None = None) -> Floats:
        """Where `cells` are given, only None among them is a missing number; NaN is refused."""
        flat = raw.ravel("K")
        if math.sqrt(np.vdot(flat, flat)) < self._safe:  # one pass; false for NaN too
            features = raw - self._center
            features /= self._scale
            return features
        wrong = np.flatnonzero(np.isinf(raw) if cells is None else ~np.isfinite(raw))
        for at in wrong.tolist():
            if cells is None or cells[at] is not None:
                row, column = divmod(at, len(self._numbers))
                raise RowError(row, self._numbers[column], f"{raw[row, column]} is not a finite number")
        with np.errstate(over="ignore"):
            return np.clip((raw - self._center) / self._scale, -LIMIT, LIMIT)

    def _spread(self, numbers: Floats, codes: list[Labels]) -> Matrix:
        if not codes and not self._blocks:
            return numbers
        dense = np.zeros((len(numbers), len(self.layout.places)))
        dense[:, self._slots[self.schema.numeric]] = numbers
        on = np.array(codes, np.intp).reshape(len(codes), len(numbers))
        present = (on != NONE) & ~self._wide[:, None]
        dense[present.nonzero()[1], self._slots[on[present]]] = 1.0
        return self.layout.matrix(dense, on[self._wide].T)


def _picker(names: list[str]) -> Callable[[Row], Iterable[Any]]:
    """`itemgetter`, but giving a sequence for fewer than two names too."""
    return itemgetter(*names) if len(names) > 1 else lambda row: [row[name] for name in names]


def _floats(cells: list[Any], names: list[str]) -> Floats:
    """Row after row of the columns `names`, with NaN for None. Text and booleans are refused."""
    try:
        return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*msgspec.convert(cells, _ALL_NUMBERS)))
    except (msgspec.ValidationError, OverflowError):
        pass
    with suppress(OverflowError):
        if all(kind is type(None) or _is_number(kind) for kind in set(map(type, cells))):
            return np.array(cells, float)
    for at, cell in enumerate(cells):
        row, column = divmod(at, len(names))
        if cell is not None and not _is_number(type(cell)):
            raise RowError(row, names[column], f"expected a number, not {show(cell)}")
        if isinstance(cell, int) and cell.bit_length() > 1023:
            raise RowError(row, names[column], "the number is too large")
    return np.array(cells, float)


def _is_number(kind: type) -> bool:
    return issubclass(kind, int | float | np.integer | np.floating | Decimal) and kind is not bool
