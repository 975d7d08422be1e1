"""Real peers on loopback: joining, restarting, and being attacked."""

import asyncio
import itertools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest
from structlog.testing import capture_logs

from peer.daemon.config import Options, load_cluster, write_cluster
from peer.daemon.gossip_http import MAX_INBOUND
from peer.daemon.keys import new_key, replace_keys
from peer.daemon.peer import Peer
from peer.protocol.address import split
from tests.daemon.gossiping import addresses, cluster, diagnosed, knows_both, learn_together, rows, run_cycles
from tests.peers import Peers, driftpeer, wait_until


@pytest.fixture
def peers(tmp_path):
    with Peers(tmp_path, cluster()) as peers:
        yield peers


def test_a_1000_feature_model_spreads_through_the_http_path(tmp_path):
    with Peers(tmp_path, cluster(1000)) as peers:
        seed = peers.start()
        other, idle = peers.start(join=[seed]), peers.start(join=[seed])
        learn_together(seed, other, idle)
        assert seed.status()["messages_sent_by_http"] > 0
        assert len(psutil.Process(seed.pid).net_connections("tcp")) < 10  # connections are reused


def test_a_killed_peer_serves_at_once_and_rejoins_with_no_join(peers):
    seed = peers.start()
    seed.post("/v1/learn", {"rows": rows("low") + rows("high")})
    wait_until(lambda: knows_both(seed))
    first = peers.start(join=[seed])
    identity = wait_until(lambda: (status := first.status())["model"] and status["id"])
    run_cycles(first, 25)
    first.kill()

    os.kill(seed.pid, signal.SIGSTOP)  # so that the model can only come from the state folder
    again = peers.start(state=first.state)
    assert again.get("/readyz") and again.status()["id"] == identity
    os.kill(seed.pid, signal.SIGCONT)
    wait_until(lambda: addresses(again) == {seed.gossip} and addresses(seed) == {again.gossip})
    assert seed.status()["cycles_missed"] > 0  # it did not catch up on them


def test_a_rolling_restart_loses_neither_the_model_nor_a_row(peers):
    running = [peers.start()]
    running += [peers.start(join=running[:1]) for _ in range(2)]
    learn_together(*running)
    for number, old in enumerate(running):
        assert old.stop() == 0
        running[number] = peers.start(state=old.state)
        assert running[number].get("/readyz")
    assert [peer.status()["rows_accepted"] for peer in running] == [100, 100, 0]
    for peer in running:
        wait_until(lambda peer=peer: knows_both(peer) and len(addresses(peer)) == 2)


def test_a_column_and_a_class_are_added_and_no_stored_row_is_lost(peers):
    before = peers.start()
    before.post("/v1/learn", {"rows": rows("low") + rows("high")})
    assert before.stop() == 0
    file = peers.cluster_dir / "cluster.toml"
    wider = file.read_text().replace('"high"]', '"high", "other"]')
    file.write_text(wider + '\n[[schema.columns]]\nname = "extra"\nkind = "number"\n')

    after = peers.start(state=before.state)
    wait_until(lambda: knows_both(after))
    assert after.post("/v1/learn", {"rows": [{"extra": 1, "class": "other"}]}) == {"accepted": 1}
    assert after.status()["rows_accepted"] == 201


def test_status_counts_no_fewer_peers_than_it_sees(peers):
    seed = peers.start()
    for _ in range(2):
        peers.start(join=[seed])
    wait_until(lambda: len(addresses(seed)) == 2)
    assert "2 in view, about 3 in the cluster" in driftpeer("status", "--state", seed.state).stdout


def test_a_copied_state_folder_is_noticed(peers):
    seed = peers.start()
    original = peers.start(join=[seed])
    wait_until(lambda: addresses(original))
    original.stop()
    copied = shutil.copytree(original.state, peers.folder / "copy")
    one, other = peers.start(state=original.state), peers.start(state=copied)
    assert other.gossip in diagnosed(one, "copied_state")
    assert one.gossip in diagnosed(other, "copied_state")


def test_logs_are_json_and_hold_no_row_key_or_token(peers):
    peer = peers.start()
    peer.post("/v1/learn", {"rows": [{"x0": 123456.789, "class": "low"}]})
    assert peer.stop() == 0
    events = [json.loads(line)["event"] for line in peer.log().splitlines()]
    assert (events[0], events[-1]) == ("started", "stopped")
    key = (peers.cluster_dir / "cluster.key").read_text().strip()
    assert not any(secret in peer.log() for secret in ("123456", key, peer.token))


def test_each_drift_is_logged_once(peers):
    peer = peers.start()
    steady = rows("low", 10) + rows("high", 10)
    swapped = [row | {"class": "high" if row["class"] == "low" else "low"} for row in steady]
    concepts = itertools.cycle([steady] * 20 + [swapped] * 20)
    wait_until(lambda: peer.post("/v1/learn", {"rows": next(concepts)}) and peer.status()["report"]["drifts"])
    run_cycles(peer, 2)
    drifts = peer.status()["report"]["drifts"]
    assert peer.stop() == 0
    logged = [line["drifts"] for line in map(json.loads, peer.log().splitlines()) if "drifts" in line]
    assert logged == list(range(1, len(logged) + 1)) and len(logged) >= drifts


