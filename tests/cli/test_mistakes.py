"""Ordinary slips get a message that says how to mend them."""

import shlex
import socket

import numpy as np
import pytest
from click.testing import CliRunner

from peer.cli import connection, predict, run, status
from peer.cli.main import cli
from peer.client import Client
from peer.learning.model import Model
from peer.learning.modelfile import dump_model
from peer.protocol.cluster import Cluster
from peer.schema.columns import Schema
from tests.peers import Peers

CLUSTER = Cluster(Schema.of_numbers("x", "ab"), cycle=0.5)


def invoke(line, **env):
    return CliRunner().invoke(cli, shlex.split(line), env=env, catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (tmp_path / "rows.csv").write_text("x,class\n" + "-1.5,a\n1.5,b\n" * 20)
    (tmp_path / "model.json").write_bytes(dump_model(Model(np.ones((1, 2)), 1), CLUSTER.schema))
    (tmp_path / "other.token").write_text("other")
    (tmp_path / "no-x.csv").write_text("y,class\n1,a\n")
    (tmp_path / "no-class.csv").write_text("x,y\n1,2\n")


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with Peers(tmp_path_factory.mktemp("mistakes"), CLUSTER) as peers:
        yield peers.start()


@pytest.fixture
def nobody():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("stauts", "Did you mean 'status'?"),
        ("init rows.csv --label class --out c", "after --from"),
        ("init --from model.json --label other --out c", "this model predicts 'class'"),
        ("init --from gone.json --out c", "'gone.json' does not exist"),
        ("init --from rows.csv --label class --out ''", "the path is empty"),
        ("run --cluster c --state ''", "the path is empty"),
        ("run --cluster c --state s --http 8470", "--http needs a host before the port"),
        ("run --cluster c --state s --gossip here", "--gossip: 'here' is not HOST:PORT"),
        ("run --cluster c --state s --join http://one:8470", "not a URL"),
        ("status --url ''", "not a peer's URL"),
        ("feed gone.csv --url {nobody}", "'gone.csv' does not exist"),
        ("predict . --url {url}", "is a directory"),
        ("feed rows.csv --url {url}", "give --state DIR, or its api.token as --token-file"),
        ("feed rows.csv --url {url} --rate nan", "not a rate"),
        ("predict no-x.csv --url {url}", "add it as an empty column"),
        ("feed no-class.csv --url {url}", "rows without it are for `driftpeer predict`"),
        ("status --url {url}/v1/status", "without the path"),
    ],
)
def test_bad_usage(line, words, peer, nobody):
    result = invoke(line.format(url=peer.url, nobody=nobody))
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_an_empty_answer_says_why(peer):
    assert "No rows are scored yet" in invoke(f"quality --state {peer.state}").stderr
    assert "Only the site that was fed a row" in invoke(f"forget a,b --state {peer.state}").stderr


def test_a_wrong_token_is_named(peer):
    result = invoke(f"feed rows.csv --url {peer.url} --token-file other.token")
    assert result.exit_code == 1
    assert "the token from other.token is not that of the peer" in result.stderr


def test_with_no_peer_and_no_flag_it_names_the_flags(nobody, monkeypatch):
    monkeypatch.setattr("peer.client.DEFAULT_URL", nobody)
    result = invoke("status")
    assert result.exit_code == 1
    assert "--url or --state" in result.stderr


def test_flags_overrule_variables(peer, nobody):
    others = {"DRIFTPEER_URL": nobody, "DRIFTPEER_TOKEN_FILE": "other.token"}
    assert "accepted 40 rows" in invoke(f"feed rows.csv --state {peer.state}", **others).stdout
    assert invoke(f"status --url {peer.url}", DRIFTPEER_STATE="gone").exit_code == 0


def test_feed_and_predict_can_follow_run_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "START_UP", 60)
    monkeypatch.setattr(predict, "FIRST_MODEL", 60)
    with Peers(tmp_path, CLUSTER) as peers:
        peers.start(state=tmp_path / "state", wait=False)
        assert "accepted 40 rows" in invoke("feed rows.csv --state state").stdout
        assert len(invoke("predict rows.csv --state state").stdout.splitlines()) == 41


def test_the_wait_for_a_peer_ends(monkeypatch):
    monkeypatch.setattr(connection, "START_UP", 0.2)
    result = invoke("feed rows.csv --state gone")
    assert result.exit_code == 2
    assert "the state folder gone does not exist" in result.stderr


def test_a_killed_peer_is_waited_for_too(tmp_path, nobody, monkeypatch):
    monkeypatch.setattr(connection, "START_UP", 0.2)
    (tmp_path / "addresses.json").write_text(f'{{"url": "{nobody}"}}')
    (tmp_path / "api.token").write_text("token")
    result = invoke("feed rows.csv --state .")
    assert result.exit_code == 1
    assert "Waiting for a peer" in result.stderr


def test_a_seed_needs_no_port():
    assert list(map(run._seed, ["one", "[::1]", "one:1"])) == ["one:7470", "[::1]:7470", "one:1"]


def test_status_says_that_the_first_rows_are_being_learned(peer):
    facts = peer.status() | {"model": None, "rows_accepted": 5}
    assert "learning from the first rows" in status._facts(facts)["model"]


def test_rows_that_wait_or_are_held_are_told_of(peer, monkeypatch, capsys):
    facts = peer.status() | {"model": {"age": 70}, "diagnosis": ["12 rows conflict"]}
    facts["report"] |= {"waiting": 2900, "held": 12}
    monkeypatch.setattr(Client, "status", lambda _: facts)
    shown = invoke(f"status --url {peer.url}").stdout
    assert "2,900 waiting to be shared, 12 held" in shown and "! 12 rows conflict" in shown
    predict._allow_for_learning(Client(peer.url))
    assert "2,900 rows still to learn" in capsys.readouterr().err


def test_help_is_a_command_and_cuts_no_sentence():
    assert "..." not in invoke("help").stdout.partition("Commands:")[2]
    for verb in ("add", "list", "use", "remove"):
        assert f"driftpeer key {verb}" in invoke(f"help key {verb}").stdout.partition("Example")[2]


def test_each_step_of_a_rotation_prints_the_next_as_it_can_be_run():
    invoke("init --features x --classes a,b --out 'my cluster'")
    result = invoke("key add --cluster 'my cluster'")
    new = result.stdout.strip()
    for _ in range(2):
        result = invoke(result.stderr.partition("run: driftpeer ")[2])
    assert invoke("key list --cluster 'my cluster'").stdout == f"{new}  in use\n"
