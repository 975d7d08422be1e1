"""`run`, `status`, `members` and `key`, as an operator uses them."""

import json
import os
import shutil
import signal
import socket

import pytest
from click.testing import CliRunner

from peer.cli.main import cli
from peer.daemon.config import write_cluster
from tests.daemon.gossiping import addresses, cluster, diagnosed, learn_together, rows, run_cycles
from tests.peers import DRIFTPEER, Peers, RunningPeer, driftpeer, wait_until


@pytest.fixture
def peers(tmp_path):
    with Peers(tmp_path, cluster()) as peers:
        yield peers


def output(*args, code=0):
    result = CliRunner().invoke(cli, list(map(str, args)))
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


def test_status_and_members_need_only_the_url_and_run_only_variables(peers):
    seed = peers.start()
    assert "This peer is alone" in output("status", "--url", seed.url)
    settings = {
        "CLUSTER": peers.cluster_dir,
        "STATE": peers.folder / "b",
        "JOIN": f"{seed.gossip},{seed.gossip}",
    }
    settings |= {"GOSSIP": "127.0.0.1:0", "HTTP": "127.0.0.1:0"}
    env = {f"DRIFTPEER_{name}": str(value) for name, value in settings.items()}
    peers.started.append(
        other := RunningPeer([*DRIFTPEER, "run"], settings["STATE"], peers.folder / "log", env)
    )
    learn_together(seed, other.wait())

    wait_until(lambda: "No problems found" in output("status", "--url", seed.url))
    assert json.loads(output("status", "--url", seed.url, "--json"))["rows_accepted"] == 100
    wait_until(lambda: f"{other.status()['id']}  {other.gossip}" in output("members", "--url", seed.url))
    [member] = wait_until(lambda: json.loads(output("members", "--url", seed.url, "--json"))["members"])
    assert member.keys() == {"id", "address", "age"}


def test_a_second_clusters_peer_exchanges_nothing_and_status_says_why(peers):
    home = peers.start()
    home.post("/v1/learn", {"rows": rows("low")})
    others = {
        "key": (cluster(), "Wrong key"),
        "schema": (cluster(features=3), "Different schema"),
        "method": (cluster(method="golf"), "Different method"),
    }
    for code, (other, words) in others.items():
        write_cluster(folder := peers.folder / code, other)
        if code != "key":
            shutil.copy(peers.cluster_dir / "cluster.key", folder)
        stranger = peers.start(join=[home], cluster_dir=folder)
        diagnosed(stranger, code)
        assert f"! {words}: the peer at {home.gossip}" in output("status", "--url", stranger.url)
        assert f"! {words}" in output("status", "--url", home.url)
        status = stranger.status()
        assert (status["messages_received"], status["model"], status["diagnosis_codes"]) == (0, None, [code])
        stranger.kill()
    assert (home.status()["messages_received"], home.status()["messages_sent"]) == (0, 0)


def test_status_names_another_protocol_version_at_both_ends(peers):
    home = peers.start()
    newer = "import peer.protocol.envelope as e; e.VERSION += 1; from peer.cli.main import main; main()"
    command = [
        DRIFTPEER[0],
        "-c",
        newer,
        "run",
        "--cluster",
        peers.cluster_dir,
        "--state",
        peers.folder / "b",
    ]
    command += ["--gossip", "127.0.0.1:0", "--http", "127.0.0.1:0", "--join", home.gossip]
    peers.started.append(other := RunningPeer(command, peers.folder / "b", peers.folder / "log", {}))
    for peer in (other.wait(), home):
        assert "Different protocol version" in diagnosed(peer, "version")


def test_status_says_when_no_seed_is_reachable(peers):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        seed = f"127.0.0.1:{mute.getsockname()[1]}"
        peer = peers.start(join=[seed])
        diagnosed(peer, "no_seed")
        assert f"No seed is reachable: nothing answers at {seed}" in output("status", "--url", peer.url)


def test_a_key_is_rotated_one_peer_at_a_time_and_no_message_is_rejected(peers):
    folders = [shutil.copytree(peers.cluster_dir, peers.folder / name) for name in ("a", "b", "left out")]
    seed = peers.start(cluster_dir=folders[0])
    running = [seed, peers.start(cluster_dir=folders[1], join=[seed])]
    wait_until(lambda: addresses(seed))

    def step(*args):
        printed = output("key", *args, "--cluster", peers.cluster_dir).strip()
        keys = [
            line.split()[0] for line in output("key", "list", "--cluster", peers.cluster_dir).splitlines()
        ]
        for peer, folder in zip(running, folders, strict=False):
            shutil.copy(peers.cluster_dir / "cluster.key", folder)
            if (args[0], peer) != ("add", seed):  # once, wait for the peer to notice by itself
                os.kill(peer.pid, signal.SIGHUP)
            wait_until(lambda peer=peer: peer.status()["keys"] == keys)
            run_cycles(peer, 5)
        return printed

    [old] = seed.status()["keys"]
    new = step("add")
    assert "is in use" in output("key", "remove", old, "--cluster", peers.cluster_dir, code=2)
    assert "no key with that id" in output("key", "use", "nope", "--cluster", peers.cluster_dir, code=2)
    step("use", new)
    step("remove", old)
    assert (peers.cluster_dir / "cluster.key").stat().st_mode & 0o777 == 0o600
    learn_together(*running)
    assert [(peer.status()["keys"], peer.status()["rejected"]) for peer in running] == [([new], {})] * 2
    assert "Wrong key" in diagnosed(peers.start(cluster_dir=folders[2], join=[seed]), "key")


def test_run_names_a_taken_port_a_missing_cluster_and_a_bad_model(peers):
    def failure(*args):
        done = driftpeer("run", "--state", peers.folder / "s", "--http", "127.0.0.1:0", *args, timeout=60)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stderr

    code, message = failure("--cluster", peers.folder / "nowhere")
    assert code == 2 and "driftpeer init" in message
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, message = failure(
            "--cluster", peers.cluster_dir, "--gossip", f"127.0.0.1:{taken.getsockname()[1]}"
        )
    assert code == 1 and "already in use; choose another with --gossip" in message
    code, message = failure("--cluster", peers.cluster_dir, "--model", peers.cluster_dir / "cluster.toml")
    assert code == 2 and "cluster.toml: " in message
