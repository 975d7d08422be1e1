"""Finds stored rows by their ids, and takes them out of their batches. It all runs within a store's job."""

import sqlite3
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from peer.daemon.bulk import insert, where_in
from peer.daemon.pacing import let_others_run
from peer.daemon.stored_rows import StoredRows
from peer.schema.column_rows import Row

Numbered = list[tuple[str, int]]  # ids, each with the number of its row


class Found(NamedTuple):
    number: int
    row: Row
    time: float


async def numbers_of(db: sqlite3.Connection, ids: Sequence[str]) -> Numbered:
    """An id has several rows if it was predicted and labelled several times. The latest comes last."""
    return sorted(await where_in(db, "SELECT id, number FROM ids WHERE id", ids))


async def find(db: sqlite3.Connection, ids: Sequence[str]) -> dict[str, Found]:
    """The latest row of each id, unless it has been thinned out."""
    wanted = {number: id for id, number in dict(await numbers_of(db, ids)).items()}
    found = {}
    async for _, _, stored, hit in _batches_with(db, wanted):
        chosen = stored.at(np.flatnonzero(hit))
        rows = msgspec.json.decode(msgspec.json.encode(chosen.rows))
        for entry in map(Found, chosen.numbers.tolist(), rows, chosen.times.tolist()):
            found[wanted[entry.number]] = entry
    return found


async def remove(db: sqlite3.Connection, rows: Numbered) -> int:
    """Returns the bytes by which the batches grew. A batch stays, even empty, since it counts the rows."""
    numbers, growth = sorted(number for _, number in rows), 0
    async for position, size, stored, hit in _batches_with(db, numbers):
        json, details = stored.at(np.flatnonzero(~hit)).pack()
        db.execute(
            "UPDATE batches SET value = ?, checksum = ?, details = ? WHERE position = ?",
            (json, crc32(json), details, position),
        )
        growth += len(json) + len(details) - size
    await insert(db, "removed", list(zip(numbers)))
    is_removed = "EXISTS (SELECT 1 FROM removed WHERE removed.number = ids.number)"
    await where_in(db, f"DELETE FROM ids WHERE {is_removed} AND id", [id for id, _ in rows])
    return growth


async def _batches_with(
    db: sqlite3.Connection, numbers: Iterable[int]
) -> AsyncIterator[tuple[int, int, StoredRows, NDArray[np.bool_]]]:
    """Each batch's position and bytes, its rows with their JSON not decoded, and which have these numbers."""
    query = (
        "SELECT position, last_row, value, time, details FROM batches WHERE last_row > ? ORDER BY last_row"
    )
    left = np.array(sorted(numbers), np.intp)
    while len(left):
        position, end, json, time, details = db.execute(f"{query} LIMIT 1", (int(left[0]),)).fetchone()
        here, left = np.split(left, [left.searchsorted(end)])
        stored = StoredRows.read([(end, json, time, details)], msgspec.Raw)
        yield position, len(json) + len(details or b""), stored, np.isin(stored.numbers, here)
        await let_others_run()
