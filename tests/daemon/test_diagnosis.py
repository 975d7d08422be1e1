"""Diagnoses of rows and files. Those of gossip are tested between real peers."""

from types import SimpleNamespace

import pytest

from peer.daemon import diagnosis
from peer.daemon.config import Limits, Options, load_cluster, write_cluster
from peer.daemon.peer import Peer
from peer.daemon.pending import Pending
from peer.daemon.store import Store
from peer.protocol.method import Report
from tests.daemon.gossiping import cluster


@pytest.fixture
async def codes(tmp_path, monkeypatch):
    """`codes(seconds, **report)` is the diagnosis at that time, of a method that reports that."""
    node = SimpleNamespace(cluster=cluster(), method=SimpleNamespace())

    def codes(seconds, **report):
        monkeypatch.setattr(diagnosis, "clock", lambda: seconds)
        node.method.report = lambda: Report(**report)
        return list(diagnose())

    codes.store = Store(tmp_path, Limits(pending_bytes=1000))
    diagnose = diagnosis.RowDiagnosis(node, codes.store, tmp_path)
    yield codes
    await codes.store.close()


async def test_rows_are_held_only_if_they_conflict_and_not_while_they_wait(codes):
    assert codes(0) == codes(100, waiting=9) == codes(5000, waiting=9) == []
    assert codes(5001, held=5) == ["rows_held"]
    assert codes(5002) == []


async def test_a_refused_model_is_shown(codes):
    assert codes(0, refusing=True) == ["model_refused"]


async def test_a_pending_row_that_is_pushed_out_is_lost_and_a_replaced_one_is_not(codes):
    pending = codes.store.pending
    for _ in range(2):
        await pending.hold([Pending("a", None, bytes(400), 0.0)], 0.0)
    assert codes(0) == []
    await pending.hold([Pending(id, None, bytes(400), 0.0) for id in "bcd"], 0.0)
    assert codes(1) == codes(3000) == ["pending_dropped"]
    assert codes(4000) == []
    assert pending.dropped + pending.count == 4


@pytest.mark.parametrize("name", ["cluster.key", "cluster.toml", "state/api.token"])
@pytest.mark.parametrize("fault", ["missing", "damaged", "unreadable"])
async def test_a_file_that_has_become_unusable_is_a_diagnosis_until_it_is_mended(tmp_path, name, fault):
    write_cluster(tmp_path, cluster())
    options = Options(tmp_path / "state", "127.0.0.1:0", "127.0.0.1:0", cluster_dir=tmp_path)
    async with Peer(*load_cluster(tmp_path), options) as peer:
        file, before = tmp_path / name, (peer.status()["keys"], peer.store.token)
        good = file.rename(tmp_path / "good")
        if fault == "damaged":
            file.write_bytes(b"\xff")
        elif fault == "unreadable":
            file.symlink_to(tmp_path)  # not even root can read a folder as a file
        peer.reload()
        status = peer.status()
        assert status["diagnosis_codes"] == ["unusable_file"] and str(file) in status["diagnosis"][0]
        assert (status["keys"], peer.store.token) == before
        good.replace(file)
        peer.reload()
        assert peer.status()["diagnosis"] == []
