"""A history's time column: which it is, how it is written, and whether the rows follow it.

A time is a number of seconds since 1970, on the clock that it was written by. Zones are not converted.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import Floats
from peer.schema.times import ANY_DAYS

DAY = 86_400
UNIX_EPOCH = 25_569  # as a spreadsheet's day
UNIX_RANGE = (1e8, 4.2e9)  # from 1973 to 2103, so that only one unit fits
STEPS = 200  # from one time to another, by which a column is judged
MOSTLY = 0.95  # of its cells must be readable, and of its steps go one way

_UNIX_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NUMBER_FORMS, _TEXT_FORMS = (*_UNIX_UNITS, "spreadsheet", "yyyymmdd"), ("ymd", "mdy", "dmy")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WRITTEN = (
    r"^\s*(?P<a>\d{1,4}|[a-z]{3,9})[-/. ]+(?P<b>\d\d?|[a-z]{3,9})(?:[-/., ]+(?P<c>\d{1,4}))?"
    r"(?:[t, ]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?\s*(?P<half>[ap]m)?)?(?:\D|$)"
)


@dataclass(frozen=True)
class TimeColumn:
    name: str
    form: str
    newest_first: bool = False
    ordered: bool = True  # one way or the other

    def seconds(self, cells: NDArray[Any]) -> Floats:
        """NaN for a cell that is missing or no time."""
        if self.form == "datetime":
            return (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        if self.form in _TEXT_FORMS:
            return _from_text(cells, self.form)
        values = cells.astype(float)
        if self.form == "yyyymmdd":
            return _midnights(values // 10_000, values // 100 % 100, values % 100, least_year=1900)
        if self.form == "spreadsheet":
            return (_within(values, *ANY_DAYS) - UNIX_EPOCH) * DAY
        return _within(values / _UNIX_UNITS[self.form], *UNIX_RANGE)


def read_as_time(name: str, parts: Iterable[NDArray[Any]]) -> TimeColumn | None:
    """How a column, given in parts, reads as times, if it does."""
    cells = _first_steps(parts)
    if not len(cells):
        return None
    numeric = cells.dtype.kind in "fiu" or all(isinstance(cell, int | float) for cell in cells)
    forms = ("datetime",) if cells.dtype.kind == "M" else _NUMBER_FORMS if numeric else _TEXT_FORMS
    readings = {form: TimeColumn(name, form).seconds(cells) for form in forms}
    readings = {form: times[~np.isnan(times)] for form, times in readings.items()}
    # Day first or month first: whichever reads more cells, and then whichever makes the smaller leaps.
    form = min(forms, key=lambda form: (-len(readings[form]), np.square(np.diff(readings[form])).sum()))
    if len(readings[form]) < MOSTLY * len(cells):
        return None
    steps = np.diff(readings[form])
    forward, back = int((steps > 0).sum()), int((steps < 0).sum())
    return TimeColumn(name, form, back > forward, max(forward, back) >= MOSTLY * max(forward + back, 1))


def iso(seconds: float) -> str | None:
    """A date, with its time of day unless that is midnight."""
    if np.isnan(seconds):
        return None
    return (datetime(1970, 1, 1) + timedelta(seconds=round(seconds))).isoformat().removesuffix("T00:00:00")


def first_time(times: Floats) -> float:
    """The first that is not NaN, if there is one."""
    return float(times[np.isnan(times).argmin()])


def _first_steps(parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """The first cells that are not missing and differ from the one before."""
    kept = []
    for cells in parts:
        cells = cells[(cells == cells) & (cells.astype(bool) if cells.dtype == object else True)]
        kept.append(cells[np.append(True, cells[1:] != cells[:-1])[: len(cells)]][:STEPS])
        if sum(map(len, kept)) >= STEPS:
            break
    return np.concatenate(kept)


def _within(values: Floats, low: float, high: float) -> Floats:
    return np.where((low <= values) & (values <= high), values, np.nan)


def _midnights(year: Floats, month: Floats, day: Floats, least_year: int = 1000) -> Floats:
    valid = ~np.isnan(_within(year, least_year, 9998) + _within(month, 1, 12) + _within(day, 1, 31))
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype("M8[M]")
    first, following = (own.astype("M8[D]").astype(float) for own in (months, months + 1))
    return np.where(valid & (first + day <= following), (first + day - 1) * DAY, np.nan)


def _from_text(cells: NDArray[Any], order: str) -> Floats:
    import pyarrow as pa  # here, since a scan of plain arrays has no other use for it
    import pyarrow.compute as pc

    texts = pa.array([cell if type(cell) is str else str(cell) for cell in cells.tolist()], pa.string())
    parts = pc.extract_regex(pc.ascii_lower(texts), _WRITTEN)

    def field(name: str, absent: float) -> Floats:
        coded = pc.struct_field(parts, name).fill_null("?").dictionary_encode()
        values = [_number(text) if text else absent for text in coded.dictionary.to_pylist()]
        return np.array(values, float)[coded.indices.to_numpy()]

    date = dict(zip(order, (field("a", np.nan), field("b", np.nan), field("c", 1.0)), strict=True))
    year, hour, half = date["y"], field("hour", 0), field("half", np.nan)
    if order != "ymd":
        year = year + np.select([year < 69, year < 100], [2000, 1900])  # as POSIX reads a short year
    hour = np.where(np.isnan(half), hour, hour % 12 + half)
    return _midnights(year, date["m"], date["d"]) + 3600 * hour + 60 * field("minute", 0) + field("second", 0)


_WORDS = {"am": 0.0, "pm": 12.0} | {name: number + 1.0 for number, name in enumerate(_MONTHS)}


def _number(text: str) -> float:
    return float(text) if text[0].isdigit() else _WORDS.get(text[:3], np.nan)
