"""Decode bodies. JSON goes a slice at a time, so that a large body neither stalls the peer nor balloons."""

import codecs
import re
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from itertools import takewhile
from typing import Annotated, Any, Literal, TypeVar

import msgpack
import msgspec
import numpy as np

from peer.daemon.listener import Refusal
from peer.learning.encode import RowError
from peer.schema.column_rows import ColumnRows
from peer.schema.columns import MAX_WIDTH, Schema
from peer.schema.ids import MAX_ID

T = TypeVar("T")
Cell = float | int | str | bool | None
Row = dict[str, Cell]
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID)] | int

MAX_ROWS = 10_000
MAX_BODY_BYTES = 8 * 2**20
MAX_ROW_BYTES = 2**20
MAX_LIST_BYTES = 2 * 2**20  # ids or labels
SMALL_BYTES = 2**14
SLICE_BYTES = 2**18  # a millisecond or two of work

_NOT_JSON = (b"NaN", b"Infinity", b"-Infinity")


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


class IdsBody(msgspec.Struct, forbid_unknown_fields=True):
    ids: msgspec.Raw


class PinBody(msgspec.Struct, forbid_unknown_fields=True):
    version: str | None


class SiteBody(msgspec.Struct, forbid_unknown_fields=True):
    name: str


class LabelBody(msgspec.Struct, forbid_unknown_fields=True):
    ids: msgspec.Raw
    labels: msgspec.Raw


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


def decode_msgpack(data: bytes | msgspec.Raw, kind: type[T], what: str) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Refusal(400, f"{what} is not msgpack of the right shape: {str(error)[:300]}") from None


def decode_columns(data: bytes, schema: Schema, what: str) -> ColumnRows:
    """Columns are counted first: a body has room for so many that they would take seconds to unpack."""
    most = MAX_WIDTH + 1 + len(schema.ignore)
    try:
        if (count := msgpack.Unpacker(BytesIO(data[:5])).read_map_header()) > most:
            raise Refusal(413, f"{count:,} columns are more than the limit of {most:,}")
        return ColumnRows.unpack(data)
    except (ValueError, msgpack.OutOfData) as error:
        reason = str(error)[:300]
        raise Refusal(400, f"{what} is not a msgpack map from names to arrays or doubles: {reason}") from None


def decode_rows_body(data: bytes, kind: type[T]) -> T:
    """Python's own encoder writes NaN and Infinity, which are not JSON: say in which cell they are."""
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return decode(data, kind, 'the body, which should be {"rows": [...]},')
    except Refusal as refusal:
        fault = re.search(r"\(byte (\d+)\)", str(refusal))
        if fault and data.startswith(_NOT_JSON, int(fault[1])):
            # Close the body there with a number that is JSON but not finite, for `slices` to report.
            try:
                rows = decode(data[: int(fault[1])] + b"1e999}]}", PredictBody).rows
            except Refusal:
                raise refusal from None
            return kind(rows)  # type: ignore[call-arg]
        raise


def guess_slices(data: bytes, row: Any = Row) -> Iterator[list[Any]]:
    """The rows, each decoded as `row`, of a body that holds nothing else and has no fault.

    It cuts where a row seems to end; if that is inside a string, the part fails to decode. Kept because
    `slices` first passes over the whole body, and so predicts large batches at 0.7 of version 0.1's rate.
    """
    start, last = data.find(b"[", 0, 64) + 1, data.rfind(b"]", -64)
    try:
        if not 0 < start <= last or msgspec.json.decode(data[:start] + data[last:]) != {"rows": []}:
            raise Unusual
        if not data[max(last - 64, 0) : last].rstrip().endswith(b"}"):  # a list of ids follows the rows
            raise Unusual
        while start <= last:
            end = data.find(b"},", start + SLICE_BYTES, last) + 1 or last
            if end - start > MAX_ROW_BYTES:
                raise Unusual
            part = b"".join((b"[", memoryview(data)[start:end], b"]"))
            # Even an empty row can take much memory, so count them before decoding.
            if not 0 < _count_braces(part) <= MAX_ROWS:
                raise Unusual
            yield msgspec.json.decode(part, type=list[row])
            start = end + 1
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise Unusual from None


def _count_braces(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, "B") == ord("{")))  # many times faster than `bytes.count`


def slices(array: msgspec.Raw) -> Iterator[list[Row]]:
    """The rows of `array`, which is known to be valid JSON."""
    texts, first, size = _split(array), 0, 0
    for end, text in enumerate(texts, 1):
        if len(text) > MAX_ROW_BYTES:
            raise RowError(end - 1, None, f"expected an object of at most {MAX_ROW_BYTES:,} bytes")
        size += len(text)
        if size >= SLICE_BYTES or end == len(texts):
            yield _decode_rows(texts[first:end], first)
            first, size = end, 0


def _split(array: msgspec.Raw) -> list[msgspec.Raw]:
    """Each element's text, not yet decoded."""
    if memoryview(array)[0] != ord("["):
        raise Refusal(400, "'rows' must be an array of objects")
    if len(array) <= SLICE_BYTES:
        return msgspec.json.decode(array, type=list[msgspec.Raw])
    try:
        return list(
            takewhile(len, msgspec.structs.astuple(msgspec.json.decode(array, type=_bounded_array())))
        )
    except msgspec.ValidationError:
        raise Refusal(413, too_many_rows(MAX_ROWS)) from None


@cache
def _bounded_array() -> Any:
    """Up to `MAX_ROWS` elements. msgspec checks a list's length only once it has built millions of them."""
    fields = [(f"row{at}", msgspec.Raw, msgspec.Raw()) for at in range(MAX_ROWS)]
    return msgspec.defstruct("Rows", fields, array_like=True, forbid_unknown_fields=True)


def too_many_rows(limit: int) -> str:
    return f"more than the limit of {limit:,} rows in one request; send them in parts"


def _decode_rows(texts: list[msgspec.Raw], first: int) -> list[Row]:
    try:
        return msgspec.json.decode(msgspec.json.encode(texts), type=list[Row])
    except UnicodeDecodeError:
        raise Refusal(400, "the body is not valid UTF-8") from None
    except msgspec.ValidationError:
        index = next(at for at, text in enumerate(texts) if not _decodes(text, Row))
        raise RowError(first + index, *_fault(texts[index])) from None
    except msgspec.DecodeError as error:
        raise Refusal(400, f"'rows' is not valid JSON: {error}") from None


def _decodes(text: msgspec.Raw, kind: Any) -> bool:
    try:
        msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError:
        return False
    return True


def _fault(row: msgspec.Raw) -> tuple[str | None, str]:
    """The column at fault, which msgspec does not name, and the reason."""
    if memoryview(row)[0] != ord("{"):
        return None, "expected an object keyed by column name"
    for column, cell in decode(row, dict[str, msgspec.Raw]).items():
        if memoryview(cell)[0] in b"[{":
            return column, "a cell can't be an array or an object"
        if not _decodes(cell, Cell):
            return column, "not a finite number; a missing one is null"
    return None, "a row is a flat object, with no object or array inside it"
