"""What a peer keeps across restarts: identity, node, labelled rows, and rows that await a label."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import msgpack
import msgspec
import numpy as np

from peer.daemon.config import Limits
from peer.daemon.pacing import let_others_run, paced
from peer.daemon.pending import PendingRows
from peer.daemon.store_file import TOKEN_FILE, Database, StorageError, lock, read_tokens
from peer.daemon.stored_rows import TICK, Batch, Details, StoredRows
from peer.daemon.transport import clock
from peer.daemon.watch import WatchedFile
from peer.protocol.method import Provenance

MAX_KEYS = 100_000
ACCURACY_WINDOW = 1_000  # late labels
READ_BYTES = 2**18  # of rows at a time: a few milliseconds of work

Observe = Callable[[list[Provenance]], None]  # is told where each batch was stored

_SIZE = "length(value) + coalesce(length(details), 0) + 48"  # of a batch, with what SQLite adds


class KeyConflict(ValueError):
    """An idempotency key came again with other rows."""


class Store:
    def __init__(self, state_dir: Path, limits: Limits = Limits()) -> None:  # noqa: B008
        self._limits = limits
        with ExitStack() as undo:
            self._lock = lock(state_dir)
            undo.callback(os.close, self._lock)
            self._file = Database(state_dir / "state.db")
            self._db = self._file.connection
            undo.callback(self._db.close)
            load = partial(read_tokens, state_dir / TOKEN_FILE)
            self.tokens = WatchedFile(state_dir / TOKEN_FILE, load, load())
            try:
                self._load()
            except sqlite3.Error as error:
                raise StorageError(f"cannot use {self._file.path}: {error}") from None
            undo.pop_all()

    def _load(self) -> None:
        if self.setting("identity") is None:
            self._set("identity", os.urandom(8))
        self.identity: bytes = self.setting("identity")
        self.rows_accepted = self._last_row()
        self.row_bytes: float = self._db.execute(f"SELECT total({_SIZE}) FROM batches").fetchone()[0]
        self.pending = PendingRows(self._file, self._limits.pending_bytes, self._limits.pending_seconds)
        self._time = 0.0  # of the next row, at the earliest
        self._row_size = 200.0  # bytes, of the latest rows
        self._thinned = 0  # the rows before this number have had their turn
        self._written: dict[str, int] = {}  # the checksums of settings
        self.labels_scored, self._outcomes = self._scores()

    @property
    def token(self) -> str:
        """The one for a client to send."""
        return self.tokens.value[0]

    @property
    def failed_writes(self) -> int:
        return self._file.failed_writes

    @property
    def failure(self) -> str | None:
        """Why the latest write failed, or None if it worked."""
        return self._file.failure

    async def close(self) -> None:
        await self._file.close()
        os.close(self._lock)

    # Settings

    def setting(self, name: str) -> Any:
        """None if there is none. Only for use before the first write, or within a job."""
        found = self._db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return found and msgpack.unpackb(found[0])

    async def put_settings(self, values: Mapping[str, Any]) -> int:
        """Write those that have changed, all or none, and return their bytes."""
        packed = {name: msgpack.packb(value) for name, value in values.items()}
        changed = [
            (n, data, crc) for n, data in packed.items() if (crc := crc32(data)) != self._written.get(n)
        ]

        async def job() -> None:
            self._db.executemany("REPLACE INTO settings VALUES (?, ?, ?)", changed)

        await self._file.run(job, lambda _: self._written.update((name, crc) for name, _, crc in changed))
        return sum(len(data) for _, data, _ in changed)

    def _set(self, name: str, value: Any) -> None:
        packed = msgpack.packb(value)
        self._db.execute("REPLACE INTO settings VALUES (?, ?, ?)", (name, packed, crc32(packed)))

    # Labelled rows

    async def rows_from(self, number: int) -> StoredRows:
        """The next few rows from this number on, which must be below `rows_accepted`."""

        async def job() -> StoredRows:
            return self._read(number, self.rows_accepted)

        stored = await self._file.run(job)
        return (
            stored.at(np.flatnonzero(stored.numbers >= number)) if (stored.numbers < number).any() else stored
        )

    def all_rows(self) -> Iterator[StoredRows]:
        """A few at a time. Only for use before the first write."""
        number = 0
        while number < self.rows_accepted:
            yield (stored := self._read(number, self.rows_accepted))
            number = stored.ends[-1]

    def _read(self, start: int, end: int) -> StoredRows:
        query = "SELECT last_row, value, time, details FROM batches WHERE last_row > ? ORDER BY last_row"
        batches, size, found = [], 0, self._db.execute(query, (start,))
        for batch in found:
            batches.append(batch)
            if (size := size + len(batch[1])) >= READ_BYTES or batch[0] >= end:
                break
        found.close()
        return StoredRows.read(batches)

    async def thin(self, label: str) -> None:
        """Past the limit, replace the older rows by a weighted sample of them, the oldest first."""
        if self.row_bytes <= self._limits.row_bytes:
            return

        async def job() -> tuple[int, float]:
            stored = self._read(self._thinned, self.rows_accepted)
            span = self._thinned, stored.ends[-1]
            where = "FROM batches WHERE last_row > ? AND last_row <= ?"
            position, size = self._db.execute(
                f"SELECT max(position), total({_SIZE}) {where}", span
            ).fetchone()
            self._db.execute(f"DELETE {where}", span)
            json, details = stored.halved(label).pack()
            self._db.execute(
                "INSERT INTO batches VALUES (?, ?, ?, ?, 0, ?)",
                (position, span[1], json, crc32(json), details),
            )
            return span[1], len(json) + len(details) + 48 - size

        def then(result: tuple[int, float]) -> None:
            self._thinned, self.row_bytes = result[0], self.row_bytes + result[1]
            # The newest rows, about a quarter of the limit, stay whole.
            if self._thinned >= self.rows_accepted - self._limits.row_bytes / 4 / self._row_size:
                self._thinned = 0

        while self.row_bytes > 0.9 * self._limits.row_bytes:
            await self._file.run(job, then)
            await let_others_run()

    async def append(self, batches: Sequence[Batch], observe: Observe, key: str | None) -> bool:
        """Store all of `batches` or none, and say whether they were new under `key`.

        `observe` runs in the same step that raises `rows_accepted`, so no snapshot falls in between.
        """

        async def job() -> bytes | list[Provenance]:
            if key is not None:
                name = hashlib.sha256(key.encode(errors="surrogatepass")).digest()[:16]
                if known := self._db.execute("SELECT digest FROM keys WHERE key = ?", (name,)).fetchone():
                    return known[0]
                added = self._db.execute("INSERT INTO keys VALUES (NULL, ?, ?)", (name, digest))
                self._db.execute("DELETE FROM keys WHERE position <= ? - ?", (added.lastrowid, MAX_KEYS))
            return await self._insert(batches)

        def then(result: bytes | list[Provenance]) -> None:
            if isinstance(result, list):
                self._accept(batches)
                observe(result)

        digest = b""
        if key is not None:
            content = hashlib.sha256()
            async for batch in paced(batches, 1):
                content.update(batch.json[1:-1] + b",")  # the same wherever the rows were cut
            digest = content.digest()[:16]
        result = await self._file.run(job, then)
        if isinstance(result, bytes) and result != digest:
            raise KeyConflict("this Idempotency-Key was already used for other rows")
        return isinstance(result, list)

    def _last_row(self) -> int:
        return self._db.execute("SELECT coalesce(max(last_row), 0) FROM batches").fetchone()[0]

    async def _insert(self, batches: Sequence[Batch]) -> list[Provenance]:
        end, places = self._last_row(), []
        async for size, json, times in paced(batches, 1):
            end, steps, time = end + size, np.arange(size), max(clock(), self._time)
            self._time = time + TICK * size
            details = None if times is None else msgspec.msgpack.encode(Details(times.tolist()))
            self._db.execute(
                "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?)", (end, json, crc32(json), time, details)
            )
            places.append(
                Provenance(end - size + steps, time + TICK * steps if times is None else times, [end])
            )
        return places

    def _accept(self, batches: Sequence[Batch]) -> None:
        for size, json, times in batches:
            self.rows_accepted += size
            self.row_bytes += len(json) + 48 + (0 if times is None else 9 * size)
            self._row_size = len(json) / size

    # Late labels

    @property
    def live_accuracy(self) -> float | None:
        """The share of recent predictions that their late labels bore out."""
        return sum(self._outcomes) / len(self._outcomes) if self._outcomes else None

    async def settle(
        self, ids: Sequence[str], batches: Sequence[Batch], outcomes: bytes, observe: Observe
    ) -> None:
        """Turn pending rows into labelled ones. `outcomes` has a 1 for each right prediction, else a 0."""

        async def job() -> tuple[tuple[int, float], list[Provenance], tuple[int, bytes]]:
            gone, places = await self.pending.remove(ids), await self._insert(batches)
            scored, recent = self._scores()
            scores = scored + len(outcomes), (recent + outcomes)[-ACCURACY_WINDOW:]
            self._set("scores", scores)
            return gone, places, scores

        def then(result: tuple[tuple[int, float], list[Provenance], tuple[int, bytes]]) -> None:
            (count, size), places, (self.labels_scored, self._outcomes) = result
            self.pending.account(-count, -size)
            self._accept(batches)
            observe(places)

        await self._file.run(job, then)

    def _scores(self) -> tuple[int, bytes]:
        scored, recent = self.setting("scores") or (0, b"")
        return scored, recent
