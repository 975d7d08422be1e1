"""Find a CSV file's delimiter, and the header of such a file or a sheet, which may lie under a title."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from typing import NamedTuple

from peer.data.batch import Hints, Origin, TableError
from peer.data.cells import is_number
from peer.schema.names import MISSING_SPELLINGS, fold, listing
from peer.schema.times import NUMBER

DELIMITERS = ",;\t|"
MAX_COLUMNS = 20_000
ROW_NAMES = "row name"  # the column that R writes without a name
_LOOK_AT = 60  # rows
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')


@dataclass(frozen=True, slots=True)
class TableLayout:
    names: list[str]
    header: list[str]  # its cells, as they are written
    header_end: int  # its last line; 0 if the file has none
    notes: list[str]


@dataclass(frozen=True, slots=True)
class Row:
    cells: list[str]
    end: int  # its last line

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Candidate(NamedTuple):
    """The first rows of a file under some delimiter, or of a sheet, and the likeliest header among them."""

    rows: list[Row]
    at: int
    hits: int  # expected names in it

    @property
    def width(self) -> int:
        return len(self.rows[self.at].cells)

    @property
    def score(self) -> tuple[int, float, int]:
        agreeing = sum(len(row.cells) == self.width for row in self.rows[self.at :]) / len(self.rows)
        return self.hits, agreeing if self.width > 1 else 0, self.width


def find_layout(head: str, origin: Origin, hints: Hints) -> tuple[str, TableLayout]:
    """The delimiter, and the layout that it gives."""
    hint = _EXCEL_HINT.match(head)

    def split_at(delimiter: str) -> Candidate | None:
        return find_header(islice(_split(head, delimiter), bool(hint), None), origin, hints)

    delimiters = hint[1] if hint else [d for d in DELIMITERS if d == "," or d in head]
    found = {delimiter: candidate for delimiter in delimiters if (candidate := split_at(delimiter))}
    if not found:
        raise TableError(f"{origin.file} has no header and no rows")
    delimiter, best = max(found.items(), key=lambda item: item[1].score)
    # Spaces are inside cells more often than between them, so they count only where nothing else does.
    if best.width == 1 and not best.hits and (spaced := split_at(" ")) and len(spaced.rows[-1].cells) > 1:
        delimiter, best = " ", spaced
    if hints.columns or not _has_row_names(best, head, delimiter):
        return delimiter, lay_out(best, origin, hints)
    header = best.rows[best.at]
    names = distinct_names([ROW_NAMES, *header.cells], origin, header.end)
    return delimiter, TableLayout(names, header.cells, header.end, _title_note(best, origin))


def find_header(rows: Iterable[Row], origin: Origin, hints: Hints) -> Candidate | None:
    """The header is the row that has most of the expected names, or else the first full row."""
    first: list[Row] = []
    with suppress(csv.Error):  # a wrong delimiter can make one huge field
        first.extend(islice((row for row in rows if any(row.cells)), _LOOK_AT))
    if not first:
        return None
    check_width(max(len(row.cells) for row in first), origin)
    if hints.columns:
        return Candidate(first, 0, int(len(first[0].cells) == len(hints.columns)))
    widths = Counter(len(row.cells) for row in reversed(first))
    usual = widths.most_common(1)[0][0]
    fullest = max(row.filled for row in first if len(row.cells) == usual)
    # One cell less will do: a data frame's index has no name.
    full = [row.filled >= max(fullest - 1, min(fullest, 2)) for row in first]
    hits = _hits(first, set(map(fold, hints.expect)))
    at = max(range(len(first)), key=lambda at: (hits[at], full[at]))
    return Candidate(first, at, hits[at])


def lay_out(found: Candidate, origin: Origin, hints: Hints) -> TableLayout:
    header, *body = found.rows[found.at :]
    cells = header.cells
    while not cells[-1] and not any(any(row.cells[len(cells) - 1 :]) for row in body):
        cells = cells[:-1]
    if hints.columns:
        names = list(hints.columns)
        if not len(cells) <= len(names) <= len(header.cells):
            raise origin.error(
                header.end, f"--columns names {len(names)} columns, and this row has {len(cells)}"
            )
        return TableLayout(distinct_names(names, origin, header.end), names, 0, [])
    if _is_data(found):
        raise TableError(
            f"{origin.file} seems to have no header, as it starts with {listing(found.rows[0].cells, 4)}; "
            f"add one, or name its {len(cells):,} columns with --columns A,B"
        )
    names = [name or f"column {at}" for at, name in enumerate(cells, 1)]
    return TableLayout(
        distinct_names(names, origin, header.end), cells, header.end, _title_note(found, origin)
    )


def _split(head: str, delimiter: str) -> Iterable[Row]:
    reader = csv.reader(StringIO(head), delimiter=delimiter, skipinitialspace=True)
    return (Row([cell.lstrip("\ufeff").strip() for cell in cells], reader.line_num) for cells in reader)


def _hits(rows: list[Row], wanted: set[str]) -> list[int]:
    """How many of the `wanted` names each row has."""
    if not wanted:
        return [0] * len(rows)
    by_number = any(map(is_number, wanted))  # else the many numbers of a wide table need no folding
    keys = {
        cell: fold(cell) if by_number or not NUMBER.fullmatch(cell) else cell
        for cell in set().union(*(row.cells for row in rows))
    }
    folded = [frozenset(map(keys.__getitem__, row.cells)) for row in rows]
    # A name that comes in several rows is a value, as when --label is given a class. But a row of words
    # that comes again is the header of joined exports, and counts once.
    words = {row for row in folded if row & wanted and not any(map(is_number, row))}
    counted = [*words, *(row for row in folded if row not in words)]
    repeats = Counter(name for row in counted for name in row & wanted)
    return [sum(repeats[name] == 1 for name in row & wanted) for row in folded]


def _is_data(found: Candidate) -> bool:
    """Whether the row that was taken for the header is like the rows around it."""
    header = found.rows[found.at].cells
    joined = "".join(header).casefold()
    others = [
        cells
        for row in found.rows
        if len(cells := row.cells) == len(header) and "".join(cells).casefold() != joined
    ]
    if not others or header[:3] in (["0", "1", "2"], ["", "0", "1"]):  # pandas numbers unnamed columns
        return False
    numbers = recurring = 0
    for name, column in zip(header, zip(*others, strict=True), strict=True):
        if 2 * sum(map(is_number, column)) <= len(column):
            recurring += bool(name) and name in column
        elif is_number(name):
            numbers += 1
        elif name not in MISSING_SPELLINGS:
            return False
    if found.hits:  # columns may well be named by numbers, such as years or wavelengths
        below_data = found.at > 0 and found.rows[found.at - 1].filled == len(header)
        return bool(numbers and (recurring or (below_data and any(map(is_number, found.rows[0].cells)))))
    return bool(numbers) or 2 * recurring > len(header)


def _has_row_names(found: Candidate, head: str, delimiter: str) -> bool:
    """R's write.table starts each row with a name of its own, and gives that column none in the header."""
    header, *body = found.rows[found.at :]
    whole_lines = head.count("\n")
    body = [row for row in body if row.end <= whole_lines and row.cells != header.cells] or body
    if {len(row.cells) for row in body} != {found.width + 1} or not any(row.cells[-1] for row in body):
        return False
    # A bare comma inside a cell, such as a decimal comma, also makes one cell more. R quotes or counts.
    names = [row.cells[0] for row in body]
    quoted = head.split("\n", header.end + 1)[header.end].startswith('"')
    counted = len(names) > 2 and names == list(map(str, range(1, len(names) + 1)))
    return counted or ((quoted or delimiter == "\t") and len(set(names)) == len(names))


def _title_note(found: Candidate, origin: Origin) -> list[str]:
    place = f"{origin.unit} {found.rows[found.at].end}"
    return [f"{origin.file}: the header is on {place}; the {origin.unit}s above are skipped"] * bool(found.at)


def check_width(columns: int, origin: Origin) -> None:
    if columns > MAX_COLUMNS:
        raise TableError(f"{origin.file} has {columns:,} columns; the limit is {MAX_COLUMNS:,}")


def distinct_names(names: list[str], origin: Origin, line: int) -> list[str]:
    check_width(len(names), origin)
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise origin.error(line, f"{count} columns are named {name[:60]!r}; the first row must be a header")
    return names
