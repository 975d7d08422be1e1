"""Rows of cells under a header, as a CSV file and a sheet have them."""

from collections.abc import Iterable

from peer.data import cells
from peer.data.batch import Batch, Kinds, Origin, Parsed, TableError
from peer.schema.names import fold

Record = tuple[int, list[str]]  # a row's first line, and its cells


class Grid:
    """Where exports were joined, the `header` comes again among the rows, and is skipped."""

    def __init__(self, origin: Origin, names: list[str], header: list[str]) -> None:
        self.origin, self.names = origin, names
        self._positions = {name: at for at, name in enumerate(names)}
        self._header = _keys(header)
        # A header is known by a word in it: a row of numbers may be data.
        self._words = {_rough(cell) for cell in header if cell and not cells.is_number(cell)}
        self._telling = max((at for at, cell in enumerate(header) if _rough(cell) in self._words), default=0)

    def convert(
        self, records: Iterable[Record], kinds: Kinds, marks: str, errors: dict[int, TableError]
    ) -> Parsed:
        lines, rows = [], []
        width, telling, words = len(self.names), self._telling, self._words
        for line, row in records:
            if not (row and row[0].strip()) and not "".join(row).strip():
                continue
            if len(row) > telling and _rough(row[telling]) in words and self._is_header(line, row):
                continue
            if len(row) == width or (len(row) > width and not "".join(row[width:]).strip()):
                lines.append(line)
                rows.append(row)
            else:
                errors[line] = self.origin.error(
                    line, f"the header has {width} cells, and this row {len(row)}"
                )
        columns = list(zip(*rows, strict=False)) or [()] * width
        chosen = {name: columns[self._positions[name]] for name in kinds}
        return cells.convert(self.origin, chosen, lines, kinds, marks, errors)

    def may_hold_header(self, batch: Batch) -> bool:
        """For rows that did not go through `convert`: whether a text column holds a column's name."""
        values = min((coded.values for coded in batch.codings.values()), key=len, default=[])
        return not self._words.isdisjoint(map(_rough, values))

    def _is_header(self, line: int, row: list[str]) -> bool:
        keys = _keys(row)
        if keys == self._header:
            return True
        # Raised, not listed as a bad row: were it skipped, every row after it would be misread.
        if sorted(keys) == sorted(self._header):
            raise self.origin.error(line, "the header comes again in another order; split the file here")
        if 2 * len(self._words.intersection(map(_rough, row))) > max(2, len(self._header)):
            raise self.origin.error(line, "the header comes again with other names; split the file here")
        return False


def _rough(cell: str) -> str:
    """A quick key. A joined file has a byte-order mark, outside any quote, at the start of each part."""
    return cell.strip('\ufeff" ').casefold()


def _keys(row: list[str]) -> list[str]:
    return [key for cell in row if (key := fold(_rough(cell)))]
