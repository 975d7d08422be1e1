from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from peer.client import AsyncClient, BadRows
from peer.daemon import versions as versions_module
from peer.daemon.config import Options
from peer.daemon.store import Store
from peer.daemon.versions import MAX_BYTES, MOST, Versions
from peer.learning.model import Model
from peer.learning.packing import pack_model
from peer.schema.columns import Schema
from tests.daemon.api.live import call
from tests.learning.rich import random_model
from tests.operating.shop import PROBES, orders, settle, start


async def test_the_history_is_bounded_thins_and_keeps_its_pin_under_a_new_schema(tmp_path, monkeypatch):
    store, method, now = Store(tmp_path), SimpleNamespace(model=None), 0.0
    monkeypatch.setattr(versions_module, "clock", lambda: now)
    versions = Versions(store, method, Schema.of_numbers("x", "ab"))
    for now in range(20_000):
        method.model = Model(np.array([[now, 1.0]]), now)
        versions.note()
        if now == 5:
            await versions.pin(method.model.version)
    ages = [entry["age"] for entry in versions.listing()["versions"]]
    assert len(ages) <= MOST and 5 in ages and ages[-3:] == [19_997, 19_998, 19_999]
    assert all(later - age <= 1 + 0.4 * (20_000 - age) for age, later in pairwise(ages))
    await versions.save()
    wider = Versions(store, SimpleNamespace(model=None), Schema.of_numbers("wx", "ab"))
    assert wider.serving().weights.tolist() == [[0, 5, 1]] and len(wider.listing()["versions"]) == len(ages)
    await store.close()


async def test_large_models_keep_to_the_budget_of_bytes(tmp_path):
    store, method, schema = (
        Store(tmp_path),
        SimpleNamespace(model=None),
        Schema.of_numbers("x", "abcdefghijklmnop"),
    )
    versions, model = Versions(store, method, schema), random_model(schema, 1024)
    for step in range(MOST):
        method.model = replace(model, weights=model.weights + step)
        versions.note()
    assert MAX_BYTES / 2 < len(versions.listing()["versions"]) * len(pack_model(model)) <= MAX_BYTES
    await store.close()


async def test_a_version_gives_one_answer_on_every_route(peers):
    peer = start(peers, "only")
    async with AsyncClient(peer.url, peer.token) as client:
        await client.learn(orders(200, 0))
        settle([peer], 200)
        first = await client.predict(PROBES)
        await client.pin(first.version)
        await client.learn(orders(600, 1))
        settle([peer], 800)
        listed = await client.versions()
        assert listed["pinned"] == listed["serving"] == first.version != listed["versions"][-1]["version"]
        assert (await client.explain(PROBES)).prediction.version == first.version
        await client.unpin()
        assert (await client.predict(PROBES)).version != first.version
        assert (
            (await client.predict(PROBES, version=first.version)).probabilities == first.probabilities
        ).all()
        assert b'"age":200' in await client.model(first.version)
        with pytest.raises(BadRows, match="no version 'old'"):
            await client.pin("old")
        with pytest.raises(BadRows, match="did you mean 'only'"):
            await client.exclude("onyl")
        assert [event["kind"] for event in await client.events()] == ["pin", "unpin"]
    tensor = {"name": "rows", "shape": [1, 4], "datatype": "BYTES", "data": list(PROBES[0].values())[1:5]}
    answer = peer.post(f"/v2/models/default/versions/{first.version}/infer", {"inputs": [tensor]})
    assert answer["model_version"] == first.version
    assert answer["outputs"][1]["data"] == pytest.approx(first.probabilities[0], abs=1e-12)
    assert (
        peer.post("/v2/models/default/infer", {"inputs": [tensor]})["model_version"]
        == peer.status()["model"]["version"]
    )
    assert call(peer, "/v2/models/default/versions/old/infer", {"inputs": [tensor]}).status == 404


def test_only_the_token_changes_a_peer_or_shows_its_model(trained):
    for path in ("pin", "forget", "explain", "sites/exclude", "sites/include", "sites/release"):
        assert call(trained, f"/v1/{path}", {}, token=False).status == 401
    assert call(trained, "/v1/columns", token=False).status == 401
    for path in ("versions", "sites", "quality", "events"):
        assert call(trained, f"/v1/{path}", token=False).status == 200
        assert call(trained, f"/v1/{path}", headers={"Via": "proxy"}, token=False).status == 401


@pytest.mark.parametrize("name", ["", " ", "x" * 201, "a\x1b[2Jb"])
def test_a_name_is_short_and_printable(name, tmp_path):
    with pytest.raises(ValueError, match="1 to 200 printable"):
        Options(tmp_path, name=name)


def test_a_site_keeps_its_name_through_a_restart(peers):
    peer = start(peers, "north")
    peer.stop()
    assert peers.start(state=peer.state).status()["name"] == "north"
