"""Columns whose names differ only by a full stop, which a schema may list both of."""

import pytest
from click.testing import CliRunner

from peer.cli.main import cli
from peer.client import Client
from peer.learning.encode import Encoder
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.peers import Peers

SCHEMA = Schema("class", ("a", "b"), (Column("No", "category"), Column("x", "number")), id="No.")


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with Peers(tmp_path_factory.mktemp("twins"), Cluster(SCHEMA, cycle=0.5)) as peers:
        yield peers.start()


def test_each_is_found_in_any_letter_case():
    encoder = Encoder(SCHEMA)
    expected = encoder.rows([{"No": "kept"}]).tolist()
    assert str(encoder.rows([{"NO": "kept", "no.": "secret"}]).tolist()) == str(expected)
    assert str(encoder.columns({"NO": ["kept"], "no.": ["secret"], "x": [None]}).tolist()) == str(expected)


def test_the_ignored_one_never_reaches_the_disk(peer):
    with Client(peer.url, peer.token) as client:
        client.learn({"No": "kept", "No.": "secret", "x": 1}, ["a"], ids=["own"])
        client.learn({"No.": ["secret"], "x": [1]}, ["a"], ids=["lacking"])
    disk = b"".join(file.read_bytes() for file in peer.state.iterdir())
    assert b"kept" in disk and b"secret" not in disk


def test_a_feature_is_not_taken_for_the_id(peer, tmp_path):
    (file := tmp_path / "rows.csv").write_text("no.,no,x,class\nfed,kept,1,a\n")
    CliRunner().invoke(
        cli, ["feed", str(file), "--state", str(peer.state)], env={"XDG_STATE_HOME": str(tmp_path)}
    )
    with Client(peer.url, peer.token) as client:
        client.learn({"No": "kept", "x": 1}, ["a"])
        client.learn({"No": ["kept"], "x": [1]}, ["a"])
        assert client.forget(["fed", "kept"]).unknown == ["kept"]
