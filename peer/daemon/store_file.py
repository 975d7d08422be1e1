"""The state folder's files: its lock, its token, and a SQLite database written by group commit."""

import asyncio
import fcntl
import os
import secrets
import sqlite3
import zlib
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import structlog

from peer.daemon.scrub import scrub
from peer.daemon.upgrade import ID_TABLES, upgrade_tables
from peer.daemon.written_pages import WrittenPages

T = TypeVar("T")
log = structlog.get_logger()

APPLICATION_ID = int.from_bytes(b"drft")
VERSION = 2
TOKEN_FILE = "api.token"

# `position` gives the order of arrival, and `last_row` counts the rows up to a batch's end.
TABLES = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB, checksum INTEGER);
CREATE TABLE batches (
    position INTEGER PRIMARY KEY, last_row INTEGER, value BLOB, checksum INTEGER, time REAL, details BLOB
);
CREATE INDEX batches_by_row ON batches (last_row);
CREATE TABLE pending (
    position INTEGER PRIMARY KEY, id TEXT UNIQUE, predicted TEXT, value BLOB, checksum INTEGER, time REAL
);
CREATE TABLE keys (position INTEGER PRIMARY KEY, key BLOB UNIQUE, digest BLOB);
{";".join(ID_TABLES)};
"""

# A small cache and log, since a testbed runs a thousand of these on one machine.
# A large transaction may keep 16 MB of pages beyond the cache, or it would write some many times.
# On macOS a plain fsync leaves the data in the drive's cache, hence fullfsync.
PRAGMAS = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -256;
PRAGMA cache_spill = 4000;
PRAGMA wal_autocheckpoint = 256;
PRAGMA journal_size_limit = 2097152;
"""


class StateError(ValueError):
    """The state folder can't be used as it is."""


class StorageError(OSError):
    """A write failed, and none of it was kept."""


