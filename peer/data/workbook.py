"""A sheet of an Excel or OpenDocument workbook. The whole sheet is held in memory."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import python_calamine as calamine

from peer.data import cells
from peer.data.batch import Hints, Kinds, Origin, Parsed, Source, TableError
from peer.data.grid import Grid, Record
from peer.data.layout import Candidate, Row, find_header, lay_out
from peer.schema.names import fold_case, listing, show

MAX_BYTES = 2**30  # unpacked
MAX_CELLS = 50_000_000  # in the rectangle around a sheet's filled cells
_BLOCK_CELLS = 1 << 16


def open_workbook(file: io.BufferedReader, name: str, size: int, hints: Hints) -> Source:
    if size > MAX_BYTES:
        raise TableError(f"{name} holds {size:,} bytes; the limit is {MAX_BYTES:,}. Save the table as CSV")
    origin = Origin(name, "row")
    file.seek(0)
    with _explained(name), calamine.CalamineWorkbook.from_filelike(file) as book:
        sheet, found = _find_table(book, origin, hints)
        notes = [f"{name}: reading the sheet {show(sheet.name)}"] * (len(book.sheet_names) > 1)
    layout = lay_out(found, origin, hints)
    done = 0

    def blocks() -> Iterator[list[Record]]:
        nonlocal done
        records = (record for record in _records(sheet) if record[0] > layout.header_end)
        while block := list(islice(records, max(1, _BLOCK_CELLS // sheet.width))):
            done = block[-1][0]
            yield block

    def fraction() -> float:
        return done / (sheet.total_height + 1)

    parse = partial(_parse, Grid(origin, layout.names, layout.header))
    return Source(origin, layout.names, blocks, parse, fraction, notes=notes + layout.notes)


def _find_table(
    book: calamine.CalamineWorkbook, origin: Origin, hints: Hints
) -> tuple[calamine.CalamineSheet, Candidate]:
    """The sheet whose header has most of the expected names."""
    best: tuple[calamine.CalamineSheet, Candidate] | None = None
    ranks = {}
    for name in _sheet_names(book, origin, hints.sheet):
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height * sheet.width > MAX_CELLS:
            raise TableError(
                f"{origin.file}: the sheet {show(name)} spans over {MAX_CELLS:,} cells, the limit"
            )
        rows = (Row(list(map(str.strip, row)), number) for number, row in _records(sheet))
        if sheet.height and (found := find_header(rows, origin, hints)):
            ranks[name] = found.hits, found.width > 1
            if best is None or ranks[name] > ranks[best[0].name]:
                best = sheet, found
    if best is None:
        raise TableError(f"{origin.file} is empty")
    tied = [name for name, rank in ranks.items() if rank == ranks[best[0].name]]
    if len(tied) > 1 and best[1].hits:
        raise TableError(
            f"{origin.file}: the sheets {listing(tied)} could each be the table; name one with --sheet"
        )
    return best


def _sheet_names(book: calamine.CalamineWorkbook, origin: Origin, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    if found := [name for name in names if fold_case(name) == fold_case(wanted)]:
        return found
    raise TableError(f"{origin.file} has no sheet {show(wanted)}; there are {listing(names)}")


def _records(sheet: calamine.CalamineSheet) -> Iterator[Record]:
    """The rows that hold something, numbered as the spreadsheet shows them."""
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for number, row in enumerate(rows, 1):
        if row.count("") < len(row):
            yield number, list(map(_text, row))


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))  # a workbook has no whole numbers, and shows 12.0 as 12
    return cells.as_text(cell.value if isinstance(cell, calamine.CellError) else cell)


def _parse(grid: Grid, block: list[Record], kinds: Kinds, marks: str) -> Parsed:
    return grid.convert(block, kinds, marks, {})


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except calamine.PasswordError:
        raise TableError(f"{name} is a workbook with a password; save it without one") from None
    except calamine.CalamineError as error:
        raise TableError(f"{name} cannot be read as a workbook ({error}); save the table as CSV") from None
