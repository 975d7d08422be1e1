import asyncio
import gzip
import json
import socket
import zlib

import numpy as np
import psutil
import pytest

from peer.daemon.api import NoModel
from peer.daemon.config import Options, load_cluster
from peer.daemon.peer import Peer
from peer.protocol.cluster import Cluster
from tests.daemon.api.live import PROBES, SCHEMA, address, call, knows_the_task, labelled, train
from tests.peers import Peers, wait_until

GOOD = {"x": 1, "y": 0, "class": "yes"}


def test_no_guess_before_a_model(peers):
    peer = peers.start()
    assert call(peer, "/healthz").status == 200
    for answer in call(peer, "/readyz"), call(peer, "/v1/model"), call(peer, "/v1/predict", {"rows": PROBES}):
        assert answer.status == 503 and "no trained model" in answer.json["error"]
    assert b"No trained model" in call(peer, "/").body
    assert b"driftpeer_ready 0" in call(peer, "/metrics").body
    assert call(train(peer), "/readyz").status == 200


@pytest.mark.parametrize("count", [0, 1, 10_000])
def test_answers_line_up_with_rows(trained, count):
    signs = np.random.default_rng(1).choice([-3, 3], count).tolist()
    answer = call(trained, "/v1/predict", {"rows": [{"x": x, "note": "}, {"} for x in signs]}).json
    assert answer["labels"] == ["yes" if x > 0 else "no" for x in signs]
    assert [answer["classes"][np.argmax(row)] for row in answer["probabilities"]] == answer["labels"]
    assert answer["model"].keys() == {"age", "ttl", "version"}


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("x", float("nan")),
        ("y", -float("inf")),
        ("x", "high"),
        ("flag", "maybe"),
        ("class", "perhaps"),
        ("z", 1),
    ],
)
@pytest.mark.parametrize("row", [1, 7_500])
def test_a_bad_cell_is_named_and_changes_nothing(trained, column, cell, row):
    before = trained.status()["rows_accepted"]
    for route in ("learn",) if column == "class" else ("learn", "predict"):
        answer = call(trained, f"/v1/{route}", {"rows": [GOOD] * row + [GOOD | {column: cell}, GOOD]})
        assert (answer.status, answer.json["row"], answer.json["column"]) == (422, row, column)
        assert f"row {row}" in answer.json["error"] and column in answer.json["error"]
    assert trained.status()["rows_accepted"] == before


@pytest.mark.parametrize("method", ["challenger", "adagolf"])
def test_a_huge_outlier_harms_no_model(tmp_path, method):
    with Peers(tmp_path, Cluster(SCHEMA, method, cycle=0.01)) as peers:
        first = peers.start()
        second = peers.start(join=[first])
        rows = labelled(200)
        rows[::50] = [{"x": 1e200, "y": -1e308, "class": "no"}] * 4
        assert call(first, "/v1/learn", {"rows": rows}).json == {"accepted": 200}
        cycles = first.status()["cycles"]
        wait_until(lambda: first.status()["cycles"] > cycles + 100)
        test = labelled(300, seed=1)

        def error(peer):
            labels = call(peer, "/v1/predict", {"rows": test}).json.get("labels")
            return np.mean(np.array(labels) != [row["class"] for row in test])

        for peer in first, second:
            wait_until(lambda peer=peer: error(peer) < 0.15)
            assert np.isfinite(call(peer, "/v1/predict", {"rows": rows[:1]}).json["probabilities"]).all()
            assert not peer.status()["rejected"]


def test_a_retry_counts_once_across_a_crash(peers):
    peer, body, key = peers.start(), {"rows": labelled(5_000)}, {"Idempotency-Key": "batch-1"}
    assert "Idempotent-Replayed" not in call(peer, "/v1/learn", body, key).headers
    peer.kill()
    peer = peers.start(state=peer.state)
    retry = call(peer, "/v1/learn", json.dumps(body, indent=1), key)
    assert (retry.json, retry.headers["Idempotent-Replayed"]) == ({"accepted": 5_000}, "true")
    assert call(peer, "/v1/learn", {"rows": [GOOD]}, key).status == 409
    assert peer.status()["rows_accepted"] == 5_000


