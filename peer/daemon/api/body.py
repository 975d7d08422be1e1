"""Decode JSON bodies a slice at a time, so that a large one neither stalls the peer nor balloons."""

import json
import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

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
SLICE_BYTES = 2**17  # about a millisecond of work

_NOT_JSON = re.compile(rb"NaN|-?Infinity|(?<=-)Infinity")


class LearnBody(msgspec.Struct, forbid_unknown_fields=True):
    rows: msgspec.Raw


class PredictBody(LearnBody):
    ids: msgspec.Raw = msgspec.Raw()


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
    try:
        return decode(data, kind)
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


def slices(array: msgspec.Raw) -> Iterator[list[Row]]:
    """The rows of `array`, which is known to be valid JSON."""
    text = bytes(array)
    if not text.startswith(b"["):
        raise Refusal(400, "'rows' must be an array of objects")
    start, reach, seen = 1, SLICE_BYTES, 0
    while True:
        # Guess that a row ends at this brace. If it is inside a string, decoding fails as cut short.
        end = text.find(b"}", start + reach) + 1 or len(text) - 1
        if end - start > 2 * MAX_ROW_BYTES + SLICE_BYTES:
            end = text.rfind(b"}", start, start + 2 * MAX_ROW_BYTES) + 1
            if not end or reach > MAX_ROW_BYTES:
                raise Refusal(413, f"a row from {seen} on is larger than the limit of {MAX_ROW_BYTES:,} bytes")
        part = b"[%b]" % memoryview(text)[start:end]
        try:
            rows = _rows(part)
        except msgspec.ValidationError as error:
            raise _fault(part, error, seen) from None
        except UnicodeDecodeError:
            raise Refusal(400, "the body is not valid UTF-8") from None
        except msgspec.DecodeError as error:
            if end == len(text) - 1:
                raise Refusal(400, f"'rows' is not valid JSON: {error}") from None
            reach = max(reach, end - start) + reach // 4
            continue
        yield rows
        start = text.find(b",", end) + 1
        if not start:
            return
        reach, seen = SLICE_BYTES, seen + len(rows)


def _fault(part: bytes, error: msgspec.ValidationError, seen: int) -> RowError:
    """msgspec gives the index of the row at fault, but not the key."""
    index = int(re.findall(r"\$\[(\d+)\]", str(error))[-1])
    text = part.decode(errors="replace")
    reader = json.JSONDecoder(parse_int=float, object_pairs_hook=tuple)
    at = 1
    try:
        for _ in range(index + 1):
            row, at = reader.raw_decode(text, _BETWEEN.match(text, at).end())  # type: ignore[union-attr]
    except (ValueError, RecursionError):
        return RowError(seen + index, None, "a row is a flat object, with no object or array inside it")
    for column, cell in row if isinstance(row, tuple) else ():
        if isinstance(cell, list | tuple):
            return RowError(seen + index, column, "a cell can't be an array or an object")
        if isinstance(cell, float) and not math.isfinite(cell):
            return RowError(seen + index, column, "not a finite number; a missing one is null")
    return RowError(seen + index, None, "expected an object keyed by column name")


_BETWEEN = re.compile(r"[\s,]*")
