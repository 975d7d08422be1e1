"""What systemd and Kubernetes rely on."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from peer.daemon.store_file import PRAGMAS
from tests.daemon.api.live import CLUSTER, call, train
from tests.daemon.gossiping import cluster
from tests.peers import Peers, driftpeer, wait_until


@pytest.fixture
def peers(tmp_path):
    with Peers(tmp_path, CLUSTER) as peers:
        yield peers


def test_systemd_is_told_once_the_api_answers(peers, monkeypatch):
    monkeypatch.chdir(peers.folder)  # a socket's path must be short
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        manager.settimeout(60)
        peer = peers.start(env={"NOTIFY_SOCKET": "notify"}, wait=False)
        assert manager.recv(100) == b"READY=1"
    assert (peer.state / "addresses.json").exists() and peer.wait().get("/healthz")


def test_a_reload_during_the_imports_does_not_kill(peers):
    site = peers.folder / "sitecustomize.py"
    site.write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'numpy' and "
        f"(print('reloading', file=sys.stderr), os.kill(os.getpid(), {signal.SIGHUP})))"
    )
    path = os.pathsep.join([str(peers.folder), os.environ.get("PYTHONPATH", "")])
    peer = peers.start(env={"PYTHONPATH": path})
    assert "reloading" in peer.log() and peer.stop() == 0


@pytest.mark.parametrize("name", ["cluster.key", "cluster.toml"])
def test_an_unreadable_file_exits_as_a_bad_setting(peers, name):
    (peers.cluster_dir / name).unlink()
    (peers.cluster_dir / name).mkdir()
    done = driftpeer("run", "--cluster", peers.cluster_dir, "--state", peers.folder / "state", timeout=60)
    assert done.returncode == 2 and f"{name}: Is a directory" in done.stderr


@pytest.mark.parametrize("journal", [True, False])
def test_only_the_journal_gets_each_lines_priority(tmp_path, journal):
    program = (
        "import logging, structlog; from peer.daemon import logs; logs.configure();"
        "structlog.get_logger().info('a'); structlog.get_logger().warning('b'); logging.error('c')"
    )
    with (tmp_path / "log").open("w") as log:
        stream = os.fstat(log.fileno())
        # A child with another stderr inherits the variable too.
        env = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino + (not journal)}"}
        subprocess.run([sys.executable, "-c", program], stderr=log, env=env, check=True)
    lines = [line.partition("{") for line in (tmp_path / "log").read_text().splitlines()]
    assert [json.loads("{" + line[2])["event"] for line in lines] == ["a", "b", "c"]
    assert [line[0] for line in lines] == (["<6>", "<4>", "<3>"] if journal else [""] * 3)


def test_a_rollout_waits_for_a_model_but_not_for_good(peers, tmp_path):
    with Peers(tmp_path / "slow", cluster(cycle=60)) as slow:
        assert call(slow.start(), "/startupz").status == 503
    peer = peers.start()
    wait_until(lambda: call(peer, "/startupz").status == 200)
    assert call(peer, "/readyz").status == 503


def test_readiness_follows_the_open_inference_protocol(peers):
    peer = peers.start()
    paths = "/v2/health/ready", "/v2/models/default/ready", "/v2/models/default/versions/1/ready"
    assert [(a.status, a.json["ready"]) for a in (call(peer, path) for path in paths)] == [(400, False)] * 3
    train(peer)
    named = {"name": "default", "ready": True}
    assert [peer.get(path) for path in paths] == [{"ready": True}, named, named]


def test_a_commit_reaches_the_drive_on_macos():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(PRAGMAS)
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)
