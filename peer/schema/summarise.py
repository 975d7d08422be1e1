"""Make the profile of one table. It shows no value or range that fewer than `min_rows` rows have."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from peer.schema import guess
from peer.schema.columns import MAX_VALUES, Kind, Part
from peer.schema.frames import as_cells, as_declared, is_missing
from peer.schema.names import fold, listing, match_columns, show
from peer.schema.profile import FORMAT, REASONS, VERSION, ColumnProfile, Moments, Profile, Reason, Role
from peer.schema.times import ANY_DAYS, NUMBER, RECENT_DAYS, Form, forms_of, to_moment
from peer.schema.values import commonest, count_values

WILD = 1000.0  # a number this many typical deviations from the median has no say in the scale
FIRST_DATES = 50  # if most of a column's first values are dates, it is a column of dates
MANY_YEARS = 10  # between a date column's quartiles: more than a table's own period, as with births


@dataclass(frozen=True)
class ColumnRoles:
    """What the user has said of the columns."""

    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    texts: Sequence[str] = ()
    roles: Mapping[Role, str] = field(default_factory=dict)

    def among(self, names: Iterable[str], strict: bool = True) -> "ColumnRoles":
        """As `names` spells them. A column that is not there is an error if `strict`, and else left out."""
        names = list(names)
        known = set() if strict else set(map(fold, names))

        def spelled(wanted: Iterable[str]) -> list[str]:
            return match_columns(names, [name for name in wanted if strict or fold(name) in known])

        roles = {role: own for role, name in self.roles.items() for own in spelled([name])}
        ignore, categories, numbers, texts = map(
            spelled, (self.ignore, self.categories, self.numbers, self.texts)
        )
        return ColumnRoles(ignore, categories, numbers, texts, roles)

    @property
    def kinds(self) -> dict[str, Kind]:
        chosen: dict[Kind, Sequence[str]] = {
            "number": self.numbers,
            "category": self.categories,
            "text": self.texts,
        }
        return {name: kind for kind, names in chosen.items() for name in names}


@dataclass(frozen=True)
class SampledTable:
    """Labelled rows as one array per column, and what is known of the table that they were drawn from."""

    columns: Mapping[str, Any]
    rows: int | None = None  # that have a label
    counts: Mapping[str, Counter[Any]] = field(default_factory=dict)  # of some columns' cells
    declared: Mapping[str, Sequence[str]] = field(default_factory=dict)  # values that its header lists


def summarise(
    sample: SampledTable,
    label: str,
    target: bool,
    choices: ColumnRoles,
    min_rows: int = 1,
    dates: bool = True,
) -> tuple[Profile, list[str]]:
    """The profile, and notes that are for this site's eyes only. Without `dates`, those are ignored.

    `label` and `choices` spell columns as the sample does.
    """
    summariser = _Summariser(sample, choices, min_rows, dates)
    if target:
        outcome = summariser.number(label, as_cells(sample.columns[label]).astype(float))
    else:
        outcome = summariser.category(label, summariser.counts(label))
    columns = [summariser.column(name) for name in sample.columns if name != label]
    if summariser.doubtful:
        summariser.notes.append(
            f"Warning: the numbers in {listing(summariser.doubtful)} look like ids, but count as amounts. "
            "Give --ignore for a record, account or phone number."
        )
    if coded := summariser.coded:
        summariser.notes.append(
            f"Warning: {' or '.join(sorted({*coded.values()}))} in {listing(coded)} counts as an amount. "
            "If it stands for a missing cell, leave those cells empty."
        )
    rows = summariser.rounded(len(sample.columns[label]) if sample.rows is None else sample.rows)
    return Profile(FORMAT, VERSION, min_rows, rows, outcome, columns, dict(choices.roles)), summariser.notes


class _Summariser:
    def __init__(self, sample: SampledTable, choices: ColumnRoles, min_rows: int, dates: bool) -> None:
        self._sample, self._min_rows, self._dates = sample, min_rows, dates
        self._roles, self._kinds = choices.roles, choices.kinds
        self._ignored = {*choices.ignore, *(name for role, name in choices.roles.items() if role != "time")}
        self.notes: list[str] = []
        self.doubtful: list[str] = []  # number columns that may be ids
        self.coded: dict[str, str] = {}  # and those with a number that may stand for a missing cell

    def rounded(self, count: int) -> int:
        """Down to a multiple of `min_rows`, so that no difference of two counts is that of a few rows."""
        return count - count % self._min_rows

    def counts(self, name: str) -> Counter[str]:
        return count_values(self._sample.counts.get(name) or as_cells(self._sample.columns[name]).tolist())

    def column(self, name: str) -> ColumnProfile:
        chosen, given = self._kinds.get(name), self._sample.columns[name]
        if name == self._roles.get("time"):
            column = self._time(name, as_cells(given))
            column.ignored = "asked" if name in self._ignored else column.ignored
            return column
        if name in self._ignored:
            return ColumnProfile(name, "category", "asked")
        if chosen == "number":
            return self.number(name, as_cells(given).astype(float))
        if chosen == "text":
            return ColumnProfile(name, "text", rows=self._rows(as_cells(given)))
        if chosen == "category":
            return self.category(name, self.counts(name))
        return self._guessed(name, as_declared(given))

    def _guessed(self, name: str, cells: NDArray[Any]) -> ColumnProfile:
        if cells.dtype.kind == "O" and {type(cell) for cell in cells.tolist()} - {type(None)} <= {int, float}:
            cells = cells.astype(float)
        numeric, counts = cells.dtype.kind in "fiu", Counter[str]()
        found: Kind | Reason | None = guess.by_name(name) or ("dates" if cells.dtype.kind == "M" else None)
        if not found and numeric:
            found = guess.of_numbers(name, cells, alone=len(self._sample.columns) == 2)
        if self._dates and (found in ("dates", "times") or not found) and (date := self._date(name, cells)):
            return date
        if found == "number":
            if guess.may_be_ids(cells := cells.astype(float)):
                self.doubtful.append(name)
            if code := guess.missing_code(cells):
                self.coded[name] = f"{code:.0f}"
            return self.number(name, cells)
        if found in (None, "category", "id"):
            counts = self.counts(name)
        found = found or guess.of_text(name, counts)
        if found in REASONS:
            column = ColumnProfile(name, "number" if numeric else "category", found)
            column.rows, column.others = self._rows(cells), self.rounded(len(counts))
        else:
            column = self.category(name, counts)
            if found == "boolean" and guess.are_truths(self._sample.declared.get(name, ())):
                column.kind = "boolean"
        column.hint = guess.hint(found, counts)
        return column

    def _rows(self, cells: NDArray[Any]) -> int:
        """How many rows of the whole table have a cell in this column, going by the sample."""
        missing = np.isnan(cells).sum() if cells.dtype.kind == "f" else sum(map(is_missing, cells.tolist()))
        known = len(cells) - int(missing)
        return self.rounded(known * (self._sample.rows or len(cells)) // max(len(cells), 1))

    def category(self, name: str, counts: Counter[str]) -> ColumnProfile:
        if self._min_rows == 1 and (declared := self._sample.declared.get(name)):
            counts = count_values(counts + Counter([*declared, *declared]))  # twice, so that each is listed
        values = {
            value: self.rounded(counts[value]) for value in commonest(counts, self._min_rows, MAX_VALUES)
        }
        others = self.rounded(len(counts) - len(values))
        return ColumnProfile(
            name, "category", rows=self.rounded(counts.total()), values=values, others=others
        )

    def number(self, name: str, cells: NDArray[np.float64]) -> ColumnProfile:
        values = np.clip(cells[np.isfinite(cells)], -1e150, 1e150)  # so that squares stay finite
        binary = len(values) >= self._min_rows and guess.only_0_and_1(values)
        return ColumnProfile(
            name, "number", rows=self._rows(cells), moments=self._moments(values), binary=binary
        )

    def _moments(self, values: NDArray[np.float64]) -> Moments | None:
        least = self._min_rows
        if least == 1:
            return _measured(values) if len(values) else None
        if len(values) < 3 * least:
            return None
        # Winsorised: the highest and the lowest values count as the one that `least` rows reach.
        ordered = np.sort(values)
        moments = _measured(np.clip(ordered, ordered[least - 1], ordered[-least]))
        if not moments.deviation:
            return moments  # of a value that `least` rows or more have
        digits = 1 - int(np.floor(np.log10(moments.deviation)))
        return Moments(round(moments.mean, digits) + 0.0, round(moments.deviation, digits))

    def _date(self, name: str, cells: NDArray[Any]) -> ColumnProfile | None:
        """None unless the column is one of dates or times."""
        forms: Sequence[Form] = get_args(Form)
        if cells.dtype.kind in "fiu":
            distinct = np.unique(cells[cells > 0]).tolist()  # 0 and -1 stand for "never"
            forms = ("days",) if distinct[-1] <= ANY_DAYS[1] else forms
        else:
            first = [str(cell) for cell in _distinct(cells[: 20 * FIRST_DATES]) or _distinct(cells)][
                :FIRST_DATES
            ]
            if 2 * sum(not NUMBER.fullmatch(text) and bool(forms_of(text)) for text in first) <= len(first):
                return None
            distinct = _distinct(cells)
        try:
            return self._dated(name, cells, *_read_dates(distinct, forms))
        except ValueError as error:
            if not any(map(_is_day, distinct[:FIRST_DATES])):
                return None  # such as lap times, of which some look like times of day
            self.notes.append(f"Column {show(name)} is not used, since not all of it is dates: {error}")
            return ColumnProfile(name, "category", "dates", rows=self._rows(cells))

    def _time(self, name: str, cells: NDArray[Any]) -> ColumnProfile:
        distinct = _distinct(cells)
        # An ignored column has no form in the schema, so there day numbers only put the rows in order.
        are_days = name not in self._ignored and all(map(_is_recent_day_number, distinct))
        try:
            forms, moments = _read_dates(distinct, ("days",) if are_days else ("iso", "mdy", "dmy"))
        except ValueError as error:
            raise ValueError(f"column {show(name)}: {error}") from None
        if all(moment.year <= 1970 for moment in moments):  # a count of ticks, which has no calendar
            return ColumnProfile(name, "number", "counter", rows=self._rows(cells))
        return self._dated(name, cells, forms, moments)

    def _dated(
        self, name: str, cells: NDArray[Any], forms: Sequence[Form], moments: list[datetime]
    ) -> ColumnProfile:
        has_days = tuple(forms) != ("clock",)
        has_hours = len({moment.hour for moment in moments}) > 1
        if not has_days and not has_hours:
            self.notes.append(
                f"Column {show(name)} is read as times of day in one hour, and so tells nothing. "
                "If it holds durations, write them as numbers."
            )
        shown: dict[Part, bool] = {
            "hour": has_hours or not has_days,
            "weekday": has_days and any(moment.day > 1 for moment in moments),
            "month": has_days,
        }
        years = np.array([moment.year for moment in moments], float)
        is_old = len(years) and _quantile(years, 0.75) - _quantile(years, 0.25) >= MANY_YEARS
        if is_old and name != self._roles.get("time"):
            self.notes.append(
                f"Column {show(name)} spans many years, but a date's year is not learned. "
                "If it matters, add a column of numbers, such as an age."
            )
        parts = tuple(part for part, is_shown in shown.items() if is_shown)
        return ColumnProfile(name, "date", rows=self._rows(cells), parts=parts, forms=tuple(forms))


def _distinct(cells: NDArray[Any]) -> list[Any]:
    cells = cells.astype("M8[us]") if cells.dtype.kind == "M" else cells
    return [cell for cell in dict.fromkeys(cells.tolist()) if not is_missing(cell)]


def _read_dates(cells: list[Any], forms: Sequence[Form]) -> tuple[list[Form], list[datetime]]:
    """The forms that read every cell, and what the first of those reads. Raises if there is none."""
    readings: dict[Form, list[datetime | None]] = {}
    faults = []
    for form in forms:
        moments: list[datetime | None] = []
        try:
            moments.extend(to_moment(cell, form) for cell in cells)
        except ValueError as error:
            faults.append((len(moments), str(error)))
            continue
        if form == "iso":  # what it reads, every form does
            return list(forms), list(filter(None, moments))
        readings[form] = moments
    if not readings:
        raise ValueError(max(faults, key=lambda fault: fault[0])[1])
    return list(readings), [moment for moments in readings.values() for moment in moments if moment]


def _is_day(cell: object) -> bool:
    return not {"mdy", "dmy"}.isdisjoint(forms_of(cell))


def _is_recent_day_number(cell: object) -> bool:
    return bool(NUMBER.fullmatch(text := str(cell))) and RECENT_DAYS[0] <= float(text) <= RECENT_DAYS[1]


def _measured(values: NDArray[np.float64]) -> Moments:
    if values.min() == values.max():
        return Moments(float(values[0]), 0.0)
    deviations = np.abs(values - _quantile(values, 0.5))
    values = values[deviations <= WILD * _quantile(deviations[deviations > 0], 0.75)]
    return Moments(float(values.mean()), float(values.std()))


def _quantile(values: NDArray[np.float64], share: float) -> float:
    at = int(share * (len(values) - 1))
    return np.partition(values, at)[at]  # np.quantile has an overhead that adds up over many columns
