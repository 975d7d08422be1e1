"""What a history's columns are for, decided before it is scanned."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from peer.data.batch import Kind
from peer.data.cells import decimal_marks, guess_kind, numbers
from peer.data.table import SAMPLE_ROWS
from peer.scan.target import Quartiles, sample_values
from peer.scan.times import TimeColumn, read_as_time
from peer.schema import guess
from peer.schema.columns import Schema
from peer.schema.frames import is_missing
from peer.schema.infer import decide
from peer.schema.names import find_column, match_columns, show

FLAG_ROWS = 20  # of a column of 0 and 1, which are enough to ask what its name makes it

Columns = Mapping[str, NDArray[Any]]
# Goes through some columns from the first row, in parts. A kind of None is the one that the first rows have.
Reader = Callable[[Mapping[str, Kind | None]], Iterator[Columns]]


class Choices(NamedTuple):
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    time: str | None = None
    numeric: bool = False  # whether the column to predict is a target, not a label


@dataclass(frozen=True)
class Plan:
    schema: Schema  # its classes are stand-ins, as a class may first appear on the last row
    time: TimeColumn | None = None
    sort: bool = False  # whether the rows must be put in time order
    target: Quartiles | None = None
    flags: tuple[str, ...] = ()  # columns that are numbers only because they start as 0 and 1

    @property
    def extras(self) -> int:
        """How many numbers go with each row: its time and its target, or neither."""
        return 2 if self.time or self.target else 0

    @cached_property
    def buckets(self) -> dict[int, str]:
        """The features that a category's unlisted values share, each with its column."""
        return {
            start + len(column.values) + bucket: column.name
            for column, start in zip(self.schema.columns, self.schema.starts, strict=True)
            for bucket in range(column.buckets * (column.kind == "category"))
        }


def make_plan(sample: Columns, read: Reader, label: str, choices: Choices) -> tuple[Plan, list[str]]:
    """The plan and its notes. `sample` holds the first rows."""
    given = [find_column(sample, choices.time)] if choices.time else []
    if label in given:
        raise ValueError(f"column {show(label)} cannot be both the time and what is predicted")
    asked = [*match_columns(sample, choices.ignore), *given]
    empty = [name for name, cells in sample.items() if _is_empty(cells) and name not in (label, *asked)]

    def column(name: str, kind: Kind | None = None) -> Iterator[NDArray[Any]]:
        return (part[name] for part in read({name: kind}))

    columns, target = {**sample, **_first_values(read, empty)}, None
    if choices.numeric:
        columns[label] = sample_values(label, column(label, "number"))
        target = Quartiles.of(label, columns[label])
    schema, ignored = _decide(columns, label, choices._replace(ignore=asked))
    dated = given or [name for name, why in ignored.items() if "dates" in why and name not in empty]
    times = (read_as_time(name, column(name)) for name in dated)
    time = next((own for own in times if own and (given or own.ordered)), None)
    if given and not time:
        raise ValueError(
            f"column {show(given[0])} holds no dates or times, such as 2024-01-31 or 31/1/24 09:30"
        )
    notes = [
        f"Column {show(name)} is not used ({why})."
        for name, why in ignored.items()
        if name not in asked and not (time and name == time.name)
    ]
    if time and time.newest_first:
        notes.append(
            f"The newest row comes first, so rows are read and numbered in order of {show(time.name)}."
        )
    elif time and not given:
        notes.append(f"Changes are dated by column {show(time.name)}.")
    elif dated and not time:
        notes.append(
            f"The rows are not in order of {show(dated[0])}. If that says when they happened, "
            "give it as --time: changes do not show in shuffled rows."
        )
    sort = bool(time and (given or time.newest_first))
    return Plan(schema, time, sort, target, _flags(schema, columns, choices)), notes


def _flags(schema: Schema, columns: Columns, choices: Choices) -> tuple[str, ...]:
    """A column with no 1 yet may as well be of amounts."""
    told = set(match_columns(columns, choices.numbers))
    unscaled = [own.name for own in schema.columns if (own.kind, own.center, own.scale) == ("number", 0, 1)]
    return tuple(name for name in unscaled if name not in told and 1 in columns[name])


def _decide(columns: Columns, label: str, choices: Choices) -> tuple[Schema, dict[str, str]]:
    """A wide table is mostly of flags, which all become the same kind of column. So one stands for all."""
    named = {label, *match_columns(columns, [*choices.ignore, *choices.categories, *choices.numbers])}
    flags = [name for name, cells in columns.items() if name not in named and _is_flag(name, cells)]
    others = set(flags[1:])
    schema, ignored = decide(
        {name: cells for name, cells in columns.items() if name not in others},
        label,
        classes=("0", "1"),
        target=choices.numeric,
        ignore=choices.ignore,
        categories=choices.categories,
        numbers=choices.numbers,
    )
    if others:
        kept = dict(zip(schema.names, schema.columns, strict=True))
        kept |= {name: replace(kept[flags[0]], name=name) for name in others}
        schema = replace(schema, columns=tuple(kept[name] for name in columns if name in kept))
    return schema, ignored


def _is_flag(name: str, cells: NDArray[Any]) -> bool:
    if cells.dtype.kind not in "fiu" or not guess.only_0_and_1(cells) or guess.by_name(name):
        return False
    if len(cells) >= FLAG_ROWS and not guess.may_be_codes(name):
        return True
    return guess.of_numbers(name, cells[:FLAG_ROWS], alone=False) == "number"


def _is_empty(cells: NDArray[Any]) -> bool:
    return all(map(is_missing, cells))


def _first_values(read: Reader, names: list[str]) -> Columns:
    """Of columns that are empty in the first rows, and start later."""
    found: dict[str, list[Any]] = {name: [] for name in names}
    for part in read(dict.fromkeys(names)) if names else ():
        for name, values in found.items():
            if len(values) < SAMPLE_ROWS:
                values += [cell for cell in part[name].tolist() if not is_missing(cell)]
        if min(map(len, found.values())) >= SAMPLE_ROWS:
            break
    return {name: _typed(values[:SAMPLE_ROWS]) for name, values in found.items() if values}


def _typed(values: list[Any]) -> NDArray[Any]:
    """A file's column is taken for text while it is empty."""
    if all(isinstance(value, str) for value in values) and guess_kind(values) == "number":
        return numbers(values, decimal_marks(values, ","))[0]
    return np.array(values, object)
