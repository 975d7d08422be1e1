"""CSV and TSV. Arrow parses large, regular blocks; the csv module parses the rest and finds each fault."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from io import StringIO
from typing import Any

import numpy as np

from peer.data.batch import Batch, Hints, Kinds, Origin, Parsed, Source, TableError
from peer.data.grid import Grid, Record
from peer.data.layout import find_layout
from peer.data.text import HEAD_BYTES, MAX_ROW_CHARS, Block, Text, last_line_end
from peer.schema.names import MISSING_SPELLINGS

csv.field_size_limit(2 * MAX_ROW_CHARS)  # so that the limit on a row is met first


class Delimited(Grid):
    def __init__(self, origin: Origin, names: list[str], header: list[str], delimiter: str) -> None:
        super().__init__(origin, names, header)
        self.delimiter = delimiter
        # A quote opens a field only at its start; elsewhere it is a character, as in 5" pipe.
        before = f"[{re.escape(delimiter)}\\n]"
        start = f"(?:^|(?<={before})|(?<={before} ))"
        quoted = f'{start}"(?:[^"]++|"")*+"'
        self._whole_rows = re.compile(f'(?:(?:[^"\\n]++|{quoted}|(?!{start})")*+\\n)*+')

    def cut(self, text: str) -> int:
        """Where the last whole row ends: at a line end outside quotes."""
        end = last_line_end(text)
        last = text.rfind('"', 0, end)
        if last < 0 or (last and text[last - 1] not in f'{self.delimiter}\n" '):
            return end  # the last quote cannot open a field, so none is open
        rows = self._whole_rows.match(text, 0, end)
        return rows.end() if rows else 0

    def parse(self, block: Block, kinds: Kinds, marks: str) -> Parsed:
        # Importing Arrow takes longer than parsing a small file without it.
        if len(block.text) > 2 * HEAD_BYTES and self.suits_arrow(block.text) and len(marks) == 1:
            batch = self._parse_regular(block, kinds, marks)
            if batch is not None:
                return batch, {}
        errors: dict[int, TableError] = {}
        return self.convert(self.records(block, errors), kinds, marks, errors)

    def suits_arrow(self, text: str) -> bool:
        return self.delimiter != " " and ('"' not in text or f'{self.delimiter} "' not in text)

    def records(self, block: Block, errors: dict[int, TableError]) -> Iterator[Record]:
        lines = StringIO(block.text).readlines()
        dialect: dict[str, Any] = {"delimiter": self.delimiter, "skipinitialspace": True}
        reader = csv.reader(lines, **dialect)
        done = 0
        for row in reader:
            start, done = done, reader.line_num
            if done - start > 1:
                try:  # a quote left open would swallow the rows after it
                    next(csv.reader(lines[start:done], strict=True, **dialect))
                except csv.Error:
                    reason = f"a quote is left open, and runs on to line {block.first + done - 1}"
                    errors[block.first + start] = self.origin.error(block.first + start, reason)
                    continue
            yield block.first + start, row

    def _parse_regular(self, block: Block, kinds: Kinds, mark: str) -> Batch | None:
        """None unless each line is one row with nothing unusual in it."""
        import pyarrow as pa
        import pyarrow.csv

        from peer.data import arrow

        # Spreadsheets end each line with empty cells, which must stay empty.
        first = next(csv.reader([block.text[: block.text.find("\n")]], delimiter=self.delimiter))
        types = {str(at): pa.null() for at in range(len(self.names), len(first))}
        for name, kind in kinds.items():
            types[str(self._positions[name])] = pa.float64() if kind == "number" else arrow.CODED
        data = block.text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(max(len(self.names), len(first))))),
                    use_threads=False,
                    block_size=len(data) + 1,
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=sorted(MISSING_SPELLINGS),
                    decimal_point=mark,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != block.lines:
            return None
        columns: dict[str, Any] = {}
        for name, kind in kinds.items():
            column = table.column(str(self._positions[name]))
            columns[name] = arrow.floats(column) if kind == "number" else arrow.texts(column, kind)
            if kind == "number" and np.isinf(columns[name]).any():
                return None
        batch = Batch.of(self.origin, columns, np.arange(block.first, block.first + block.lines))
        return batch if self._has_no_blank_row(batch, block) and not self.may_hold_header(batch) else None

    def _has_no_blank_row(self, batch: Batch, block: Block) -> bool:
        if any(batch.known(name).all() for name in batch.columns):
            return True
        return not re.search(f'(?m)^[{re.escape(self.delimiter)} \\t"]*\\n', block.text)


def open_delimited(text: Text, origin: Origin, hints: Hints) -> Source:
    delimiter, layout = find_layout(text.head, origin, hints)
    parser = Delimited(origin, layout.names, layout.header, delimiter)
    blocks = partial(text.blocks, layout.header_end, parser.cut)
    return Source(
        origin,
        layout.names,
        blocks,
        parser.parse,
        text.fraction,
        delimiter,
        notes=layout.notes,
        unended=text.unended,
    )
