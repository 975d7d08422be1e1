"""Forgetting costs in proportion to its ids, and waits for no fit."""

import asyncio
import json
import urllib.error
import urllib.request

import numpy as np
import pytest

from peer.client import AsyncClient
from peer.daemon.config import write_cluster
from peer.daemon.stored_rows import StoredRows
from peer.protocol.cluster import Cluster
from peer.schema.columns import Schema
from tests.daemon.embedded import embedded, until

ROWS, BATCH = 2_000, 100


@pytest.fixture
async def peer(tmp_path):
    schema = Schema.of_numbers(["x"], ["no", "yes"])
    write_cluster(tmp_path / "cluster", Cluster(schema, cycle=0.05, linear=True))
    async with embedded(tmp_path) as peer:
        yield peer


async def learn(peer, first, count):
    values = np.random.default_rng(first).normal(size=count).tolist()
    ids = [f"person-{at}" for at in range(first, first + count)]
    await peer.api.learn([{"x": x, "class": "yes" if x > 0 else "no"} for x in values], ids=ids)
    return ids


async def saved_scores(peer):
    """The numbers of the rows whose scores are on the disk."""

    async def read():
        return peer.store.setting("quality")[1]

    return np.frombuffer(await peer.store._file.run(read), peer.quality._scored.dtype)["number"].tolist()


async def test_shuffled_ids_rewrite_each_batch_about_once(peer, tmp_path, monkeypatch):
    peer.api.max_rows, peer.api.slice_rows = 5 * BATCH, BATCH
    ids = [id for first in range(0, ROWS, BATCH) for id in await learn(peer, first, BATCH)]
    await until(lambda: peer.node.model)
    await peer.api.predict([{"x": 1.0}] * 10, waiting := [f"person-waiting-{at}" for at in range(10)])
    given = np.random.default_rng(0).permutation([*ids[1:], *waiting, *map(str, range(30))]).tolist()
    rewritten, pack = [], StoredRows.pack
    monkeypatch.setattr(StoredRows, "pack", lambda rows: rewritten.append(rows.ends) or pack(rows))

    async with AsyncClient(peer.http_address, peer.store.token) as client:
        answer = await client.forget(given)

    assert answer.forgotten == ROWS - 1 + len(waiting)
    assert answer.unknown == [id for id in given if id.isdigit()]
    assert len(rewritten) < ROWS // BATCH + 5  # two requests may share the batch between them
    disk = b"".join(file.read_bytes() for file in (tmp_path / "state").glob("state.db*"))
    assert disk.count(b"person-") == disk.count(b"person-0") > 0


async def test_locating_needs_the_token_and_changes_nothing(peer):
    ids = await learn(peer, 0, 3)
    assert await peer.controls.locate([ids[2], "nobody", ids[0]]) == [2, None, 0]
    assert (await peer.controls.forget(ids))["forgotten"] == 3
    request = urllib.request.Request(
        f"http://{peer.http_address}/v1/locate", json.dumps({"ids": ids}).encode()
    )
    with pytest.raises(urllib.error.HTTPError, match="401"):
        await asyncio.to_thread(urllib.request.build_opener(urllib.request.ProxyHandler({})).open, request)


async def test_forgetting_erases_scores_without_waiting_for_the_fit_of_alone(peer, monkeypatch):
    await learn(peer, 0, 100)
    await until(lambda: peer.node.model)
    scored = await learn(peer, 100, 10)
    await peer.quality.save()
    being_scored = await learn(peer, 110, 10)
    began, may_end, fit = asyncio.Event(), asyncio.Event(), peer.quality.alone.model

    async def slow_fit():
        began.set()
        await may_end.wait()
        return await fit()

    monkeypatch.setattr(peer.quality.alone, "model", slow_fit)
    scoring = asyncio.create_task(peer.quality.catch_up())
    try:
        await began.wait()
        await asyncio.wait_for(peer.controls.forget([scored[0], being_scored[0]]), 60)
        assert await saved_scores(peer) == list(range(101, 110))
    finally:
        may_end.set()
    await scoring
    await peer.quality.save_scored()
    assert await saved_scores(peer) == [*range(101, 110), *range(111, 120)]


async def test_edits_that_never_pause_do_not_stop_learning(peer, monkeypatch):
    monkeypatch.setattr("peer.daemon.worker.INLINE_CELLS", 0)

    async def edit_forever():
        while True:
            async with peer.store.editing:
                await asyncio.sleep(0.01)

    editing = asyncio.create_task(edit_forever())
    await learn(peer, 0, 500)
    await until(lambda: (model := peer.node.method.shared_model) and model.age == 500)
    editing.cancel()
