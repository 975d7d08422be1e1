"""Predicted rows that wait for their labels."""

from collections.abc import Sequence
from zlib import crc32

import msgspec

from peer.daemon.pacing import paced
from peer.daemon.store_file import STRIDE, Database

ROW_OVERHEAD = 48  # bytes that SQLite adds to a row and its id


class Pending(msgspec.Struct, gc=False):  # ten thousand tuples would set off a full collection
    id: str
    predicted: str | None  # a class, or the ends of a target's interval; None if there was no model yet
    json: bytes
    time: float  # when it was predicted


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

    async def hold(self, rows: Sequence[Pending], now: float) -> None:
        """An id that comes again replaces its row."""

        async def job() -> tuple[int, float, int]:
            replaced, freed = await self.remove([row.id for row in rows])
            async for id, predicted, json, time in paced(map(msgspec.structs.astuple, rows), STRIDE):
                self._db.execute(
                    "INSERT INTO pending VALUES (NULL, ?, ?, ?, ?, ?)",
                    (id, predicted, json, crc32(json), time),
                )
            added = sum(len(row.json) + 2 * len(row.id) + ROW_OVERHEAD for row in rows) - freed
            dropped, last = 0, None
            oldest = self._db.execute(f"SELECT position, time, {self._SIZE} FROM pending ORDER BY position")
            async for position, time, size in paced(oldest, 16 * STRIDE):
                if self._bytes + added <= self._max_bytes and time > now - self._max_age:
                    break
                dropped, added, last = dropped + 1, added - size, position
            oldest.close()
            if last is not None:
                self._db.execute("DELETE FROM pending WHERE position <= ?", (last,))
            return len(rows) - replaced - dropped, added, dropped

        await self._file.run(job, lambda change: self.account(*change))

    async def expire(self, now: float) -> None:
        """`hold` does this too, but no new row may come."""
        if self.count:
            await self.hold([], now)

    async def find(self, ids: Sequence[str]) -> list[Pending | None]:
        return await self._file.run(lambda: self.read(ids))

    async def read(self, ids: Sequence[str]) -> list[Pending | None]:
        """Within a job."""
        query = "SELECT id, predicted, value, time FROM pending WHERE id = ?"
        found = [self._db.execute(query, (id,)).fetchone() async for id in paced(ids, STRIDE)]
        return [row and Pending(*row) for row in found]

    def is_empty(self) -> bool:
        """Within a job, where `count` may lack the rows of the job before."""
        return self._db.execute("SELECT 1 FROM pending LIMIT 1").fetchone() is None

    async def remove(self, ids: Sequence[str]) -> tuple[int, float]:
        """Within a job, which then gives `account` the rows and bytes that went."""
        count = size = 0
        async for id in paced(ids, STRIDE):
            if found := self._db.execute(
                f"SELECT position, {self._SIZE} FROM pending WHERE id = ?", (id,)
            ).fetchone():
                self._db.execute("DELETE FROM pending WHERE position = ?", found[:1])
                count, size = count + 1, size + found[1]
        return count, size

    def account(self, rows: int, size: float, dropped: int = 0) -> None:
        self.count += rows
        self._bytes += size
        self.dropped += dropped
