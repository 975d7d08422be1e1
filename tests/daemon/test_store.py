import asyncio
import json
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest

from peer.daemon import store as store_module
from peer.daemon.checkpoint import Checkpoint
from peer.daemon.config import Limits
from peer.daemon.pending import Pending
from peer.daemon.store import KeyConflict, Store
from peer.daemon.store_file import VERSION, StateError, StorageError
from peer.daemon.stored_rows import StoredBatch
from peer.learning.encode import Encoder
from peer.learning.model import Model
from peer.protocol.cluster import Cluster
from peer.protocol.node import Node
from peer.schema.columns import Schema

SCHEMA = Schema.of_numbers(["x", "y"], ["no", "yes"])
CLUSTER = Cluster(SCHEMA, "adagolf")
SAMPLE = Path(__file__).parents[1] / "samples" / "state-1.db"


class Recorder:
    """A node that only notes the x of each row that it is given. It needs its last `backlog` rows again."""

    cluster, identity, shared_model, first_current = CLUSTER, 1, None, 0

    def __init__(self, backlog=0, unchanged=True):
        self.method, self.seen, self.backlog, self.unchanged = self, [], backlog, unchanged

    def identify(self, site, secret, private_rows):
        pass

    def first_needed(self, stored, withheld):
        return stored - self.backlog

    def observe(self, features, labels, provenance):
        self.seen += features[:, 0].tolist()

    def snapshot(self):
        return ["state"]

    def restore(self, snapshot):
        assert snapshot == ["state"]
        return self.unchanged


@asynccontextmanager
async def opened(folder, **limits):
    store = Store(folder, Limits(**limits))
    try:
        yield store
    finally:
        await store.close()


def append(store, xs, key=None, label="yes"):
    rows = [{"x": x, "y": 0, "class": label} for x in xs]
    return store.append([StoredBatch(len(rows), json.dumps(rows).encode())], lambda _: None, key)


def pending(id, json=b"{}", time=0.0):
    return Pending(str(id), None, json, time)


async def resumed(store, node, schema=SCHEMA):
    checkpoint = Checkpoint(store, node, Encoder(schema))
    checkpoint.restore()
    await checkpoint.replay()
    return checkpoint


async def save(store, backlog=0):
    await (await resumed(store, Recorder(backlog))).save()


async def replayed(folder, node, schema=SCHEMA):
    async with opened(folder) as store:
        await resumed(store, node, schema)
    return node.seen


async def test_identity_token_and_count_survive_a_restart(tmp_path):
    async with opened(tmp_path) as first:
        await append(first, range(5))
        await first.put_settings({"node": [1, b"two"]})
    async with opened(tmp_path) as second:
        assert (second.identity, second.token, second.rows_accepted) == (first.identity, first.token, 5)
        assert second.setting("node") == [1, b"two"]
        assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


async def test_two_peers_cannot_share_a_folder(tmp_path):
    async with opened(tmp_path):
        with pytest.raises(StateError, match="in use by another peer"):
            Store(tmp_path)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (Recorder(), range(10, 13)),
        (Recorder(backlog=4), range(6, 13)),
        (Recorder(unchanged=False), range(13)),
    ],
)
async def test_a_restart_replays_just_the_rows_that_the_snapshot_lacks(tmp_path, node, expected):
    async with opened(tmp_path) as store:
        await append(store, range(3))
        await append(store, range(3, 10))
        await save(store, node.backlog)
        await append(store, range(10, 13))
    assert await replayed(tmp_path, node) == list(expected)


async def test_a_snapshot_taken_during_a_commit_neither_skips_nor_repeats_its_rows(tmp_path):
    async with opened(tmp_path) as store:
        checkpoint = await resumed(store, Recorder())
        await asyncio.gather(append(store, [1, 2]), checkpoint.save())
    assert await replayed(tmp_path, Recorder()) == [1, 2]