def test_late_labels_start_a_model_survive_a_crash_and_score_it(peers):
    peer, rows = peers.start(), labelled(300)
    truths, ids = [row.pop("class") for row in rows], list(range(300))
    assert call(peer, "/v1/predict", {"rows": rows, "ids": ids}).status == 503
    answer = call(peer, "/v1/label", {"ids": ids, "labels": truths})
    assert answer.json == {"accepted": 300, "unknown": [], "live_accuracy": None}
    wait_until(lambda: knows_the_task(peer))

    predicted = call(
        peer, "/v1/predict", {"rows": [*PROBES, *PROBES[:1], {"x": 2, "CLASS": "?"}], "ids": list("abcd")}
    ).json
    assert predicted["pending"] == 4
    peer.kill()
    peer = peers.start(state=peer.state)
    wrong = call(peer, "/v1/label", {"ids": ["a", "b"], "labels": ["no", "perhaps"]})
    assert (wrong.status, wrong.json["row"], peer.status()["pending_rows"]) == (422, 1, 4)
    labels = [*predicted["labels"][:3], {"no": "YES", "yes": "NO"}[predicted["labels"][3]], "no"]
    late = {"ids": list("abcde"), "labels": labels}
    assert call(peer, "/v1/label", late).json == {"accepted": 4, "unknown": ["e"], "live_accuracy": 0.75}
    assert call(peer, "/v1/label", late).json["accepted"] == 0
    peer.kill()
    status = peers.start(state=peer.state).status()
    assert [status[key] for key in ("rows_accepted", "pending_rows", "live_accuracy")] == [304, 0, 0.75]


@pytest.mark.parametrize("ids", [["a"], ["a", "a"], [1, "1"]])
def test_each_row_needs_an_id_of_its_own(trained, ids):
    assert call(trained, "/v1/predict", {"rows": PROBES, "ids": ids}).status == 422


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_bodies(trained, encoding, compress):
    data, headers = compress(json.dumps({"rows": PROBES * 2_000}).encode()), {"Content-Encoding": encoding}
    assert len(call(trained, "/v1/predict", data, headers).json["labels"]) == 4_000
    assert call(trained, "/v1/predict", data[:-5], headers).status == 400
    assert call(trained, "/v1/predict", data, {"Content-Encoding": "br"}).status == 415


def test_input_past_a_limit_is_refused_in_bounded_memory(trained):
    packer = zlib.compressobj(1, wbits=31)
    inflates_to_200_mb = b"".join(packer.compress(b" " * 2**20) for _ in range(200)) + packer.flush()
    process = psutil.Process(trained.pid)
    before = process.memory_info().rss
    for body, headers, status in [
        ({"rows": [{}] * 10_001}, {}, 413),
        (b'{"rows": [' + b"{}," * 2_700_000 + b"{}]}", {}, 413),
        (b" " * (8 * 2**20 + 1), {}, 413),
        (iter([b" " * 2**20] * 9), {}, 413),
        (inflates_to_200_mb, {"Content-Encoding": "gzip"}, 413),
        (b'{"rows": ' + b"[" * 2**22, {}, 400),
    ]:
        answer = call(trained, "/v1/predict", body, headers)
        assert answer.status == status and answer.json["error"]
        assert process.memory_info().rss < before + 60e6
    assert knows_the_task(trained)


def test_a_client_that_asks_first_is_told_to_go_on_or_to_stop(trained):
    head = (
        b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    )
    for length, status in (12, b"100"), (2**30, b"413"):
        with socket.create_connection(address(trained), timeout=60) as client:
            client.sendall(head % length)
            assert client.recv(1000).split()[1] == status


def test_wrong_routes_and_methods_answer_in_json(trained):
    assert "no such route" in call(trained, "/v1/rows").json["error"]
    answer = call(trained, "/v1/learn")
    assert (answer.status, answer.headers["Allow"]) == (405, "POST")


async def test_an_embedded_peer_learns_and_predicts_without_http(peers, tmp_path):
    options = Options(tmp_path / "embedded", gossip="127.0.0.1:0", http="127.0.0.1:0")
    async with Peer(*load_cluster(peers.cluster_dir), options) as peer:
        with pytest.raises(NoModel):
            await peer.api.predict(PROBES)
        with pytest.raises(ValueError, match="row 1, column 'x'"):
            await peer.api.learn([GOOD, GOOD | {"x": float("inf")}])
        assert await peer.api.learn([*labelled(300), GOOD | {"x": np.float32(2)}]) == 301
        async with asyncio.timeout(60):
            while peer.node.model is None or (await peer.api.predict(PROBES)).labels != ["no", "yes"]:
                await asyncio.sleep(0.02)
        await peer.api.predict(PROBES, ids=[1, 2])
        twice = await asyncio.gather(peer.api.label([1], ["no"]), peer.api.label([1], ["no"]))
        assert [labelled.accepted for labelled in twice] == [1, 0]
