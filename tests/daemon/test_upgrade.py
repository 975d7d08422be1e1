"""State folders that real peers of release 0.1.0 wrote."""

import asyncio
import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from peer.daemon.config import load_cluster
from peer.daemon.released_rows import first_current
from peer.learning.fit import fit
from peer.learning.model import Model
from peer.learning.modelfile import dump_model
from tests.daemon.api.live import call
from tests.daemon.embedded import embedded
from tests.daemon.released import CASES, KEY, PENDING, REQUEST_ROWS
from tests.peers import Peers

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
FULL = CASES[0]


async def serves_as_released(peer, case, served):
    answer = await peer.api.predict(case.probes())
    return np.allclose(answer.probabilities, served["probabilities"], atol=0.02)


@each_case
def test_a_released_folder_opens_whole(tmp_path, case):
    served = case.unpack(tmp_path)
    token = (tmp_path / "state/api.token").read_text().strip()
    assert load_cluster(tmp_path / "cluster")[0].min_rows == 16
    with Peers(tmp_path, tmp_path / "cluster") as peers:
        peer = peers.start(state=tmp_path / "state")
        status = peer.status()
        assert (status["id"], peer.token) == (served["id"], token)
        assert (status["rows_accepted"], status["pending_rows"]) == (case.rows, len(PENDING))
        assert call(peer, "/readyz").status == 200

        retry = call(peer, "/v1/learn", {"rows": case.requests()[1]}, {"Idempotency-Key": f"{KEY}1"})
        assert (retry.json, retry.headers["Idempotent-Replayed"]) == ({"accepted": REQUEST_ROWS}, "true")
        labels = case.draw(20, 1)[1][: len(PENDING)]
        assert peer.post("/v1/label", {"ids": PENDING, "labels": labels})["accepted"] == len(PENDING)

        peer.kill()
        again = peers.start(state=peer.state)
        assert (again.status()["id"], again.status()["rows_accepted"]) == (served["id"], case.rows + 3)
        assert call(again, "/readyz").status == 200


@each_case
async def test_the_released_model_serves_at_once(tmp_path, case):
    served = case.unpack(tmp_path)
    async with embedded(tmp_path) as peer:
        assert await serves_as_released(peer, case, served)
        assert peer.node.model.age == pytest.approx(served["age"], rel=0.01)


async def test_a_model_flag_left_in_a_unit_file_does_not_replace_the_released_model(tmp_path):
    served = FULL.unpack(tmp_path)
    schema = load_cluster(tmp_path / "cluster")[0].schema
    (tmp_path / "first.json").write_bytes(dump_model(Model(np.ones((3, 5)), 10), schema))
    async with embedded(tmp_path, model=tmp_path / "first.json") as peer:
        assert await serves_as_released(peer, FULL, served)


@each_case
async def test_the_new_model_takes_over_with_no_dip(tmp_path, case):
    case.unpack(tmp_path)
    rows, labels = case.draw(1000, 2)
    errors = {}  # of every model that a request could have met

    async with embedded(tmp_path) as peer, asyncio.timeout(60):
        method, features = peer.node.method, peer.encoder.rows(rows)
        truth, released = peer.encoder.labels(labels), method.shared_model

        async def watch(cycles):
            goal = peer.node.cycles + cycles
            while peer.node.cycles < goal:
                # Under an epsilon, the shared model's error differs by a few points from draw to draw.
                for model in [method.model] if case.epsilon else [method.model, method.shared_model]:
                    if model.version not in errors:
                        errors[model.version] = np.mean(model.predict(features) != truth)
                await asyncio.sleep(0)

        await watch(20)
        assert method.first_current == pytest.approx(case.changed_at, abs=5)
        # Rows that were shared under an epsilon are spent, so only new ones can teach the new model.
        for seed in range(10, 50):
            if method.shared_model.version != released.version:
                break
            await peer.api.learn(case.labelled(200, seed))
            await watch(5)
        await watch(10)
        assert method.shared_model.version != released.version
    assert max(errors.values()) < errors[released.version] + 0.03


@pytest.mark.parametrize("stream", ["drifted", "sorted by a column", "sorted by class", "poorly learned"])
def test_only_a_drift_costs_a_released_folder_its_older_rows(stream):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 100 if stream == "poorly learned" else 5))
    labels = (features[:, :3].sum(axis=1) + 0.3 * rng.normal(size=3000) > 0).astype(np.intp)
    if stream == "drifted":
        labels[:2000] = features[:2000, 3] > 0
    elif stream != "poorly learned":
        order = np.argsort(labels if stream == "sorted by class" else features[:, 0], kind="stable")
        features, labels = features[order], labels[order]
    released = fit(features[-60:], labels[-60:], 2)  # the release learned its last rows best
    released.age = 3000
    first = first_current([(features, labels, np.arange(3000))], released, 2)
    assert first == (pytest.approx(2000, abs=20) if stream == "drifted" else 0)


async def test_a_waiting_row_is_found_under_an_id_with_a_point(tmp_path):
    FULL.unpack(tmp_path)
    with closing(sqlite3.connect(tmp_path / "state/state.db")) as db, db:
        db.executemany(
            "UPDATE pending SET id = ? WHERE id = ?", zip(["7.0", "7", "900.0"], PENDING, strict=True)
        )
    async with embedded(tmp_path) as peer:
        assert peer.store.pending.count == 2
        [later] = await peer.store.pending.find(["7"])
        assert json.loads(later.json) == FULL.probes()[1]
        assert (await peer.api.label(["7.0", "900.0"], ["a", "b"])).accepted == 2
