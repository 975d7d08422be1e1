"""The cells of a time column as Unix seconds, and those as text."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from peer.schema.names import MISSING, show

_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?P<rest>.*)")
_DOTTED = re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})(?P<rest>.*)")
_SHORT_HOUR = re.compile(r"^[ T](?=\d:)")
_LARGEST = 1e11  # seconds, in the year 5138; a larger number counts thousandths, or less


def to_seconds(cell: object) -> float | None:
    """None for a missing cell. A time with no zone is in UTC. Raises `ValueError`."""
    text = "" if cell is None else str(cell).strip()
    if text.casefold() in (*MISSING, "nat"):
        return None
    if _NUMBER.fullmatch(text):
        number = float(text)
        if 19_000_101 <= number <= 21_001_231:
            with suppress(ValueError):
                return _from_iso(f"{number:.0f}")
        for unit in (1, 1e3, 1e6, 1e9):
            if abs(number) < _LARGEST * unit:
                return number / unit
    if date := _YEAR_FIRST.fullmatch(text) or _DOTTED.fullmatch(text):
        time = _SHORT_HOUR.sub("T0", date["rest"].removesuffix(" UTC"))
        text = f"{date['year']}-{date['month']:0>2}-{date['day']:0>2}{time}"
    with suppress(ValueError):
        return _from_iso(text)
    raise ValueError(f"{show(cell)} is not a time; write it as 2024-01-31T09:30:00Z, or as a Unix time")


def to_iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _from_iso(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