async def test_a_changed_schema_relearns_the_rows_that_still_fit(tmp_path):
    async with opened(tmp_path) as store:
        await append(store, [1, 2])
        await append(store, [3], label="no")
    changed = Schema.of_numbers(["x", "added"], ["yes", "maybe"])
    assert await replayed(tmp_path, Recorder(), changed) == [1, 2]
    assert await replayed(tmp_path, Recorder()) == [1, 2, 3]


async def test_rows_that_do_not_fit_are_no_part_of_the_backlog(tmp_path):
    changed = Schema.of_numbers(["x", "y"], ["yes", "maybe"])
    node = Node(Cluster(changed, "adagolf"), 1, np.random.default_rng(0))
    async with opened(tmp_path) as store:
        for x in range(10):
            await append(store, [x], label="no" if x in (1, 6, 8, 9) else "yes")
            if x == 3:
                await save(store)
        node.restore, node.snapshot = Recorder().restore, Recorder().snapshot
        checkpoint = await resumed(store, node, changed)
        await checkpoint.save()
    assert checkpoint.unfit == [6, 8, 9]
    assert await replayed(tmp_path, Recorder(), changed) == [4, 5, 7]


async def restart_challenger(folder, schema, drift=False):
    """The numbers of the rows that it learns again."""
    node, numbers = Node(Cluster(schema), 1, np.random.default_rng(0)), []
    async with opened(folder) as store:
        checkpoint = Checkpoint(store, node, Encoder(schema))
        checkpoint.on_replay = lambda features, labels, given, importances: numbers.extend(given.tolist())
        checkpoint.restore()
        node.method.start_from(Model(np.ones((1, 3)), 10))
        await checkpoint.replay()
        if drift:
            node.method._rows.bookmark.first = store.rows_accepted
        await checkpoint.save()
    return numbers


async def test_the_first_rows_count_again_when_their_class_comes_back(tmp_path):
    async with opened(tmp_path) as store:
        await append(store, [0, 1], label="no")
        await append(store, [2])
    changed = Schema.of_numbers(["x", "y"], ["yes", "maybe"])
    runs = [await restart_challenger(tmp_path, schema) for schema in (changed, changed, SCHEMA)]
    assert runs == [[2], [2], [0, 1, 2]]


async def test_rows_from_before_a_drift_stay_out_through_changes_of_schema_and_restarts(tmp_path):
    async with opened(tmp_path) as store:
        await append(store, range(3))
    await restart_challenger(tmp_path, SCHEMA, drift=True)
    changed = Schema.of_numbers(["x", "z"], ["no", "yes"])
    assert [await restart_challenger(tmp_path, schema) for schema in (changed, changed, SCHEMA)] == [[]] * 3


async def test_a_write_that_fails_during_the_replay_does_not_end_it(tmp_path):
    async with opened(tmp_path) as store:
        await append(store, range(3))
        store._db.execute("PRAGMA max_page_count = 1")  # as small as the file allows
        node = Recorder()
        refused, _ = await asyncio.gather(
            append(store, range(1000)), resumed(store, node), return_exceptions=True
        )
    assert (type(refused), node.seen) == (StorageError, [0, 1, 2])


