"""A model with a feature map, at a real peer."""

import msgspec
import numpy as np
import pytest

from peer.daemon.alone import Alone
from peer.daemon.config import write_cluster
from peer.learning.encode import Encoder
from peer.learning.modelfile import dump_model, load_model
from peer.learning.outputs import outputs
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.daemon.api.live import call
from tests.learning.rich import SCHEMAS, random_model, random_rows, run_onnx
from tests.operating.shop import start
from tests.peers import Peers

ROWS = random_rows(400)


def said(answer):
    return answer.probabilities if answer.values is None else answer.values


@pytest.fixture(scope="module", params=["two classes", "target"])
def served(request, tmp_path_factory):
    schema, folder = SCHEMAS[request.param], tmp_path_factory.mktemp("rich")
    (folder / "model.json").write_bytes(dump_model(model := random_model(schema), schema))
    with Peers(folder, Cluster(schema, cycle=0.05)) as peers:
        peer = start(peers, args=["--model", folder / "model.json"])
        yield peers, peer, schema, model
        assert not [one.log() for one in peers.started if " failed" in one.log()]


def test_answers_explanations_and_exports_agree(served):
    _, peer, schema, model = served
    found, expected = said(peer.client.predict(ROWS)), outputs(model, schema, Encoder(schema).rows(ROWS))
    np.testing.assert_allclose(found, expected[:, 0] if schema.target else expected, 1e-6, 1e-6)
    np.testing.assert_allclose(
        [said(peer.client.predict([row]))[0] for row in ROWS[:20]], found[:20], 1e-6, 1e-6
    )
    np.testing.assert_allclose(
        run_onnx(peer.client.model(format="onnx"), schema, ROWS)[-1], found, 1e-6, 1e-6
    )
    why = peer.post("/v1/explain", {"rows": ROWS})
    totals = [why["base"] + sum(row.values()) for row in why["contributions"]]
    np.testing.assert_allclose(
        totals, found if schema.target else np.log(found[:, 1] / found[:, 0]), 1e-6, 1e-6
    )
    assert {column["name"] for column in peer.client.columns()} == set(schema.names)
    assert load_model(peer.client.model())[0].version == model.version


def test_the_peer_says_how_many_functions_it_serves(served, cli):
    _, peer, _, _ = served
    assert "120 non-linear functions" in cli(peer, "status")
    assert b"120 non-linear functions" in call(peer, "/").body
    assert b"driftpeer_model_functions 120.0" in call(peer, "/metrics").body


@pytest.mark.parametrize("linear", [False, True])
async def test_alone_is_of_the_clusters_kind(linear):
    cluster = Cluster(Schema.of_numbers("xy", "ab"), linear=linear)
    alone, features = Alone(cluster, None), np.random.default_rng(0).normal(size=(2000, 2))
    labels = (np.square(features).sum(axis=1) > 1.4).astype(int)
    alone.add(features[:1500], labels[:1500], np.arange(1500), None)
    error = ((await alone.model()).predict(features[1500:]) != labels[1500:]).mean()
    assert error > 0.3 if linear else error < 0.1
    assert cluster.method_variant == ("challenger linear" if linear else "challenger")


def test_a_pin_outlives_a_restart_and_a_change_of_schema(served):
    peers, peer, schema, model = served
    before = said(peer.client.predict(ROWS))
    peer.client.pin(model.version)
    peer.kill()
    peer = start(peers, state=peer.state)
    assert peer.status()["pinned"] == model.version
    np.testing.assert_array_equal(said(peer.client.predict(ROWS)), before)

    peer.stop()
    x, *rest = schema.columns
    columns = Column("new", "number"), *rest[::-1], msgspec.structs.replace(x, center=-3.0, scale=7.0)
    changed = peers.folder / "changed"
    write_cluster(changed, Cluster(msgspec.structs.replace(schema, columns=columns), cycle=0.05))
    peer = start(peers, state=peer.state, cluster_dir=changed)
    assert peer.status()["pinned"]
    np.testing.assert_allclose(said(peer.client.predict(ROWS)), before, 1e-6, 1e-6)
