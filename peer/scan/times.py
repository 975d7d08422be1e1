"""A history's time column: which it is, how it is written, and whether the rows follow it.

A time is a number of seconds since 1970, on the clock that it was written by. Zones are not converted.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import Floats
from peer.schema.times import ANY_DAYS, NUMBER, Form, to_moment

DAY = 86_400
UNIX_EPOCH = 25_569  # as a spreadsheet's day
UNIX_RANGE = (1e8, 4.2e9)  # from 1973 to 2103, so that only one unit fits
STEPS = 200  # from one time to another, by which a column is judged
MOSTLY = 0.95  # of its cells must be readable, and of its steps go one way

_UNIX_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NUMBER_FORMS, _TEXT_FORMS = (*_UNIX_UNITS, "spreadsheet", "yyyymmdd"), ("mdy", "dmy")
_CLOCK_START = re.compile(r"[ ,]+(?=\d\d?:)")
_EPOCH = datetime(1970, 1, 1)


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
            return np.array([_from_text(str(cell), cast(Form, self.form)) for cell in cells.tolist()])
        values = cells.astype(float)
        if self.form == "yyyymmdd":
            days, places = np.unique(_within(values, 19_000_101, 21_001_231), return_inverse=True)
            texts = (f"{day:08.0f}" for day in days.tolist())
            return np.array([_read(f"{text[:4]}-{text[4:6]}-{text[6:]}", "iso") for text in texts])[places]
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
    return (_EPOCH + timedelta(seconds=round(seconds))).isoformat().removesuffix("T00:00:00")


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


def _from_text(text: str, form: Form) -> float:
    """Days repeat, and so do times of day. Reading them apart spares most of the parser's work."""
    if text[4:5] == "-":  # ISO, which is quick as it is. A month stands for its first day.
        return _read(f"{text}-01" if len(text) == len("2024-01") else text, form)
    day, *clock = _CLOCK_START.split(text, maxsplit=1)
    return _remembered(day, form) + (_remembered(clock[0], "clock") if clock else 0.0)


def _read(text: str, form: Form) -> float:
    try:
        moment = None if NUMBER.fullmatch(text) else to_moment(text, form)
    except ValueError:
        moment = None
    if moment is None:
        return np.nan
    return ((moment.replace(tzinfo=None) if moment.tzinfo else moment) - _EPOCH).total_seconds()


_remembered = lru_cache(maxsize=2**12)(_read)
