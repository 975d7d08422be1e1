"""What a peer keeps across restarts: identity, node, recent rows, and rows that await a label."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import msgpack
import msgspec

from peer.daemon.pacing import paced
from peer.daemon.store_file import TOKEN_FILE, Database, StorageError, lock, read_tokens
from peer.daemon.watch import WatchedFile
from peer.schema.names import fold

# Labelled rows, and pending rows, each keep the latest MAX_ROWS or MAX_BYTES, whichever is less.
MAX_ROWS = 100_000
MAX_BYTES = 64_000_000
MAX_KEYS = 100_000
ACCURACY_WINDOW = 1_000  # late labels
STRIDE = 128  # rows between turns for the rest of the event loop


class KeyConflict(ValueError):
    """An idempotency key came again with other rows."""


class Batch(NamedTuple):
    """Labelled rows as they were sent, so that a changed schema can encode them again."""

    size: int
    json: bytes  # an array of `size` objects


class Pending(msgspec.Struct, gc=False):  # ten thousand tuples would set off a full collection
    id: str
    predicted: str | None  # None if there was no model yet
    json: bytes


def weight(rows: int, size: int) -> int:
    """Bytes, with a floor per row that makes one bound serve for both."""
    return max(size, rows * (MAX_BYTES // MAX_ROWS))


def keep_columns(rows: list[dict[str, Any]], names: Iterable[str]) -> list[dict[str, Any]]:
    known = set(map(fold, names))
    others = {column for column in set().union(*rows) if fold(column) not in known}
    return [{c: cell for c, cell in row.items() if c not in others} for row in rows] if others else rows


class Store:
    def __init__(self, state_dir: Path) -> None:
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
        if self._get("identity") is None:
            self._set("identity", os.urandom(8))
        self.identity: bytes = self._get("identity")
        self.rows_accepted = self._last_batch()[1]
        self.pending_rows: int = self._db.execute("SELECT count(*) FROM pending").fetchone()[0]
        self.pending_dropped = 0  # rows pushed out before their labels came, since the start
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

    def snapshot(self) -> Any:
        """What `put_snapshot` was last given, or None. Only for use before the first write."""
        return self._get("node")

    async def put_snapshot(self, snapshot: Any) -> None:
        async def job() -> None:
            self._set("node", snapshot)

        await self._file.run(job)

    def _get(self, name: str) -> Any:
        found = self._db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return found and msgpack.unpackb(found[0])

    def _set(self, name: str, value: Any) -> None:
        packed = msgpack.packb(value)
        self._db.execute("REPLACE INTO settings VALUES (?, ?, ?)", (name, packed, crc32(packed)))

    # Labelled rows

    def rows_from(self, number: int) -> Iterator[tuple[int, list[dict[str, Any]]]]:
        """Runs of the rows that are still kept, each with its first row's number, counted from 0."""
        query = "SELECT position FROM batches WHERE last_row <= ? ORDER BY position DESC LIMIT 1"
        start = self._db.execute(query, (number,)).fetchone() or (0,)
        rows: list[dict[str, Any]] = []
        for last, json in self._db.execute("SELECT last_row, value FROM batches WHERE position > ?", start):
            rows += msgspec.json.decode(json)[number - last :]
            if len(rows) >= STRIDE or last == self.rows_accepted:
                yield last - len(rows), rows
                rows = []

    async def append(self, batches: Sequence[Batch], observe: Callable[[], None], key: str | None) -> bool:
        """Store all of `batches` or none, and say whether they were new under `key`.

        `observe` runs in the same step that raises `rows_accepted`, so no snapshot falls in between.
        """

        async def job() -> bytes | None:
            if key is not None:
                name = hashlib.sha256(key.encode(errors="surrogatepass")).digest()[:16]
                if known := self._db.execute("SELECT digest FROM keys WHERE key = ?", (name,)).fetchone():
                    return known[0]
                added = self._db.execute("INSERT INTO keys VALUES (NULL, ?, ?)", (name, digest))
                self._db.execute("DELETE FROM keys WHERE position <= ? - ?", (added.lastrowid, MAX_KEYS))
            await self._insert(batches)
            return None

        def then(earlier: bytes | None) -> None:
            if earlier is None:
                self.rows_accepted += sum(batch.size for batch in batches)
                observe()

        digest = b""
        if key is not None:
            content = hashlib.sha256()
            async for batch in paced(batches, 1):
                content.update(batch.json[1:-1] + b",")  # the same wherever the rows were cut
            digest = content.digest()[:16]
        earlier = await self._file.run(job, then)
        if earlier not in (None, digest):
            raise KeyConflict("this Idempotency-Key was already used for other rows")
        return earlier is None

    def _last_batch(self) -> tuple[int, int]:
        query = "SELECT position, last_row FROM batches ORDER BY position DESC LIMIT 1"
        return self._db.execute(query).fetchone() or (0, 0)

    async def _insert(self, batches: Sequence[Batch]) -> None:
        position, last_row = self._last_batch()
        async for size, json in paced(batches, 1):
            position += weight(size, len(json))
            last_row += size
            self._db.execute("DELETE FROM batches WHERE position <= ?", (position - MAX_BYTES,))
            self._db.execute(
                "INSERT INTO batches VALUES (?, ?, ?, ?)", (position, last_row, json, crc32(json))
            )

    # Late labels

    @property
    def live_accuracy(self) -> float | None:
        """The share of recent predictions that their late labels bore out."""
        return sum(self._outcomes) / len(self._outcomes) if self._outcomes else None

    async def hold(self, rows: Sequence[Pending]) -> None:
        """Keep rows until their labels come. An id that comes again replaces its row."""

        async def job() -> tuple[int, int]:
            position = self._db.execute("SELECT coalesce(max(position), 0) FROM pending").fetchone()[0]
            replaced = dropped = 0
            async for row in paced(rows, STRIDE):
                position += weight(1, len(row.json) + len(row.id))
                replaced += self._db.execute("DELETE FROM pending WHERE id = ?", (row.id,)).rowcount
                oldest = position - MAX_BYTES
                dropped += self._db.execute("DELETE FROM pending WHERE position <= ?", (oldest,)).rowcount
                self._db.execute(
                    "INSERT INTO pending VALUES (?, ?, ?, ?, ?)",
                    (position, row.id, row.predicted, row.json, crc32(row.json)),
                )
            return replaced, dropped

        def then(counts: tuple[int, int]) -> None:
            replaced, dropped = counts
            self.pending_rows += len(rows) - replaced - dropped
            self.pending_dropped += dropped

        await self._file.run(job, then)

    async def held(self, ids: Sequence[str]) -> list[Pending | None]:
        async def job() -> list[Pending | None]:
            query = "SELECT id, predicted, value FROM pending WHERE id = ?"
            found = [self._db.execute(query, (id,)).fetchone() async for id in paced(ids, STRIDE)]
            return [row and Pending(*row) for row in found]

        return await self._file.run(job)

    async def settle(
        self, ids: Sequence[str], batches: Sequence[Batch], outcomes: bytes, observe: Callable[[], None]
    ) -> None:
        """Turn pending rows into labelled ones. `outcomes` has a 1 for each right prediction, else a 0."""

        async def job() -> tuple[int, int, bytes]:
            gone = 0
            async for id in paced(ids, STRIDE):
                gone += self._db.execute("DELETE FROM pending WHERE id = ?", (id,)).rowcount
            await self._insert(batches)
            scored, recent = self._scores()
            scores = scored + len(outcomes), (recent + outcomes)[-ACCURACY_WINDOW:]
            self._set("scores", scores)
            return gone, *scores

        def then(result: tuple[int, int, bytes]) -> None:
            gone, self.labels_scored, self._outcomes = result
            self.pending_rows -= gone
            self.rows_accepted += len(ids)
            observe()

        await self._file.run(job, then)

    def _scores(self) -> tuple[int, bytes]:
        scored, recent = self._get("scores") or (0, b"")
        return scored, recent
