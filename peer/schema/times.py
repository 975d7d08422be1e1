"""The one parser of a cell that holds a date or a time."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from peer.schema.names import MISSING, show

# What a column's cells may be, besides the forms that leave no doubt: 1/31/24, 31/1/24, a spreadsheet's
# day number such as 45322, or a time of day such as 09:30.
Form = Literal["iso", "mdy", "dmy", "days", "clock"]

# A spreadsheet writes a date as the number of days since 30 December 1899.
RECENT_DAYS = (36_526, 51_136)  # from 2000 to 2040
ANY_DAYS = (7_306, 73_051)  # from 1920 to 2100

NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
_DATE = re.compile(r"(\d{1,4}|[a-z]{3,9})([-/. ]) ?(\d\d?|[a-z]{3,9})[-/., ]+(\d{1,4})(?:[t, ]+(.+))?")
_SAS_DATE = re.compile(r"\A(\d\d)([a-z]{3})(\d{4}|\d\d)(?:[: ]|\Z)")  # 31jan2024:21:30:00
_CLOCK = re.compile(r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(?:z|utc|gmt)?([+-][\d:]+)?")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: at for at, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, 9)}
_NO_TIME = frozenset((*MISSING, "nat"))
_UNIX_EPOCH, _SPREADSHEET_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)
_LARGEST = 1e11  # seconds, in the year 5138; a larger number counts thousandths, or less
_LONGEST = 64  # characters
_EXAMPLES = {"mdy": "1/31/2024 09:30", "dmy": "31/1/2024 09:30", "clock": "09:30"}


def to_moment(cell: object, form: Form = "iso") -> datetime | None:
    """On the clock that the cell was written by, which for a Unix time is UTC. None for a missing cell."""
    text = "" if cell is None else str(cell).strip()
    try:
        if text[4:5] == "-":  # the usual case, and ten times as fast
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    if (lower := text.casefold()) in _NO_TIME:
        return None
    if len(text) <= _LONGEST:
        with suppress(ValueError, OverflowError):
            if NUMBER.fullmatch(text):
                return _from_number(float(text), form)
            return _from_text(" ".join(lower.split()), form)
    example = _EXAMPLES.get(form, "a Unix time")
    raise ValueError(f"{show(cell)} is not a time; write it as 2024-01-31T09:30:00Z, or as {example}")


def forms_of(cell: object) -> list[Form]:
    """Those under which the cell is a time."""
    forms = []
    for form in get_args(Form):
        with suppress(ValueError):
            forms += [form] if to_moment(cell, form) else []
    return forms


def to_seconds(cell: object, form: Form = "iso") -> float | None:
    """Unix time, or None for a missing cell. A time with no zone is in UTC. Raises `ValueError`."""
    if (moment := to_moment(cell, form)) is None:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def to_iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _from_number(number: float, form: Form) -> datetime:
    if form == "days" and number <= ANY_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if 19_000_101 <= number <= 21_001_231:
        with suppress(ValueError):
            return datetime.fromisoformat(f"{number:.0f}")
    unit = next((unit for unit in (1, 1e3, 1e6) if abs(number) < _LARGEST * unit), 1e9)
    return _UNIX_EPOCH + timedelta(seconds=number / unit)


def _from_text(text: str, form: Form) -> datetime:
    if date := _DATE.fullmatch(text) or _DATE.fullmatch(_SAS_DATE.sub(r"\1-\2-\3 ", text).rstrip()):
        first, separator, second, third, clock = date.groups()
        if len(first) == 4 and first.isdecimal():
            year, month, day = first, second, third
        elif first in _MONTHS or (form == "mdy" and separator != "." and second not in _MONTHS):
            month, day, year = first, second, third
        elif second in _MONTHS or separator == "." or form == "dmy":
            day, month, year = first, second, third
        else:
            raise ValueError
        if len(year) == 2:
            year = ("20" if year < "69" else "19") + year  # as POSIX reads a short year
        return datetime.fromisoformat(
            f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{_as_iso(clock or '00')}"
        )
    if form == "clock" and _CLOCK.fullmatch(text):
        return datetime.fromisoformat(f"1970-01-01T{_as_iso(text)}")
    return datetime.fromisoformat(text.upper())


def _as_iso(clock: str) -> str:
    if not (parts := _CLOCK.fullmatch(clock)):
        return clock.upper()
    hour, rest, half, zone = parts.groups("")
    if half and int(hour) <= 12:
        hour = str(int(hour) % 12 + 12 * (half == "pm"))
    return f"{hour:0>2}{rest}{zone}"