def test_a_peer_stays_within_64_mb_or_close_to_what_its_libraries_take(peers):
    limit = 64 * 2**20
    if sys.version_info >= (3, 12):  # on 3.15 the libraries alone take more
        libraries = "numpy.random, aiohttp.web, msgpack, uvloop, structlog, sqlite3, psutil"
        probe = f"import {libraries}; print(psutil.Process().memory_info().rss)"
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        limit = 1.15 * int(subprocess.check_output([sys.executable, "-c", probe], env=env))
    seed = peers.start()
    learn_together(seed, peers.start(join=[seed]))
    assert psutil.Process(seed.pid).memory_info().rss <= limit


def record_datagrams(peers, target):
    """Relay a real peer's gossip to `target`, and return the datagrams that `target` has taken."""
    with socket.socket(type=socket.SOCK_DGRAM) as relay:
        relay.bind(("127.0.0.1", 0))
        relay.settimeout(60)
        sender = peers.start(join=[f"127.0.0.1:{relay.getsockname()[1]}"])
        recorded = []
        while len(recorded) < 20:
            data, source = relay.recvfrom(2000)
            if source == split(sender.gossip):
                recorded.append(data)
            relay.sendto(data, split(target.gossip if source == split(sender.gossip) else sender.gossip))
        sender.kill()
    return recorded


def test_a_flood_gets_no_reply_and_leaves_the_peer_answering_in_bounded_memory(peers):
    peer = peers.start()
    peer.post("/v1/learn", {"rows": rows("low") + rows("high")})
    wait_until(lambda: knows_both(peer))
    recorded = record_datagrams(peers, peer)
    process, draw = psutil.Process(peer.pid), random.Random(0)
    before = process.memory_info().rss

    with ExitStack() as stack:
        attacker = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        for _ in range(20):
            for real in recorded * 3:
                forged = real[:8] + draw.randbytes(len(real))
                for data in (draw.randbytes(draw.randrange(1400)), forged, real[:-1], real):
                    attacker.sendto(data, split(peer.gossip))
            for number in range(20):
                half_open = stack.enter_context(socket.create_connection(split(peer.gossip)))
                head = b"POST /gossip HTTP/1.1\r\nHost: a\r\nContent-Length: 2000000\r\n\r\n"
                with suppress(ConnectionError):
                    half_open.sendall([b"", head[:20], head + bytes(500_000)][number % 3])
            assert peer.get("/readyz")

        newcomer = peers.start(join=[peer])
        wait_until(lambda: knows_both(newcomer))
        assert process.memory_info().rss - before < 25e6
        assert process.num_fds() < MAX_INBOUND + 50
        with pytest.raises(BlockingIOError):
            attacker.recv(2000, socket.MSG_DONTWAIT)
    assert all(peer.status()["rejected"][reason] > 100 for reason in ("malformed", "forged", "replay"))


async def test_an_embedded_peer_passes_all_gossip_through_the_wrapper_and_frees_its_ports(tmp_path):
    write_cluster(tmp_path, cluster(1000))
    seen = set()

    class Watch:
        def __init__(self, link):
            self._link = link

        def __getattr__(self, name):
            seen.add(name)
            return getattr(self._link, name)

    def peer(name, wrap=None, **options):
        return Peer(
            *load_cluster(tmp_path), Options(tmp_path / name, "127.0.0.1:0", "127.0.0.1:0", **options), wrap
        )

    async with peer("a") as seed, peer("b", Watch, join=(seed.gossip_address,)) as other:
        await seed.api.learn(rows("low"))
        async with asyncio.timeout(60):
            while other.node.model is None or len(seen) < 3:
                await asyncio.sleep(0.01)
    assert seen == {"send", "receive", "receive_reply"}
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(split(other.gossip_address))
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_upkeep_outlives_a_failure_and_logs_no_variable(tmp_path, monkeypatch):
    monkeypatch.setattr("peer.daemon.peer.UPKEEP_EVERY", 0.01)
    write_cluster(tmp_path, cluster())
    options = Options(tmp_path / "state", "127.0.0.1:0", "127.0.0.1:0", cluster_dir=tmp_path)
    async with Peer(*load_cluster(tmp_path), options) as peer, asyncio.timeout(60):
        with monkeypatch.context() as patch, capture_logs() as logged:
            patch.setattr(peer.node, "snapshot", lambda: float("a cell"))
            while not logged:
                await asyncio.sleep(0.01)
        assert logged[0]["error"] == "ValueError" and "exc_info" not in logged[0]
        replace_keys(tmp_path, [new_key(), new_key()])
        while len(peer.status()["keys"]) < 2:
            await asyncio.sleep(0.01)


async def test_rows_count_however_fast_they_come(tmp_path):
    write_cluster(tmp_path, cluster())
    options = Options(tmp_path / "state", "127.0.0.1:0", "127.0.0.1:0")
    async with Peer(*load_cluster(tmp_path), options) as peer, asyncio.timeout(60):
        await asyncio.gather(*(peer.api.learn(rows("low", 5000) + rows("high", 5000)) for _ in range(12)))
        while peer.status()["rows_waiting"]:
            await asyncio.sleep(0.01)
        assert peer.node.method.shared_model.age == 120_000
        assert (peer.status()["rows_skipped"], peer.status()["diagnosis"]) == (0, [])
