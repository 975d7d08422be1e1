"""Finds stored rows by their ids, and takes them out of their batches. It all runs within a store's job."""

import sqlite3
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple
from zlib import crc32

import numpy as np

from peer.daemon.pacing import let_others_run, paced
from peer.daemon.store_file import STRIDE
from peer.daemon.stored_rows import StoredRows
from peer.schema.column_rows import Row

Numbered = list[tuple[str, int]]  # ids, each with the number of its row


class Found(NamedTuple):
    number: int
    row: Row
    time: float


async def numbers_of(db: sqlite3.Connection, ids: Iterable[str]) -> Numbered:
    """An id has several rows if it was predicted and labelled several times. The latest comes last."""
    query = "SELECT id, number FROM ids WHERE id = ? ORDER BY number"
    return [pair async for id in paced(ids, 2 * STRIDE) for pair in db.execute(query, (id,)).fetchall()]


async def find(db: sqlite3.Connection, ids: Iterable[str]) -> dict[str, Found]:
    """The latest row of each id, unless it has been thinned out."""
    wanted = {number: id for id, number in dict(await numbers_of(db, ids)).items()}
    found = {}
    async for _, _, stored in _batches_with(db, wanted):
        for entry in map(Found, stored.numbers.tolist(), stored.rows, stored.times.tolist()):
            if entry.number in wanted:
                found[wanted[entry.number]] = entry
    return found


async def remove(db: sqlite3.Connection, rows: Numbered) -> int:
    """Returns the bytes by which the batches grew. A batch stays, even empty, since it counts the rows."""
    numbers, growth = {number for _, number in rows}, 0
    async for position, size, stored in _batches_with(db, numbers):
        kept = [number not in numbers for number in stored.numbers.tolist()]
        json, details = stored.at(np.flatnonzero(kept)).pack()
        db.execute(
            "UPDATE batches SET value = ?, checksum = ?, details = ? WHERE position = ?",
            (json, crc32(json), details, position),
        )
        growth += len(json) + len(details) - size
    async for id, number in paced(rows, STRIDE):
        db.execute("DELETE FROM ids WHERE id = ? AND number = ?", (id, number))
        db.execute("INSERT OR IGNORE INTO removed VALUES (?)", (number,))
    return growth


async def _batches_with(
    db: sqlite3.Connection, numbers: Iterable[int]
) -> AsyncIterator[tuple[int, int, StoredRows]]:
    """Each batch's position, bytes and rows."""
    query = (
        "SELECT position, last_row, value, time, details FROM batches WHERE last_row > ? ORDER BY last_row"
    )
    end = 0
    for number in sorted(numbers):
        if number >= end:
            position, end, json, time, details = db.execute(f"{query} LIMIT 1", (number,)).fetchone()
            yield position, len(json) + len(details or b""), StoredRows.read([(end, json, time, details)])
            await let_others_run()
