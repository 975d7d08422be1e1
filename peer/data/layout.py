"""Find a CSV file's delimiter and its header, which may lie under a title."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import islice

from peer.data.batch import Origin, TableError

DELIMITERS = ",;\t|"
MAX_COLUMNS = 20_000
_LOOK_AT = 60  # rows
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    names: list[str]
    header_end: int  # the header's last line
    titles: int  # rows with text above the header


@dataclass(frozen=True, slots=True)
class _Row:
    cells: list[str]
    end: int  # its last line

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_layout(head: str, origin: Origin, expect: Iterable[str]) -> Layout:
    """The header is the row that has most of the `expect`ed names, or else the first full row."""
    wanted = set(map(_plain, expect))
    hint = _EXCEL_HINT.match(head)
    candidates = []
    for delimiter in hint[1] if hint else [d for d in DELIMITERS if d == "," or d in head]:
        if rows := _first_rows(head, delimiter)[bool(hint) :]:
            check_width(max(len(row.cells) for row in rows), origin)
            hits, at = _header(rows, wanted)
            width = len(rows[at].cells)
            agreeing = sum(len(row.cells) == width for row in rows[at:]) / len(rows) if width > 1 else 0
            candidates.append(((hits, agreeing, width), delimiter, rows, at))
    if not candidates:
        raise TableError(f"{origin.file} has no header and no rows")
    _, delimiter, rows, at = max(candidates, key=lambda candidate: candidate[0])
    return Layout(delimiter, _names(rows[at:], origin), rows[at].end, at)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _first_rows(head: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(StringIO(head), delimiter=delimiter, skipinitialspace=True)
    rows: list[_Row] = []
    with suppress(csv.Error):  # a wrong delimiter can make one huge field
        every = (_Row(list(map(str.strip, cells)), reader.line_num) for cells in reader)
        rows.extend(islice((row for row in every if any(row.cells)), _LOOK_AT))
    return rows


def _header(rows: list[_Row], wanted: set[str]) -> tuple[int, int]:
    """How many wanted names the header has, and which row it is."""
    widths = Counter(len(row.cells) for row in reversed(rows))
    usual = widths.most_common(1)[0][0]
    fullest = max(row.filled for row in rows if len(row.cells) == usual)
    # One cell less will do: a data frame's index has no name.
    full = [row.filled >= max(fullest - 1, min(fullest, 2)) for row in rows]
    hits = [0] * len(rows)
    if wanted:
        plain = {cell: _plain(cell) for cell in set().union(*(row.cells for row in rows))}
        found = [wanted.intersection(map(plain.__getitem__, row.cells)) for row in rows]
        # A name that comes in several rows is a value, as when --label is given a class.
        repeats = Counter(name for names in found for name in names)
        hits = [sum(repeats[name] == 1 for name in names) for names in found]
    at = max(range(len(rows)), key=lambda at: (hits[at], full[at]))
    return hits[at], at


def _names(rows: list[_Row], origin: Origin) -> list[str]:
    header = rows[0].cells
    while not header[-1] and not any(any(row.cells[len(header) - 1 :]) for row in rows[1:]):
        header = header[:-1]
    names = [name or f"column {at}" for at, name in enumerate(header, 1)]
    return distinct_names(names, origin, rows[0].end)


def check_width(columns: int, origin: Origin) -> None:
    if columns > MAX_COLUMNS:
        raise TableError(f"{origin.file} has {columns:,} columns; the limit is {MAX_COLUMNS:,}")


def distinct_names(names: list[str], origin: Origin, line: int) -> list[str]:
    check_width(len(names), origin)
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise origin.error(line, f"{count} columns are named {name[:60]!r}; the first row must be a header")
    return names