def lock(folder: Path) -> int:
    """Make the folder and lock it until the returned descriptor closes or the process dies."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise StateError(f"{folder} is in use by another peer; give each peer its own --state") from None
    return descriptor


@contextmanager
def _creating(path: Path) -> Iterator[Path]:
    """Gives a private file to fill, which then becomes `path`: a crash leaves all of it or none."""
    draft = path.with_name(path.name + ".new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        yield draft
        os.fsync(file.fileno())
    draft.replace(path)  # SQLite syncs the folder when it makes its log


def read_tokens(path: Path) -> list[str]:
    """One a line. All are accepted, so that clients can change over from one to the next."""
    if not path.exists() and not path.is_symlink():
        with _creating(path) as draft:
            draft.write_text(secrets.token_hex(32) + "\n")
    tokens = list(filter(None, map(str.strip, path.read_text("utf-8-sig", "replace").split("\n"))))
    if not (tokens and all(token.isascii() and token.isprintable() for token in tokens)):
        raise StateError(f"{path} holds no usable token; delete it and restart, to get a new one")
    return tokens


def _log_of(path: Path) -> Path:
    return path.with_name(path.name + "-wal")


def _create(path: Path) -> None:
    _log_of(path).unlink(missing_ok=True)  # of a file that was moved away
    with _creating(path) as draft, closing(sqlite3.connect(draft)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
        db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}")
        db.executescript(f"{TABLES} PRAGMA journal_mode = WAL")


def _damage(path: Path) -> str | None:
    """Read the whole file without writing: a writer would fold its log into a damaged file on closing."""
    if path.stat().st_size == 0:
        return "it is empty"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&vfs=unix-none", uri=True)) as db:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -256")
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                return "it is not a driftpeer database"
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) not in (1, VERSION):
                raise StateError(f"{path} has state format {version}; this driftpeer reads 1 and {VERSION}")
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                return verdict.splitlines()[-1]
            for table in ("settings", "batches", "pending"):
                for value, checksum in db.execute(f"SELECT value, checksum FROM {table}"):
                    if zlib.crc32(value) != checksum:
                        return f"a record in '{table}' fails its checksum"
    except (sqlite3.DatabaseError, UnicodeDecodeError, TypeError) as error:
        return str(error)
    return None


class Database:
    """Runs all waiting jobs in one transaction, so that they share one wait for the disk.

    Statements run on the event loop, where they touch only the page cache. The commit alone runs on
    a thread: a thread that ran statements would queue for the interpreter's lock after each one.
    """

    def __init__(self, path: Path) -> None:
        if path.exists() and (damage := _damage(path)):
            raise StateError(
                f"{path} is damaged ({damage}) and was left as it is. "
                "Restore the state folder from a backup, or move it away to start as a new peer."
            )
        self.path = path
        self.failure: str | None = None
        self.failed_writes = 0
        self._thread = ThreadPoolExecutor(1, "commit")
        self._waiting: list[tuple[Callable[[], Awaitable[Any]], Callable[[Any], None] | None, Any]] = []
        self._writer: asyncio.Task[None] | None = None
        self._busy = asyncio.Lock()  # held for a transaction or a wipe
        self._descriptor: int | None = None  # stays open, since closing it would drop SQLite's lock
        self._written: WrittenPages | None = None  # since the last wipe; None if any page may need one
        try:
            if not path.exists():
                _create(path)
            self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self.connection.executescript(PRAGMAS)
            if self.connection.execute("PRAGMA user_version").fetchone()[0] == 1:
                upgrade_tables(self.connection)
        except sqlite3.Error as error:
            raise StorageError(f"cannot open {path}: {error}") from None

    def run(
        self, job: Callable[[], Awaitable[T]], then: Callable[[T], None] | None = None
    ) -> asyncio.Future[T]:
        """Give `job` the connection, and return its result once durable.

        `then` gets that result first, in commit order, even if the caller has stopped waiting.
        """
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((job, then, future))
        if self._writer is None or self._writer.done():
            self._writer = loop.create_task(self._write())
        return future

    async def _write(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            try:
                async with self._busy:
                    results = await self._transact([job for job, _, _ in group])
                for (_, then, future), result in zip(group, results, strict=True):
                    if then:
                        then(result)
                    if not future.done():
                        future.set_result(result)
            except Exception as error:
                for _, _, future in group:
                    if not future.done():
                        future.set_exception(error)

    async def _transact(self, jobs: list[Callable[[], Awaitable[Any]]]) -> list[Any]:
        db = self.connection
        changes = db.total_changes
        try:
            db.execute("BEGIN")
            results = [await job() for job in jobs]
            if db.total_changes == changes:
                return results
            await asyncio.get_running_loop().run_in_executor(self._thread, self._commit)
        except sqlite3.Error as error:
            self.failed_writes += 1
            if self.failure is None:
                log.error("cannot write state", path=str(self.path), cause=str(error))
            self.failure = "the disk is full" if error.sqlite_errorcode == sqlite3.SQLITE_FULL else str(error)
            raise StorageError(f"cannot write to the state folder: {self.failure}") from None
        finally:
            with suppress(sqlite3.Error):
                db.rollback()  # does nothing after a commit
        if self.failure is not None:
            log.info("state is writable again")
            self.failure = None
        return results

    def _commit(self) -> None:
        written, self._written = self._written, None  # after a failure, the log may hold anything
        self.connection.commit()
        if written is not None:
            with suppress(OSError):
                written.read_commit()
                self._written = written

    async def wipe(self) -> None:
        """Leave no trace of deleted records in the file or its log. Writes wait meanwhile.

        The first wipe reads the whole file, and a later one the pages that were written since.
        """

        async def exclusively() -> None:
            async with self._busy:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._wipe)

        try:
            await asyncio.shield(exclusively())
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"cannot wipe deleted rows from {self.path}, so try again: {error}") from None

    def _wipe(self) -> None:
        db = self.connection
        written, self._written = self._written, None
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if self._descriptor is None:
            self._descriptor = os.open(self.path, os.O_RDWR)
        page_size = db.execute("PRAGMA page_size").fetchone()[0]
        scrub(self._descriptor, page_size, None if written is None else written.numbers)
        db.execute("PRAGMA shrink_memory")  # or a cached page would bring its stale bytes back
        self._written = WrittenPages(_log_of(self.path.resolve()), page_size)  # SQLite follows a link

    async def close(self) -> None:
        if self._writer is not None:
            await self._writer
        self._thread.shutdown()
        self.connection.close()
        if self._descriptor is not None:
            os.close(self._descriptor)
