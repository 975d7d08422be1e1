"""The row of totals that ends many a spreadsheet. Learned as a row, it would outweigh all the others."""

from collections import defaultdict

import numpy as np

from peer.data.batch import Batch

ROUNDING = 1e-3  # by which a total may miss the sum of the cells as they are written
TIMES_LARGEST = 5  # a total is over so many times the largest cell, or it may equal their sum by chance


class Totals:
    """Knows such a row by its arithmetic, whatever it is called."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._largest: defaultdict[str, float] = defaultdict(float)

    def take(self, batch: Batch) -> str | None:
        """Give it a table's batches in order. Names a column whose sum is in the last row, if one is."""
        found = None
        for name, cells in batch.columns.items():
            if cells.dtype == object or not len(cells):
                continue
            above, last = cells[:-1], float(cells[-1])
            with np.errstate(over="ignore", invalid="ignore"):
                total = self._sums[name] + float(np.nansum(above))
            largest = float(np.fmax.reduce(np.abs(above), initial=self._largest[name]))
            if abs(last) > TIMES_LARGEST * largest and abs(last - total) < ROUNDING * abs(last):
                found = found or name
            if last == last:
                total, largest = total + last, max(largest, abs(last))
            self._sums[name], self._largest[name] = total, largest
        return found