async def test_thinning_after_a_restart_takes_from_all_older_rows_however_wide(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "READ_BYTES", 40_000)
    async with opened(tmp_path) as store:
        await asyncio.gather(*(append(store, ["x" * 2000] * 20) for _ in range(30)))
    async with opened(tmp_path, row_bytes=500_000) as store:
        await store.thin("class")
        numbers = np.concatenate([stored.numbers for stored in store.all_rows()])
    oldest, middle, _ = np.bincount(numbers // 200)
    assert oldest > middle / 3 > 5
    assert numbers[-50:].tolist() == list(range(550, 600))


async def test_a_row_keeps_the_size_of_its_request_when_that_is_cut_up_or_thinned(tmp_path):
    batch = StoredBatch(10, json.dumps([{"x": 1, "y": 2, "class": "no"}] * 10).encode())
    async with opened(tmp_path) as store:
        for request in [[batch] * 30, *[[batch]] * 30]:
            await store.append(request, lambda _: None, None)
        size = store.row_bytes
    async with opened(tmp_path, row_bytes=size - 1) as store:
        assert store.row_bytes == size
        await store.thin("class")
        (stored,) = store.all_rows()
    assert len(stored.rows) < 600
    assert stored.requests.tolist() == np.where(stored.numbers < 300, 300, 10).tolist()


async def test_keys_and_pending_rows_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_KEYS", 10)
    async with opened(tmp_path, pending_bytes=6_400) as store:
        await asyncio.gather(*(append(store, [x], key=str(x)) for x in range(100)))
        await store.pending.hold([pending(x, b" " * 580) for x in range(100)], 0.0)
        assert (store.rows_accepted, store.pending.count) == (100, 10)
        assert await store.pending.find(["89", "90"]) == [None, pending(90, b" " * 580)]
        await store.pending.hold([pending("large", b" " * 6_300)], 0.0)
        assert store.pending.count == 1
        assert not await append(store, [90], key="90")
        assert await append(store, [89], key="89")
    assert await replayed(tmp_path, Recorder()) == [*range(100), 89]


async def test_a_key_counts_once_even_within_one_commit(tmp_path):
    async with opened(tmp_path) as store:
        calls = append(store, [1], "k"), append(store, [1], "k"), append(store, [2], "k"), append(store, [3])
        first, repeat, conflict, other = await asyncio.gather(*calls, return_exceptions=True)
        assert (first, repeat, type(conflict), other) == (True, False, KeyConflict, True)
        assert store.rows_accepted == 2


def overwrite(offset, size=64):
    return lambda data: data[:offset] + b"\xff" * size + data[offset + size :]


@pytest.mark.parametrize(
    "damage",
    [
        overwrite(0),
        overwrite(2 * 4096),
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data.replace(b"\xa5state", b"\xa5stale"),
        lambda data: data.replace(b'"x": 7,', b'"x"; 7,'),
        lambda data: data.replace(b'"x": 7,', b'"x": 8,'),
    ],
    ids=["header", "page", "cut", "empty", "snapshot", "row", "digit"],
)
@pytest.mark.parametrize("crashed", [False, True])
async def test_a_damaged_file_is_named_and_left_alone(tmp_path, damage, crashed):
    folder = tmp_path / "state"
    async with opened(tmp_path / "first") as store:
        await save(store)
        await append(store, range(1000))
    async with opened(tmp_path / "first") as store:
        await store.pending.hold([pending("a")], 0.0)
        if crashed:  # so there is a log, which SQLite would fold into the file
            shutil.copytree(tmp_path / "first", folder)
    if not crashed:
        shutil.copytree(tmp_path / "first", folder)
    (folder / "state.db").write_bytes(damage((folder / "state.db").read_bytes()))
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(StateError, match=r"state\.db is damaged"):
        await replayed(folder, Recorder())
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


async def test_another_format_is_refused(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "state.db")
    with closing(sqlite3.connect(tmp_path / "state.db")) as db:
        db.execute(f"PRAGMA user_version = {VERSION + 1}")
    with pytest.raises(StateError, match=f"format {VERSION + 1}"):
        Store(tmp_path)


async def test_forgetting_clears_the_free_pages_that_the_release_left(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "state.db")
    row = json.dumps({"x": 1, "note": "a secret" * 2000}).encode()
    with closing(sqlite3.connect(tmp_path / "state.db", isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = FAST")  # as the release had it
        for value in (row, b"{}"):  # predicted twice
            db.execute("REPLACE INTO pending VALUES (NULL, 'person', NULL, ?, ?)", (value, crc32(value)))
    async with opened(tmp_path) as store:
        assert await store.forget(["person"]) == {"person"}
        await store.wipe()
        assert not any(b"a secret" in file.read_bytes() for file in tmp_path.iterdir())


async def test_the_sample_opens(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "state.db")
    node = Node(CLUSTER, 1, np.random.default_rng(0))
    async with opened(tmp_path) as store:
        await resumed(store, node)
        assert (store.rows_accepted, store.pending.count) == (40, 1)
    assert node.model.predict(np.array([[-2.0, 0.0], [2.0, 0.0]])).tolist() == [0, 1]
