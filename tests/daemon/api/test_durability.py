import itertools
import json
import os
import random
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException

import pytest

from tests.daemon.api.live import PROBES, call, knows_the_task, labelled, train
from tests.daemon.gossiping import diagnosed
from tests.peers import driftpeer, wait_until

KILLS = int(os.environ.get("KILLS", "5"))


def test_no_acknowledged_row_is_lost_or_doubled_by_kill_9(peers):
    """Four clients feed, and after each kill send again the batch that got no answer."""
    numbers, acknowledged, unanswered, rng = itertools.count(), [], [], random.Random(0)

    def send(peer, batch):
        rows = [row | {"colour": f"{batch}.{n}"} for n, row in enumerate(labelled(5, batch))]
        assert call(peer, "/v1/learn", {"rows": rows}, {"Idempotency-Key": str(batch)}).json == {
            "accepted": 5
        }
        acknowledged.append(batch)

    def feed(peer):
        for batch in numbers:
            try:
                send(peer, batch)
            except (OSError, HTTPException):
                return unanswered.append(batch)

    peer = peers.start()
    for _ in range(KILLS):
        with ThreadPoolExecutor(4) as pool:
            target = len(acknowledged) + rng.randrange(5, 200)
            feeders = [pool.submit(feed, peer) for _ in range(4)]
            deadline = time.monotonic() + 60
            while len(acknowledged) < target and time.monotonic() < deadline:
                time.sleep(0.002)
            peer.kill()
        for feeder in feeders:
            feeder.result()
        peer = peers.start(state=peer.state)
        assert peer.status()["rows_accepted"] >= 5 * len(acknowledged) >= 5 * target
        while unanswered:
            send(peer, unanswered.pop())
        assert peer.status()["rows_accepted"] == 5 * len(acknowledged)
    peer.kill()
    with closing(sqlite3.connect(peer.state / "state.db")) as db:
        stored = [
            row["colour"] for (rows,) in db.execute("SELECT value FROM batches") for row in json.loads(rows)
        ]
    assert sorted(stored) == sorted(f"{batch}.{n}" for batch in acknowledged for n in range(5))
    print(f"{len(stored)} rows acknowledged and found, over {KILLS} kills")


def test_a_restarted_peer_serves_at_once_and_refuses_a_damaged_file(peers):
    peer = train(peers.start())
    assert peer.stop() == 0
    peer = peers.start(state=peer.state)
    assert knows_the_task(peer)
    run = ["run", "--cluster", peers.cluster_dir, "--state", peer.state]
    run += ["--gossip", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    assert "in use by another peer" in driftpeer(*run).stderr
    peer.stop()
    (peer.state / "state.db").write_bytes(b"not a database" * 1000)
    refused = driftpeer(*run)
    assert refused.returncode == 2 and "is damaged" in refused.stderr and "Traceback" not in refused.stderr
    assert (peer.state / "state.db").read_bytes() == b"not a database" * 1000


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_refuses_learning_keeps_predicting_and_recovers(small_disk, peers):
    peer = train(peers.start(state=small_disk / "state"))
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**22))
    accepted, body = 300, {"rows": labelled(2_000)}
    while (answer := call(peer, "/v1/learn", body, {"Idempotency-Key": str(accepted)})).status == 200:
        accepted += 2_000
    assert answer.status == 507 and "disk is full" in answer.json["error"]
    assert peer.status()["rows_accepted"] == accepted

    def failing():  # asked again each time, as a small snapshot may fit in between
        assert call(peer, "/v1/learn", body).status == 507
        return b"driftpeer_storage_failing 1" in call(peer, "/metrics").body

    wait_until(failing)
    assert "storage" in peer.status()["diagnosis_codes"]
    assert b"driftpeer_problems 0" not in call(peer, "/metrics").body
    assert b'<p class="good">' not in call(peer, "/").body
    assert knows_the_task(peer)
    assert call(peer, "/v1/predict", {"rows": PROBES * 2_000, "ids": list(range(4_000))}).json["pending"] == 0

    (small_disk / "filler").unlink()
    retry = call(peer, "/v1/learn", body, {"Idempotency-Key": str(accepted)})
    assert retry.status == 200 and "Idempotent-Replayed" not in retry.headers
    wait_until(lambda: peer.status()["storage_error"] is None)
    peer.kill()
    assert peers.start(state=peer.state).status()["rows_accepted"] == accepted + 2_000


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_peer_restarted_on_a_full_disk_is_found_and_says_so(small_disk, peers, end):
    peer = train(peers.start(state=small_disk / "state"))
    getattr(peer, end)()
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**22))
    peer = peers.start(state=peer.state)
    assert "disk is full" in diagnosed(peer, "storage")
    assert "disk is full" in driftpeer("status", "--state", peer.state).stdout
