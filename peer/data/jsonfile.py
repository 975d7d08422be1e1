"""JSON Lines, which is streamed, and JSON documents that hold a table, which are read whole."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from peer.data.batch import Hints, Kinds, Origin, Parsed, Source, TableError
from peer.data.layout import distinct_names
from peer.data.objects import Objects, Rows, flatten
from peer.data.text import Block, Text
from peer.schema.names import fold, listing, show

MAX_DOCUMENT_CHARS = 1 << 28
_BLOCK_CELLS = 1 << 18

STARTS = re.compile(r'\s*+(?://.*+\s*+|```.*+\s*+)*+(?:(?P<array>\[)\s*+(?:[\[{]|\]\s*+\Z)|\{\s*+["}])')
_OBJECT_LINE = re.compile(r"(?m)^\{.*\},?[ \t]*$")
_SPACE = re.compile(r"\s*")
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def open_json(text: Text, origin: Origin, hints: Hints) -> Source:
    expect = set(map(fold, hints.expect))
    if _is_lines(text.head, origin, expect):
        return _open_lines(text, origin)
    if (whole := text.whole(MAX_DOCUMENT_CHARS)) is None:
        raise TableError(
            f"{origin.file} is a JSON document of over {MAX_DOCUMENT_CHARS:,} characters, the limit; "
            "save it as JSON Lines"
        )
    values = _values(whole, origin)
    rows = _table(values[0], origin, expect) if len(values) == 1 else None
    return _open_rows(values if rows is None else rows, Origin(origin.file, "row"))


def _is_lines(head: str, origin: Origin, expect: set[str]) -> bool:
    start = STARTS.match(head)
    if start and start["array"]:
        return False
    first, _, rest = head.strip().partition("\n")
    try:
        value = json.loads(first)
    except (ValueError, RecursionError):  # a bad line, or the start of a document
        return not first.rstrip().endswith(("[", "{")) and bool(_OBJECT_LINE.search(rest))
    return bool(rest) or _table(value, origin, expect) is None


def _open_lines(text: Text, origin: Origin) -> Source:
    errors: dict[int, TableError] = {}
    objects = Objects(origin, _lines(origin, Block(text.head, 1, 0), errors))
    if not objects.names:
        raise next(iter(errors.values()), TableError(f"{origin.file} has no plain columns"))
    blocks = partial(text.line_blocks, 0, len(objects.names))
    parse = partial(_parse_lines, origin, objects)
    return Source(
        origin, objects.names, blocks, parse, text.fraction, notes=objects.notes, unended=text.unended
    )


def _parse_lines(origin: Origin, objects: Objects, block: Block, kinds: Kinds, marks: str) -> Parsed:
    errors: dict[int, TableError] = {}
    return objects.convert(_lines(origin, block, errors), kinds, marks, errors)


def _lines(origin: Origin, block: Block, errors: dict[int, TableError]) -> Rows:
    lines = block.text.removesuffix("\n").split("\n")
    with suppress(msgspec.DecodeError, RecursionError):
        rows = dict(enumerate(map(_decode, lines), block.first))
        return flatten(origin, rows) if block.text.count("{") > len(rows) else rows
    rows = {}
    for number, line in enumerate(lines, block.first):
        try:
            # Unlike msgspec, this takes the NaN that Python programs write for a missing number.
            if line.strip() and isinstance(row := json.loads(line.removeprefix("\ufeff")), dict):
                rows[number] = row
            elif line.strip():
                raise ValueError("it is another kind of value")
        except (ValueError, RecursionError) as error:
            errors[number] = origin.error(number, f"each line must be one JSON object: {_fault(error)}")
    return flatten(origin, rows)


def _values(document: str, origin: Origin) -> list[Any]:
    """One value, or several in a row, as jq prints them."""
    decoder, values, at = json.JSONDecoder(), [], 0
    try:
        while (space := _SPACE.match(document, at)) and space.end() < len(document):
            value, at = decoder.raw_decode(document, space.end())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise origin.error(getattr(error, "lineno", 1), f"this is not valid JSON: {_fault(error)}") from None
    return values


def _fault(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 20].partition("\n")[0]
    if not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated"):
        return "it is cut short"
    if before.endswith(",") and after.startswith(("]", "}")):
        return f"a comma comes before the closing {after[0]}"
    return f"{error.msg.removesuffix(' at')} at {show(after)}"


def _table(value: Any, origin: Origin, expect: set[str]) -> list[Any] | None:
    """The rows in a document, laid out as an API or pandas's `to_json` does it. None if it is one row."""
    if isinstance(value, list):
        return value
    if any(fold(key) in expect and not isinstance(cell, list | dict) for key, cell in value.items()):
        return None
    names, data = value.get("columns"), value.get("data")
    if isinstance(names, list) and names and _all_are(data, list):
        return _zipped(distinct_names(list(map(str, names)), origin, 1), data, origin)
    if tables := [key for key, cell in value.items() if _all_are(cell, dict)]:
        if len(tables) > 1:
            raise TableError(
                f"{origin.file} holds several lists of rows ({listing(tables)}); save one on its own"
            )
        return value[tables[0]]
    parts = list(value.values())
    if _all_are(parts, list):
        if len(set(map(len, parts))) > 1:
            raise TableError(f"{origin.file} is an object of columns, but they differ in length")
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if not _all_are(parts, dict):
        return None
    if len(parts) == 1 and (inner := _table(parts[0], origin, expect)) is not None:
        return inner
    if any(part.keys() != parts[0].keys() for part in parts):
        return None
    # Rows by their index, or columns by their name.
    if expect.isdisjoint(map(fold, value)) and (not expect.isdisjoint(map(fold, parts[0])) or "0" in value):
        return parts
    return [{name: column[index] for name, column in value.items()} for index in parts[0]]


def _all_are(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(type(value) is kind for value in values)


def _zipped(names: list[str], rows: Any, origin: Origin) -> list[dict[str, Any]]:
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise TableError(
                f"{origin.file} names {len(names)} columns, and row {number} has {len(row)} cells"
            )
    return [dict(zip(names, row, strict=True)) for row in rows]


def _open_rows(values: list[Any], origin: Origin) -> Source:
    for number, value in enumerate(values, 1):
        if type(value) is not dict:
            raise origin.error(
                number, f"a row of JSON must be an object keyed by column name, not {show(value)}"
            )
    rows = flatten(origin, dict(enumerate(values, 1)))
    objects = Objects(origin, rows)
    if not objects.names:
        raise TableError(f"{origin.file} has no {'plain columns' if rows else 'rows'}")
    size = max(1, _BLOCK_CELLS // len(objects.names))
    done = 0

    def blocks() -> Iterator[Rows]:
        nonlocal done
        for start in range(0, len(rows), size):
            done = min(start + size, len(rows))
            yield {number: rows[number] for number in range(start + 1, done + 1)}

    parse = partial(_parse_rows, objects)
    return Source(origin, objects.names, blocks, parse, lambda: done / len(rows), notes=objects.notes)


def _parse_rows(objects: Objects, rows: Rows, kinds: Kinds, marks: str) -> Parsed:
    return objects.convert(rows, kinds, marks, {})
