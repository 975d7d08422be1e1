"""What a peer keeps across restarts: identity, node, labelled rows, and rows that await a label."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import msgpack
import msgspec
import numpy as np

from peer.daemon import erasure
from peer.daemon.bulk import insert, where_in
from peer.daemon.config import Limits
from peer.daemon.editing import Editing
from peer.daemon.pacing import let_others_run, paced
from peer.daemon.pending import Pending, PendingRows
from peer.daemon.store_file import TOKEN_FILE, Database, StorageError, lock, read_tokens
from peer.daemon.stored_rows import TICK, Details, StoredBatch, StoredRows
from peer.daemon.transport import clock
from peer.daemon.watch import WatchedFile
from peer.learning.model import Labels
from peer.protocol.method import Provenance
from peer.schema.columns import Target

MAX_KEYS = 100_000
ACCURACY_WINDOW = 1_000  # late labels
READ_BYTES = 2**18  # of rows at a time: a few milliseconds of work

Observe = Callable[[list[Provenance]], None]  # is told where each batch was stored

_OVERHEAD = 48  # bytes that SQLite adds to a batch
_SIZE = f"length(value) + coalesce(length(details), 0) + {_OVERHEAD}"


class KeyConflict(ValueError):
    """An idempotency key came again with other rows."""


class _Change(NamedTuple):
    """What a job has done to the rows, to be accounted for once it is durable."""

    places: list[Provenance]  # of the new batches
    removed: erasure.Numbered
    growth: int  # bytes, of new batches and of those that lost rows
    pending: tuple[int, float]  # rows and bytes that no longer wait


class Store:
    def __init__(self, state_dir: Path, limits: Limits = Limits()) -> None:  # noqa: B008
        self._limits = limits
        self.editing = Editing()  # entered while rows are labelled or forgotten by their ids
        # Is told the numbers of rows that have been removed, and of the new ones that replace them.
        self.on_removed: Callable[[Labels, list[int]], None] = lambda numbers, successors: None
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
        self._thinned = self._thinned_bytes = 0  # the rows before this number have had their turn; their size
        self._written: dict[str, int] = {}  # the checksums of settings
        self.labels_scored, self._outcomes = self._scores()
        # Rows that were removed after the node's latest snapshot.
        self.removed: set[int] = {number for (number,) in self._db.execute("SELECT number FROM removed")}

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

    async def put_settings(self, values: Mapping[str, Any], removed: Sequence[int] = ()) -> int:
        """Write those that have changed, all or none, and return their bytes. None deletes a setting.

        `removed` has the rows whose removal these settings take account of.
        """
        packed = {name: msgpack.packb(value) for name, value in values.items() if value is not None}
        changed = [
            (n, data, crc) for n, data in packed.items() if (crc := crc32(data)) != self._written.get(n)
        ]
        deleted = values.keys() - packed.keys()

        async def job() -> None:
            self._db.executemany("REPLACE INTO settings VALUES (?, ?, ?)", changed)
            self._db.executemany("DELETE FROM settings WHERE name = ?", zip(deleted))
            await where_in(self._db, "DELETE FROM removed WHERE number", removed)

        def then(_: None) -> None:
            self._written.update((name, crc) for name, _, crc in changed)
            for name in deleted:
                self._written.pop(name, None)
            self.removed.difference_update(removed)

        await self._file.run(job, then)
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

    async def thin(self, label: str, target: Target | None = None) -> None:
        """Past the limit, replace the older rows by a weighted sample of them, the oldest first."""
        if self.row_bytes <= self._limits.row_bytes:
            return

        async def job() -> tuple[int, float, int]:
            stored = self._read(self._thinned, self.rows_accepted)
            span = self._thinned, stored.ends[-1]
            where = "FROM batches WHERE last_row > ? AND last_row <= ?"
            position, size = self._db.execute(
                f"SELECT max(position), total({_SIZE}) {where}", span
            ).fetchone()
            self._db.execute(f"DELETE {where}", span)
            data, details = stored.halved(label, target).pack(compact=True)
            self._db.execute(
                "INSERT INTO batches VALUES (?, ?, ?, ?, 0, ?)",
                (position, span[1], data, crc32(data), details),
            )
            return span[1], size, len(data) + len(details) + _OVERHEAD

        def then(result: tuple[int, float, int]) -> None:
            self._thinned, before, after = result
            self._thinned_bytes += after
            self.row_bytes += after - before
            # The newest rows, about a quarter of the limit, stay whole.
            newer = self.row_bytes - self._thinned_bytes
            if newer <= self._limits.row_bytes / 4 or self._thinned >= self.rows_accepted:
                self._thinned = self._thinned_bytes = 0

        while self.row_bytes > 0.9 * self._limits.row_bytes:
            await self._file.run(job, then)
            await let_others_run()

    async def append(self, batches: Sequence[StoredBatch], observe: Observe, key: str | None) -> bool:
        """Store all of `batches` or none, and say whether they were new under `key`.

        A row with an id replaces the rows, labelled or pending, that had it.
        `observe` runs in the same step that raises `rows_accepted`, so no snapshot falls in between.
        """

        async def job() -> bytes | _Change:
            if key is not None:
                name = hashlib.sha256(key.encode(errors="surrogatepass")).digest()[:16]
                if known := self._db.execute("SELECT digest FROM keys WHERE key = ?", (name,)).fetchone():
                    return known[0]
                added = self._db.execute("INSERT INTO keys VALUES (NULL, ?, ?)", (name, digest))
                self._db.execute("DELETE FROM keys WHERE position <= ? - ?", (added.lastrowid, MAX_KEYS))
            ids = [id for batch in batches for id in batch.ids if id is not None]
            return await self._change(
                batches, await erasure.numbers_of(self._db, ids), await self.pending.read(ids)
            )

        def then(result: bytes | _Change) -> None:
            if isinstance(result, _Change):
                self._accept(batches, result)
                observe(result.places)

        digest = b""
        if key is not None:
            content = hashlib.sha256()
            async for batch in paced(batches, 1):
                # Without its brackets, JSON is the same wherever the rows were cut.
                content.update(batch.data[1:-1] + b"," if batch.data.startswith(b"[") else batch.data)
            if ids := [id for batch in batches for id in batch.ids]:
                content.update(msgspec.json.encode(ids))
            digest = content.digest()[:16]
        result = await self._file.run(job, then)
        if isinstance(result, bytes) and result != digest:
            raise KeyConflict("this Idempotency-Key was already used for other rows")
        return isinstance(result, _Change)

    async def find(self, ids: Sequence[str]) -> dict[str, erasure.Found]:
        return await self._file.run(partial(erasure.find, self._db, ids))

    async def places(self, ids: Sequence[str]) -> dict[str, int]:
        """The number of each id's latest labelled row, or else its pending row's position, negated."""

        async def job() -> dict[str, int]:
            waiting = {id: -position for id, position in await self.pending.positions(ids)}
            return waiting | dict(await erasure.numbers_of(self._db, ids))

        return await self._file.run(job)

    async def forget(self, ids: Sequence[str]) -> set[str]:
        """Remove the labelled and pending rows with these ids, and say which had one. Then call `wipe`."""

        async def job() -> tuple[_Change, set[str]]:
            rows, waiting = await erasure.numbers_of(self._db, ids), await self.pending.read(ids)
            found = {id for id, _ in rows} | {row.id for row in waiting}
            return await self._change([], rows, waiting), found

        return (await self._file.run(job, lambda result: self._accept([], result[0])))[1]

    async def wipe(self) -> None:
        await self._file.wipe()

    async def _change(
        self, batches: Sequence[StoredBatch], removed: erasure.Numbered, pending: Sequence[Pending]
    ) -> _Change:
        growth = await erasure.remove(self._db, removed) if removed else 0
        gone = await self.pending.remove(pending) if pending else (0, 0.0)
        places, added = await self._insert(batches)
        return _Change(places, removed, growth + added, gone)

    def _last_row(self) -> int:
        return self._db.execute("SELECT coalesce(max(last_row), 0) FROM batches").fetchone()[0]

    async def _insert(self, batches: Sequence[StoredBatch]) -> tuple[list[Provenance], int]:
        """Where the rows stand, and the bytes that they take."""
        end, places, total = self._last_row(), [], sum(batch.size for batch in batches)
        named: erasure.Numbered = []
        added = 0
        async for size, data, times, ids in paced(batches, 1):
            end, steps, time = end + size, np.arange(size), max(clock(), self._time)
            self._time = time + TICK * size
            details = Details.of(times, size, total)
            self._db.execute(
                "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?)", (end, data, crc32(data), time, details)
            )
            added += len(data) + len(details or b"") + _OVERHEAD
            named += [(id, number) for number, id in enumerate(ids, end - size) if id is not None]
            places.append(
                Provenance(
                    end - size + steps,
                    time + TICK * steps if times is None else times,
                    [end],
                    requests=np.full(size, total),
                )
            )
        if named:
            await insert(self._db, "ids", sorted(named))
        return places, added

    def _accept(self, batches: Sequence[StoredBatch], change: _Change) -> None:
        self.pending.account(-change.pending[0], -change.pending[1])
        self.row_bytes += change.growth
        if change.removed:
            replaced, numbers = {id for id, _ in change.removed}, [number for _, number in change.removed]
            ids = [id for batch in batches for id in batch.ids]
            self.removed.update(numbers)
            successors = [number for number, id in enumerate(ids, self.rows_accepted) if id in replaced]
            self.on_removed(np.array(numbers, np.intp), successors)
        self.rows_accepted += sum(batch.size for batch in batches)

    # Late labels

    @property
    def live_accuracy(self) -> float | None:
        """The share of recent predictions that their late labels bore out."""
        return sum(self._outcomes) / len(self._outcomes) if self._outcomes else None

    async def settle(
        self,
        held: Sequence[Pending],
        removals: int,
        corrected: erasure.Numbered,
        batches: Sequence[StoredBatch],
        outcomes: bytes,
        observe: Observe,
    ) -> bool:
        """Store `batches` in place of the pending rows `held` and the labelled rows `corrected`.

        `removals` is the count of `pending` from before `held` was read.
        `outcomes` has a 1 for each right prediction, else a 0.
        If one of those rows has gone since it was read, this does nothing and returns False.
        """

        async def job() -> tuple[_Change, tuple[int, bytes]] | None:
            settled = held
            if self.pending.removals != removals:
                waiting = {row.id: row for row in await self.pending.read([row.id for row in held])}
                if len(waiting) < len(held):
                    return None
                # An id that was predicted again meanwhile waits for a label of its own.
                settled = [row for row in held if row == waiting[row.id]]
            stored = await erasure.numbers_of(self._db, [id for id, _ in corrected])
            if not set(stored).issuperset(corrected):
                return None
            change = await self._change(batches, corrected, settled)
            scored, recent = self._scores()
            scores = scored + len(outcomes), (recent + outcomes)[-ACCURACY_WINDOW:]
            self._set("scores", scores)
            return change, scores

        def then(result: tuple[_Change, tuple[int, bytes]] | None) -> None:
            if result is not None:
                change, (self.labels_scored, self._outcomes) = result
                self._accept(batches, change)
                observe(change.places)

        return await self._file.run(job, then) is not None

    def _scores(self) -> tuple[int, bytes]:
        scored, recent = self.setting("scores") or (0, b"")
        return scored, recent
