"""Rows read from a table, and where in the file each came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "text", "verbatim"]  # verbatim is text in which "NA" and the like are values
Kinds = Mapping[str, Kind]


class TableError(ValueError):
    """A table cannot be read as it is. The message names the file, the line and the cause."""


@dataclass(frozen=True, slots=True)
class Origin:
    file: str
    unit: str = "line"  # a format that is not text has rows instead

    def error(self, line: int, reason: str, column: str | None = None) -> TableError:
        cell = "" if column is None else f", column {column!r}"
        return TableError(f"{self.file}, {self.unit} {line}{cell}: {reason}")


class Coded(NamedTuple):
    """A text column as indices into its `values`; -1 is a missing cell."""

    codes: NDArray[Any]
    values: list[str]


@dataclass(frozen=True, slots=True)
class Batch:
    """A number column is float64, with NaN where missing. A text column holds `str` objects, or None."""

    origin: Origin
    columns: dict[str, NDArray[Any]]
    lines: NDArray[np.int64]  # where each row starts, counting from 1
    codings: dict[str, Coded] = field(default_factory=dict)  # of the text columns, until batches are joined

    @classmethod
    def of(
        cls, origin: Origin, cells: Mapping[str, NDArray[Any] | Coded], lines: NDArray[np.int64]
    ) -> "Batch":
        columns = {
            name: np.array([*column.values, None], object)[column.codes]
            if isinstance(column, Coded)
            else column
            for name, column in cells.items()
        }
        return cls(
            origin, columns, lines, {n: column for n, column in cells.items() if isinstance(column, Coded)}
        )

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Batch":
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        codings = {name: Coded(codes[rows], values) for name, (codes, values) in self.codings.items()}
        return Batch(self.origin, columns, self.lines[rows], codings)

    def coded(self, name: str) -> Coded:
        """A text column in its quickest form. Some of the values may be those of nearby rows only."""
        return self.codings.get(name) or code(self.columns[name].tolist(), lambda cell: cell)

    def known(self, name: str) -> NDArray[np.bool_]:
        """Which rows have a value in this column."""
        if name in self.codings:
            return self.codings[name].codes >= 0
        cells = self.columns[name]
        return cells.astype(bool) if cells.dtype == object else ~np.isnan(cells)

    def locate(self, error: ValueError) -> ValueError:
        """An error that has a `row` of this batch, a `column` and a `reason`, told by file and line."""
        row = getattr(error, "row", None)
        if row is None:
            return error
        reason, column = getattr(error, "reason", str(error)), getattr(error, "column", None)
        return self.origin.error(int(self.lines[row]), reason, column)

    @contextmanager
    def located(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self.locate(error) from None


def code(cells: Sequence[Any], meaning: Callable[[Any], str | None]) -> Coded:
    values: dict[str, int] = {}
    codes = {
        cell: -1 if (value := meaning(cell)) is None else values.setdefault(value, len(values))
        for cell in dict.fromkeys(cells)
    }
    return Coded(np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)), list(values))


def concatenate(batches: Sequence[Batch]) -> Batch:
    first = batches[0]
    if len(batches) == 1:
        return first
    columns = {name: np.concatenate([batch.columns[name] for batch in batches]) for name in first.columns}
    return Batch(first.origin, columns, np.concatenate([batch.lines for batch in batches]))


# The rows of a block that could be read, and an error for each line that could not.
Parsed = tuple[Batch, dict[int, TableError]]


@dataclass(frozen=True, slots=True)
class Source:
    """An open file of some format. Its blocks are read in order, and may be parsed anywhere."""

    origin: Origin
    names: list[str]
    blocks: Callable[[], Iterator[Any]]
    parse: Callable[[Any, Kinds, str], Parsed]  # picklable; takes a block, the kinds and the decimal marks
    fraction: Callable[[], float | None]  # of the file, read so far
    delimiter: str = ","
    declared: Kinds = field(default_factory=dict)  # of the columns that the format gives a type
    notes: list[str] = field(default_factory=list)
    values: Mapping[str, list[str]] = field(default_factory=dict)  # of the categories whose values it lists
    unended: Callable[[], int | None] = lambda: None  # the last line, once it is found to have no line end


@dataclass(frozen=True, slots=True)
class Hints:
    """What a caller knows of a file, and the file may not say."""

    expect: Sequence[str] = ()  # names of columns, by which the header is found
    encoding: str | None = None
    columns: Sequence[str] = ()  # the names for a file that has no header
    sheet: str | None = None
