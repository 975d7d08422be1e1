"""A wipe reads only the pages that were written since the one before, and must miss none."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from peer.daemon.pending import Pending
from peer.daemon.scrub import scrub
from peer.daemon.store_file import StorageError
from peer.daemon.stored_rows import StoredBatch
from peer.daemon.written_pages import WrittenPages
from tests.daemon.test_store import opened


def people(rng, count):
    names = [f"person-{rng.bytes(8).hex()}" for _ in range(count)]
    return [Pending(name, None, name.encode() * rng.integers(1, 30), 1.0) for name in names]


def is_clean(folder):
    """Whether a scrub of the whole file finds nothing to do."""
    copy = shutil.copy(folder / "state.db", folder.parent / "copy.db")
    with open(copy, "r+b") as file:
        scrub(file.fileno(), 4096, None)
    return copy.read_bytes() == (folder / "state.db").read_bytes()


async def roll_back(store, rows):
    async def fail():
        store._db.execute("SELECT no_such_column")

    hold = asyncio.ensure_future(store.pending.hold(rows, 1.0))
    await asyncio.sleep(0)  # both jobs then share a transaction
    results = await asyncio.gather(hold, store._file.run(fail), return_exceptions=True)
    assert [type(result) for result in results] == [StorageError] * 2


@pytest.mark.parametrize("linked", [False, True])
async def test_no_page_is_missed_when_the_log_starts_over_or_a_write_is_rolled_back(tmp_path, linked):
    folder, rng, waiting = tmp_path / "state", np.random.default_rng(0), []
    if linked:
        async with opened(folder):
            pass
        (folder / "state.db").symlink_to((folder / "state.db").rename(tmp_path / "elsewhere.db"))
    async with opened(folder) as store:
        store._db.execute("PRAGMA cache_spill = 10")  # so that a failed write reaches the log
        for _ in range(5):
            await store.wipe()
            assert is_clean(folder)
            for count in rng.choice([1, 20, 400], 12):
                await roll_back(store, people(rng, 100))
                await store.pending.hold(rows := people(rng, count), 1.0)
                waiting += [row.id for row in rows]
            rng.shuffle(waiting)
            gone, waiting = waiting[:50], waiting[50:]
            assert await store.forget(gone) == set(gone)
            await store.wipe()
            disk = b"".join(file.read_bytes() for file in folder.iterdir())
            assert not [name for name in gone if name.encode() in disk]
        assert is_clean(folder)


def test_a_commit_is_seen_where_it_overwrites_a_rollback_in_the_log(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE a (x); CREATE TABLE b (x)")
        db.executescript("PRAGMA cache_size = 10; BEGIN; INSERT INTO a VALUES (zeroblob(500000)); ROLLBACK")
        written = WrittenPages(tmp_path / "db-wal", 4096)
        for table, page in db.execute("SELECT name, rootpage FROM sqlite_master").fetchall():
            written.numbers.clear()
            db.execute(f"INSERT INTO {table} VALUES (1)")
            written.read_commit()
            assert page in written.numbers


async def test_a_wipe_after_a_crash_reaches_what_was_written_before_it(tmp_path):
    rng = np.random.default_rng(0)
    async with opened(tmp_path / "first") as store:
        await store.wipe()
        for _ in range(10):
            await store.pending.hold(people(rng, 400), 1.0)
        folder = shutil.copytree(tmp_path / "first", tmp_path / "crashed")
    assert not is_clean(folder)
    async with opened(folder) as store:
        await store.wipe()
        assert is_clean(folder)


async def test_forgetting_one_row_reads_few_pages(tmp_path, monkeypatch):
    async with opened(tmp_path) as store:
        await store.pending.hold(rows := people(np.random.default_rng(0), 10_000), 1.0)
        await store.wipe()
        sizes, read = [], os.pread
        monkeypatch.setattr(os, "pread", lambda file, size, at: sizes.append(size) or read(file, size, at))
        await store.forget([rows[5000].id])
        await store.wipe()
        assert 0 < sum(sizes) < (tmp_path / "state.db").stat().st_size / 100


async def test_an_id_is_not_taken_for_one_that_starts_alike(tmp_path):
    ids = ["a", "a\0b", "a'", "A", "7", "07"]
    async with opened(tmp_path) as store:
        await store.append([StoredBatch(6, b"[{},{},{},{},{},{}]", None, ids)], lambda _: None, None)
        await store.pending.hold([Pending(id, None, b"{}", 1.0) for id in ids], 1.0)
        for left in reversed(range(len(ids))):
            assert await store.forget([ids[left]] * 2) == {ids[left]}
            assert (store.pending.count, set(await store.find(ids))) == (left, set(ids[:left]))
