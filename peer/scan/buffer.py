"""The rows that a scan is working on: read ahead on demand, and forgotten once they are far behind."""

from collections.abc import Iterator, Sequence

import numpy as np

from peer.data.batch import Coded
from peer.learning.model import Floats, Labels
from peer.scan.bayes import Cells, Classes
from peer.scan.cycles import Cycle, slots_at
from peer.scan.history import TARGET, TIME, Encoded
from peer.scan.plan import Plan
from peer.scan.window import Window
from peer.schema.columns import MAX_CLASSES
from peer.schema.names import fold, listing, show, spell

MAX_REACH, REACH_CELLS = 65_536, 2**23


class HistoryBuffer:
    def __init__(self, pieces: Iterator[Encoded], plan: Plan, cycles: Sequence[Cycle] = ()) -> None:
        schema = plan.schema
        self.width, self.extra_count = schema.width, plan.extras
        self.reach = max(2048, min(MAX_REACH, REACH_CELLS // self.width))  # rows that can be gone back over
        self.classes: list[str] = []  # in the order in which they first appear
        self._label, self._pieces = schema.label, pieces
        self._of_target, self._cycles = bool(plan.target), cycles
        self._known: dict[str, int] = {}
        self._cells: Cells = np.empty((0, self.width), np.float32)
        self._labels: Classes = np.empty(0, np.int16)
        self._extras = np.empty((0, plan.extras))
        self._first = self._wanted = 0  # the first row that is held, and that must be
        self._end = 0  # one past the last row read

    @property
    def class_count(self) -> int:
        return max(2, len(self.classes))

    def rows(self, start: int, stop: int) -> tuple[Cells, Classes]:
        """Fewer than asked for at the end of the history. The arrays are never changed afterwards."""
        assert start >= self._wanted
        while self._end < stop and (piece := next(self._pieces, None)):
            self._append(piece.cells, self._indices(piece.labels), piece.extras)
        rows = slice(start - self._first, min(stop, self._end) - self._first)
        return self._cells[rows], self._labels[rows]

    def extras(self, start: int, stop: int) -> Floats:
        """The times and targets of rows that have been read."""
        return self._extras[start - self._first : stop - self._first]

    def window(self, start: int, stop: int) -> Window:
        """Of rows that have been read."""
        extras = self.extras(start, stop)
        slots = slots_at(extras[:, TIME], self._cycles) if self._cycles else None
        return Window(*self.rows(start, stop), extras[:, TARGET] if self._of_target else None, slots)

    def holds(self, row: int) -> bool:
        return row >= self._wanted

    def settle(self, row: int) -> None:
        """Rows more than `reach` before this one will not be asked for again."""
        self._wanted = max(self._wanted, row - self.reach)

    def _append(self, cells: Cells, labels: Classes, extras: Floats) -> None:
        if self._end + len(labels) > self._first + len(self._labels):
            kept_cells, kept_labels = self.rows(self._wanted, self._end)
            kept_extras = self.extras(self._wanted, self._end)
            room = 2 * (max(len(kept_labels), self.reach) + len(labels))
            self._cells, self._labels = np.empty((room, self.width), np.float32), np.empty(room, np.int16)
            self._extras = np.empty((room, extras.shape[1]))
            self._first = self._end = self._wanted
            self._append(kept_cells, kept_labels, kept_extras)
        rows = slice(self._end - self._first, self._end - self._first + len(labels))
        self._cells[rows], self._labels[rows], self._extras[rows] = cells, labels, extras
        self._end += len(labels)

    def _indices(self, labels: Coded) -> Classes:
        keys = [fold(value) for value in labels.values]
        if not self._known.keys() >= set(keys):
            present = _in_order_seen(labels.codes, len(keys)).tolist()
            new = [at for at in present if keys[at] not in self._known][: 4 * MAX_CLASSES]
            for at in new:
                if self._known.setdefault(keys[at], len(self.classes)) == len(self.classes):
                    self.classes.append(spell(labels.values[at]))
            if len(self.classes) > MAX_CLASSES or len(new) == 4 * MAX_CLASSES:
                held = listing(self.classes, 4)
                raise ValueError(f"column {show(self._label)} holds over {MAX_CLASSES} classes ({held})")
        return np.array([*(self._known.get(key, -1) for key in keys), -1], np.int16).take(labels.codes)


def _in_order_seen(codes: Labels, values: int) -> Labels:
    """The codes that occur, other than -1."""
    first = np.full(values + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first[:-1].argsort()[: np.count_nonzero(first[:-1] < len(codes))]
