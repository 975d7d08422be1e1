"""The row of totals that ends many a spreadsheet. Learned as a row, it would outweigh all the others."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.data.batch import Batch, Origin

ROUNDING = 1e-3  # by which a total may miss the sum of the cells as they are written
TIMES_LARGEST = 5  # a total is over so many times the largest cell, or it may equal their sum by chance


class ColumnSums(NamedTuple):
    """What `Totals` needs of a batch's number columns, which a worker can make."""

    origin: Origin
    last_line: int
    names: list[str]
    last: NDArray[np.float64]  # the last row
    total: NDArray[np.float64]  # of the rows above it
    largest: NDArray[np.float64]  # of those too

    @classmethod
    def of(cls, batch: Batch) -> "ColumnSums | None":
        """None if it has no numbers."""
        numbers = {name: cells for name, cells in batch.columns.items() if cells.dtype != object}
        if not numbers or not len(batch):
            return None
        cells = np.array(list(numbers.values()), float)
        cells[np.isnan(cells)] = 0.0
        above = cells[:, :-1]
        with np.errstate(over="ignore", invalid="ignore"):
            total = above.sum(axis=1)
        largest = np.abs(above, out=above).max(axis=1, initial=0)
        return cls(batch.origin, int(batch.lines[-1]), list(numbers), cells[:, -1].copy(), total, largest)


class Totals:
    """Knows such a row by its arithmetic, whatever it is called."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._total = self._largest = np.zeros(1)  # of each column in the earlier batches

    def skips_last(self, sums: ColumnSums | None) -> bool:
        """Give it a table's batches in order. If one's last row has a column's sum, it adds a note."""
        if sums is None:
            return False
        size = np.abs(sums.last)
        with np.errstate(over="ignore", invalid="ignore"):
            total, largest = self._total + sums.total, np.maximum(self._largest, sums.largest)
            found = (size > TIMES_LARGEST * largest) & (np.abs(sums.last - total) < ROUNDING * size)
            self._total, self._largest = total + sums.last, np.maximum(largest, size)
        if not found.any():
            return False
        column = sums.names[found.argmax()]
        reason = sums.origin.error(sums.last_line, "it is the total of the rows above", column)
        self._notes.append(f"Skipped {reason}")
        return True
