"""What a peer does when its rows outgrow the limits on its disk."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from peer.daemon.config import Limits, write_cluster
from peer.daemon.stored_rows import StoredRows
from tests.daemon.api.live import CLUSTER, PROBES, labelled
from tests.daemon.embedded import embedded, until
from tests.daemon.gossiping import diagnosed
from tests.peers import Peers, wait_until

LIMIT = 500_000  # bytes


def skewed(count, seed):
    """One row in 200 is a "yes"."""
    values = np.random.default_rng(seed).normal(size=(count, 2)).tolist()
    return [{"x": x, "y": y, "class": "yes" if x > 2.58 else "no"} for x, y in values]


async def test_past_the_row_limit_a_sample_stands_for_all_rows_and_keeps_the_rare_class(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("peer.daemon.peer.UPKEEP_EVERY", 0.01)
    write_cluster(tmp_path / "cluster", CLUSTER)
    rare, file = [], tmp_path / "state/state.db"
    async with embedded(tmp_path, limits=Limits(row_bytes=LIMIT)) as peer:
        for seed in range(30):  # eight times the limit
            await peer.api.learn(rows := skewed(2000, seed))
            rare += [row for row in rows if row["class"] == "yes"]
            await until(lambda: peer.store.row_bytes <= LIMIT)
    assert file.stat().st_size < 2 * LIMIT
    with closing(sqlite3.connect(file)) as db:
        stored = StoredRows.read(db.execute("SELECT last_row, value, time, details FROM batches")).rows
    assert [row for row in stored if row["class"] == "yes"] == rare

    with Peers(tmp_path, tmp_path / "cluster") as peers:
        peer = peers.start(state=file.parent, args=["--row-limit", LIMIT / 1e6])
        peer.post("/v1/learn", {"rows": skewed(16, 99)})  # so that the summary is made anew, from the disk
        wait_until(lambda: not peer.status()["rows_waiting"])
        answer = peer.post("/v1/predict", {"rows": [{"x": 2.2}, {"x": 3}], "model": "shared"})
        assert peer.status()["rows_accepted"] == 60_016
    assert answer["model"]["age"] == pytest.approx(60_016, rel=0.05)
    assert answer["labels"] == ["no", "yes"]


def test_past_the_pending_limit_the_oldest_rows_go_and_status_says_so(tmp_path):
    with Peers(tmp_path, CLUSTER) as peers:
        peer = peers.start(args=["--pending-limit", 0.1])
        peer.post("/v1/learn", {"rows": labelled(100)})
        wait_until(lambda: peer.status()["model"])
        for start in range(0, 3000, 500):
            peer.post("/v1/predict", {"rows": PROBES * 250, "ids": list(range(start, start + 500))})
        status = peer.status()
        assert (
            500 < status["pending_rows"] < 1500 and status["pending_rows"] + status["pending_dropped"] == 3000
        )
        assert "--pending-limit" in diagnosed(peer, "pending_dropped")
        assert peer.post("/v1/label", {"ids": [0, 2999], "labels": ["no", "yes"]})["unknown"] == [0]


def test_rows_that_wait_longer_than_the_pending_days_go_and_status_says_so(tmp_path):
    with Peers(tmp_path, CLUSTER) as peers:
        peer = peers.start()
        peer.post("/v1/learn", {"rows": labelled(100)})
        wait_until(lambda: peer.status()["model"])
        peer.post("/v1/predict", {"rows": PROBES, "ids": ["3 days old", "1 day old"]})
        assert peer.stop() == 0
        with closing(sqlite3.connect(peer.state / "state.db")) as db, db:
            db.execute("UPDATE pending SET time = time - 86400 * substr(id, 1, 1)")

        peer = peers.start(state=peer.state, args=["--pending-days", 2])
        assert "--pending-days" in diagnosed(peer, "pending_dropped")
        answer = peer.post("/v1/label", {"ids": ["3 days old", "1 day old"], "labels": ["no", "yes"]})
        assert (answer["accepted"], answer["unknown"]) == (1, ["3 days old"])
