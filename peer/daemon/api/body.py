"""Decode JSON bodies a slice at a time, so that a large one neither stalls the peer nor balloons."""

import codecs
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from peer.daemon.api.listener import Refusal
from peer.learning.encode import RowError

T = TypeVar("T")
Cell = float | int | str | bool | None
Row = dict[str, Cell]
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | int

MAX_BODY_BYTES = 8 * 2**20
MAX_ROW_BYTES = 2**20
MAX_LIST_BYTES = 2 * 2**20  # ids or labels
SMALL_BYTES = 2**14
SLICE_BYTES = 2**18  # a millisecond or two of work

_OPENING = re.compile(rb'\s*{\s*"rows"\s*:\s*\[')
_CLOSING = re.compile(rb"(?<=})\s*]\s*}\s*\Z")
_COMMA = re.compile(rb"\s*,")
_NOT_JSON = re.compile(rb"NaN|-?Infinity")
_ROW = re.compile(rb'(?:[^"}]++|"(?:[^"\\]++|\\.)*+")*+}')  # up to a brace that is in no string
_ROWS = re.compile(b"(?:%b)+" % _ROW.pattern)
_BETWEEN = re.compile(r"[\s,]*")


class Unusual(ValueError):
    """A shortcut does not apply. The general path will answer, or name the fault."""


class LearnBody(msgspec.Struct, forbid_unknown_fields=True):
    rows: msgspec.Raw
    ids: msgspec.Raw = msgspec.Raw()


class ExplainBody(msgspec.Struct, forbid_unknown_fields=True):
    rows: msgspec.Raw
    model: Literal["site", "shared"] = "site"
    version: str | None = None


class PredictBody(ExplainBody):
    ids: msgspec.Raw = msgspec.Raw()


class ForgetBody(msgspec.Struct, forbid_unknown_fields=True):
    ids: msgspec.Raw


class PinBody(msgspec.Struct, forbid_unknown_fields=True):
    version: str | None


class SiteBody(msgspec.Struct, forbid_unknown_fields=True):
    name: str


class LabelBody(msgspec.Struct, forbid_unknown_fields=True):
    ids: msgspec.Raw
    labels: msgspec.Raw


_rows = msgspec.json.Decoder(list[Row]).decode


def decode(data: bytes | memoryview | msgspec.Raw, kind: type[T], what: str = "the body") -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"{what} has the wrong shape: {str(error)[:300]}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise Refusal(400, f"{what} is nested too deeply") from None


def decode_list(data: msgspec.Raw, kind: Any, name: str) -> list[Any]:
    if len(data) > MAX_LIST_BYTES:
        raise Refusal(413, f"'{name}' is larger than the limit of {MAX_LIST_BYTES:,} bytes")
    return decode(data, list[kind], f"'{name}'")


def decode_rows_body(data: bytes, kind: type[T]) -> T:
    """Python's own encoder writes NaN and Infinity, which are not JSON: say in which cell they are."""
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return decode(data, kind, 'the body, which should be {"rows": [...]},')
    except Refusal as refusal:
        fault = re.search(r"\(byte (\d+)\)", str(refusal))
        if fault and _NOT_JSON.match(data, int(fault[1])):
            # Close the body there with a number that is JSON but not finite, for `slices` to report.
            try:
                rows = decode(data[: int(fault[1])] + b"1e999}]}", PredictBody).rows
            except Refusal:
                raise refusal from None
            return kind(rows)  # type: ignore[call-arg]
        raise


def guess_slices(data: bytes, decoder: Callable[[bytes], list[Any]] = _rows) -> Iterator[list[Any]]:
    """The rows of a body that holds nothing else, without first passing over all of it."""
    opening, closing = _OPENING.match(data), _CLOSING.search(data, len(data) - 64)
    if not (opening and closing):
        raise Unusual
    start, last = opening.end(), closing.start()
    while True:
        end = data.find(b"}", start + SLICE_BYTES, last) + 1 or last
        comma = _COMMA.match(data, end)
        if end - start > MAX_ROW_BYTES or not (comma or end == last):
            raise Unusual
        try:
            rows = decoder(_array(data, start, end))
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Unusual from None
        yield rows
        if comma is None:
            return
        start = comma.end()


def _array(text: bytes, start: int, end: int) -> bytes:
    return b"".join((b"[", memoryview(text)[start:end], b"]"))


def slices(array: msgspec.Raw) -> Iterator[list[Row]]:
    """The rows of `array`, which is known to be valid JSON."""
    text = bytes(array)
    if not text.startswith(b"["):
        raise Refusal(400, "'rows' must be an array of objects")
    start, seen = 1, 0
    while start:
        try:
            rows, end = _slice(text, start)
        except RowError as error:
            raise RowError(seen + error.row, error.column, error.reason) from None
        except UnicodeDecodeError:
            raise Refusal(400, "the body is not valid UTF-8") from None
        yield rows
        start, seen = text.find(b",", end) + 1, seen + len(rows)


def _slice(text: bytes, start: int) -> tuple[list[Row], int]:
    # Guess that a row ends at this brace. If it is inside a string, decoding fails as cut short.
    end = text.find(b"}", start + SLICE_BYTES) + 1 or len(text) - 1
    if end - start <= MAX_ROW_BYTES:
        with suppress(msgspec.DecodeError):
            return _decode_rows(text, start, end), end
    whole = _ROWS.match(text, start, start + SLICE_BYTES) or _ROW.match(text, start, start + MAX_ROW_BYTES)
    if whole is None:
        raise RowError(0, None, f"expected an object of at most {MAX_ROW_BYTES:,} bytes")
    try:
        return _decode_rows(text, start, whole.end()), whole.end()
    except msgspec.DecodeError as error:
        raise Refusal(400, f"'rows' is not valid JSON: {error}") from None


def _decode_rows(text: bytes, start: int, end: int) -> list[Row]:
    part = _array(text, start, end)
    try:
        return _rows(part)
    except msgspec.ValidationError as error:
        raise _fault(part, error) from None


def _fault(part: bytes, error: msgspec.ValidationError) -> RowError:
    """msgspec gives the index of the row at fault, but not the key."""
    index = int(re.findall(r"\$\[(\d+)\]", str(error))[-1])
    text = part.decode(errors="replace")
    reader = json.JSONDecoder(parse_int=float, object_pairs_hook=tuple)
    at = 1
    try:
        for _ in range(index + 1):
            row, at = reader.raw_decode(text, _BETWEEN.match(text, at).end())  # type: ignore[union-attr]
    except (ValueError, RecursionError):
        return RowError(index, None, "a row is a flat object, with no object or array inside it")
    for column, cell in row if isinstance(row, tuple) else ():
        if isinstance(cell, list | tuple):
            return RowError(index, column, "a cell can't be an array or an object")
        if isinstance(cell, float) and not math.isfinite(cell):
            return RowError(index, column, "not a finite number; a missing one is null")
    return RowError(index, None, "expected an object keyed by column name")
