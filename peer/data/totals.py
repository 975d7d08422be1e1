"""The row of totals that ends many a spreadsheet. Learned as a row, it would outweigh all the others."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from peer.data.batch import Batch, Origin

ROUNDING = 1e-3  # by which a total may miss the sum of the cells as they are written
TIMES_LARGEST = 5  # a total is over so many times the largest cell, or it may equal their sum by chance


class ColumnSums(NamedTuple):
    """What `Totals` needs of a batch, which a worker can make."""

    origin: Origin
    last_line: int
    columns: dict[str, tuple[float, float, float]]  # the last cell, and the sum and largest of those above

    @classmethod
    def of(cls, batch: Batch) -> "ColumnSums":
        with np.errstate(over="ignore", invalid="ignore"):
            columns = {
                name: (
                    float(cells[-1]),
                    float(np.nansum(cells[:-1])),
                    float(np.fmax.reduce(np.abs(cells[:-1]), initial=0)),
                )
                for name, cells in batch.columns.items()
                if cells.dtype != object and len(cells)
            }
        return cls(batch.origin, int(batch.lines[-1]) if len(batch) else 0, columns)


class Totals:
    """Knows such a row by its arithmetic, whatever it is called."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._largest: defaultdict[str, float] = defaultdict(float)

    def skips_last(self, sums: ColumnSums) -> bool:
        """Give it a table's batches in order. If one's last row has a column's sum, it adds a note."""
        found = None
        for name, (last, total, largest) in sums.columns.items():
            total, largest = total + self._sums[name], max(largest, self._largest[name])
            if abs(last) > TIMES_LARGEST * largest and abs(last - total) < ROUNDING * abs(last):
                found = found or name
            if last == last:
                total, largest = total + last, max(largest, abs(last))
            self._sums[name], self._largest[name] = total, largest
        if found:
            reason = sums.origin.error(sums.last_line, "it is the total of the rows above", found)
            self._notes.append(f"Skipped {reason}")
        return bool(found)
