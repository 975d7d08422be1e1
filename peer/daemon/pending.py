"""Predicted rows that wait for their labels."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any
from zlib import crc32

import msgspec

from peer.daemon.bulk import STRIDE, insert, where_in
from peer.daemon.pacing import paced
from peer.daemon.store_file import Database

ROW_OVERHEAD = 48  # bytes that SQLite adds to a row and its id


class Pending(msgspec.Struct, gc=False):  # ten thousand tuples would set off a full collection
    id: str
    predicted: str | None  # a class, or the ends of a target's interval; None if there was no model yet
    json: bytes
    time: float  # when it was predicted


def _size(rows: Sequence[Pending]) -> int:
    return sum([len(row.json) + 2 * len(row.id) + ROW_OVERHEAD for row in rows])


class PendingRows:
    """A row waits for `max_age` seconds, unless newer ones need its room."""

    _SIZE = f"length(value) + 2 * length(id) + {ROW_OVERHEAD}"

    def __init__(self, file: Database, max_bytes: int, max_age: float) -> None:
        self._file, self._db = file, file.connection
        self._max_bytes, self._max_age = max_bytes, max_age
        self.count, self._bytes = self._db.execute(
            f"SELECT count(*), total({self._SIZE}) FROM pending"
        ).fetchone()
        self.dropped = 0  # rows that went before their labels came, since the start
        self.removals = 0  # while this stays the same, rows that were read are still there

    async def hold(self, rows: Sequence[Pending], now: float) -> None:
        """An id that comes again replaces its row."""

        async def job() -> tuple[int, float, int]:
            replaced, freed = await self.remove(await self.read([row.id for row in rows]))
            await insert(
                self._db,
                "pending (id, predicted, value, checksum, time)",
                [(row.id, row.predicted, row.json, crc32(row.json), row.time) for row in rows],
            )
            added = _size(rows) - freed
            dropped, last = 0, None
            oldest = self._db.execute(f"SELECT position, time, {self._SIZE} FROM pending ORDER BY position")
            async for position, time, size in paced(oldest, 16 * STRIDE):
                if self._bytes + added <= self._max_bytes and time > now - self._max_age:
                    break
                dropped, added, last = dropped + 1, added - size, position
            oldest.close()
            if last is not None:
                self.removals += 1
                self._db.execute("DELETE FROM pending WHERE position <= ?", (last,))
            return len(rows) - replaced - dropped, added, dropped

        await self._file.run(job, lambda change: self.account(*change))

    async def expire(self, now: float) -> None:
        """`hold` does this too, but no new row may come."""
        if self.count:
            await self.hold([], now)

    async def find(self, ids: Sequence[str]) -> list[Pending | None]:
        found = {row.id: row for row in await self._file.run(lambda: self.read(ids))}
        return list(map(found.get, ids))

    async def read(self, ids: Sequence[str]) -> list[Pending]:
        """Within a job: the rows that have these ids, in any order."""
        return list(starmap(Pending, await self._select("id, predicted, value, time", ids)))

    async def positions(self, ids: Sequence[str]) -> list[tuple[str, int]]:
        """Within a job: those of these ids that have a row, each with its place in the order of arrival."""
        return await self._select("id, position", ids)

    async def _select(self, columns: str, ids: Sequence[str]) -> list[Any]:
        # `count` may lack the rows of the job before.
        if not ids or self._db.execute("SELECT 1 FROM pending LIMIT 1").fetchone() is None:
            return []
        return await where_in(self._db, f"SELECT {columns} FROM pending WHERE id", ids)

    async def remove(self, rows: Sequence[Pending]) -> tuple[int, float]:
        """Within the job that has read them, which then gives `account` the rows and bytes that went."""
        self.removals += len(rows)
        await where_in(self._db, "DELETE FROM pending WHERE id", [row.id for row in rows])
        return len(rows), _size(rows)

    def account(self, rows: int, size: float, dropped: int = 0) -> None:
        self.count += rows
        self._bytes += size
        self.dropped += dropped
