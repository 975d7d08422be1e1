"""Put a history's rows in time order, by way of a temporary file if they are many."""

from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile

import numpy as np

from peer.data.batch import Coded
from peer.scan.history import PIECE_CELLS, TIME, Encoded

IN_MEMORY = 2**26  # bytes


def in_time_order(pieces: Iterable[Encoded], width: int, newest_first: bool) -> Iterator[Encoded]:
    """Rows of one time keep their order, reversed if `newest_first`. Undated rows follow a neighbour."""
    record = np.dtype([("cells", "f4", (width,)), ("label", "i4"), ("extras", "f8", (2,))])
    codes: dict[str, int] = {}
    with SpooledTemporaryFile(IN_MEMORY) as file:
        for cells, labels, extras, *_ in pieces:
            rows = np.empty(len(cells), record)
            recoded = np.array([*(codes.setdefault(value, len(codes)) for value in labels.values), -1])
            rows["cells"], rows["label"], rows["extras"] = cells, recoded[labels.codes], extras
            file.write(rows.tobytes())
        size = file.tell()
        file.seek(0)
        rows = np.frombuffer(file.read(), record) if size <= IN_MEMORY else np.memmap(file, record, "r")
        rows = rows[::-1] if newest_first else rows
        times = rows["extras"][:, TIME]
        dated = np.where(np.isnan(times), np.isnan(times).argmin(), np.arange(len(times)))
        order, step = times[np.maximum.accumulate(dated)].argsort(kind="stable"), PIECE_CELLS // width
        for start in range(0, len(order), step):
            part = np.asarray(rows[order[start : start + step]])
            yield Encoded(part["cells"], Coded(part["label"], list(codes)), part["extras"])
