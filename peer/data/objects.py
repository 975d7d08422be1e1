"""Rows that are JSON objects. An object inside one gives columns named as in `address.town`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.data import cells
from peer.data.batch import Kind, Kinds, Origin, Parsed, TableError
from peer.data.layout import check_width

MAX_DEPTH = 16  # objects inside one another

Rows = dict[int, dict[str, Any]]  # by line number


class Objects:
    """The columns are the keys of the `first` rows, which are flat."""

    def __init__(self, origin: Origin, first: Rows) -> None:
        self._origin = origin
        keys = dict.fromkeys(chain.from_iterable(first.values()))
        check_width(len(keys), origin)
        lists = {key for row in first.values() for key, cell in row.items() if type(cell) is list}
        # A null in place of an object leaves that object's columns missing, and is no column itself.
        parents = {key[:dot] for key in keys for dot, letter in enumerate(key) if letter == "."} & keys.keys()
        nulls = {key for key in parents if all(row.get(key) is None for row in first.values())}
        self.names = [key for key in keys if key not in lists and key not in nulls]
        self.notes = [
            f"{origin.file}: column {key!r} holds lists, and is skipped" for key in keys if key in lists
        ]
        self._known = lists.union(self.names)

    def convert(self, rows: Rows, kinds: Kinds, marks: str, errors: dict[int, TableError]) -> Parsed:
        if new := set().union(*rows.values()) - self._known:
            reason = "the first lines have no such key; add it to the first line, as null if need be"
            for line, row in rows.items():
                if keys := [key for key in new.intersection(row) if row[key] is not None]:
                    errors[line] = self._origin.error(line, reason, min(keys))
        columns = {
            name: _cells([row.get(name) for row in rows.values()], kind) for name, kind in kinds.items()
        }
        return cells.convert(self._origin, columns, list(rows), kinds, marks, errors)


def flatten(origin: Origin, rows: Rows) -> Rows:
    return {line: _flat(origin, line, row, 1) for line, row in rows.items()}


def _flat(origin: Origin, line: int, row: dict[str, Any], depth: int) -> dict[str, Any]:
    if depth > MAX_DEPTH:
        raise origin.error(line, f"objects are nested over {MAX_DEPTH} deep, which is the limit")
    if dict not in map(type, row.values()):
        return row
    flat: dict[str, Any] = {}
    for key, cell in row.items():
        columns = {key: cell}
        if type(cell) is dict:
            columns = {f"{key}.{name}": inner for name, inner in _flat(origin, line, cell, depth + 1).items()}
        if not flat.keys().isdisjoint(columns):
            raise origin.error(line, "two keys give this name", min(flat.keys() & columns))
        flat |= columns
    return flat


def _cells(values: list[Any], kind: Kind) -> Sequence[str] | NDArray[Any]:
    if kind == "number" and set(map(type, values)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            if not np.isinf(numbers := np.array(values, float)).any():
                return numbers
    return [v if type(v) is str else json.dumps(v) if type(v) is list else cells.as_text(v) for v in values]
