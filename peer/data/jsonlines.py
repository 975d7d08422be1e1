"""JSON Lines: one flat object a line."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from peer.data import cells
from peer.data.batch import Kind, Kinds, Origin, Parsed, Source, TableError
from peer.data.layout import check_width
from peer.data.text import Block, Text

_decode = msgspec.json.Decoder(dict[str, Any]).decode


def open_json_lines(text: Text, origin: Origin) -> Source:
    if text.head.lstrip().startswith("["):
        raise TableError(f"{origin.file} is one JSON array; make it one object a line, as `jq -c '.[]'` does")
    errors: dict[int, TableError] = {}
    rows = _objects(origin, Block(text.head, 1, 0), errors)
    names = list(dict.fromkeys(chain.from_iterable(rows.values())))
    if not names:
        raise next(iter(errors.values()), TableError(f"{origin.file} has no columns"))
    check_width(len(names), origin)
    blocks = partial(text.line_blocks, 0, len(names))
    return Source(origin, names, blocks, partial(_parse, origin, names), text.fraction)


def _parse(origin: Origin, names: list[str], block: Block, kinds: Kinds, marks: str) -> Parsed:
    errors: dict[int, TableError] = {}
    rows = _objects(origin, block, errors)
    if new := set().union(*rows.values()).difference(names):
        reason = "the first lines have no such key; add it to the first line, as null if need be"
        for line, row in rows.items():
            if keys := new.intersection(row):
                errors[line] = origin.error(line, reason, min(keys))
    columns = {name: _cells([row.get(name) for row in rows.values()], kind) for name, kind in kinds.items()}
    return cells.convert(origin, columns, list(rows), kinds, marks, errors)


def _objects(origin: Origin, block: Block, errors: dict[int, TableError]) -> dict[int, dict[str, Any]]:
    """By line number."""
    lines = block.text.removesuffix("\n").split("\n")
    with suppress(msgspec.DecodeError, RecursionError):
        return dict(enumerate(map(_decode, lines), block.first))
    rows = {}
    for number, line in enumerate(lines, block.first):
        try:
            # Unlike msgspec, this takes the NaN that Python programs write for a missing number.
            if line.strip() and isinstance(row := json.loads(line), dict):
                rows[number] = row
            elif line.strip():
                raise ValueError("it is another kind of value")
        except (ValueError, RecursionError) as error:
            reason = f"each line must be one JSON object: {getattr(error, 'msg', error)}"
            errors[number] = origin.error(number, reason)
    return rows


def _cells(values: list[Any], kind: Kind) -> Sequence[str] | NDArray[Any]:
    if kind == "number" and set(map(type, values)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            if not np.isinf(numbers := np.array(values, float)).any():
                return numbers
    return [value if type(value) is str else _as_text(value) for value in values]


def _as_text(value: object) -> str:
    return "" if value is None else str(value) if type(value) is int else json.dumps(value)
