"""The client behind a reverse proxy that limits bodies, and that answers for a peer that is away."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from numpy.testing import assert_allclose

from peer.client import AsyncClient, BadRows, Client, Unreachable, retries
from peer.learning.model import Model
from peer.learning.modelfile import dump_model
from peer.protocol.cluster import Cluster
from peer.schema.columns import Schema
from tests.peers import Peers

SCHEMA = Schema.of_numbers("ab", ["no", "yes"])
MODEL = Model(np.array([[1.0, -2.0, 0.5]]), 10**6)
ROWS = np.random.default_rng(0).normal(size=(1001, 2))
LABELS = ["no"] * len(ROWS)


class Forward(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if len(body) > proxy.limit:
            return self.send_error(413)
        upstream = http.client.HTTPConnection(proxy.upstream)
        upstream.request(self.command, self.path, body or None, dict(self.headers))
        answer = upstream.getresponse()
        content = answer.read()
        upstream.close()
        if body and proxy.faults:  # after the peer has acted, which is the harder case
            return self.send_error(proxy.faults.pop())
        self.send_response_only(answer.status)
        for header in answer.getheaders():
            self.send_header(*header)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    (folder / "model.json").write_bytes(dump_model(MODEL, SCHEMA))
    with Peers(folder, Cluster(SCHEMA, "adagolf", cycle=3600)) as peers:
        yield peers.start(args=["--model", folder / "model.json"])


@pytest.fixture
def proxy(peer):
    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        server.upstream, server.limit, server.faults = peer.http, 4000, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_every_call_shrinks_to_what_the_proxy_takes(proxy, peer):
    ids = list(range(len(ROWS)))
    with Client(proxy.url, peer.token) as client:
        assert_allclose(client.predict(ROWS).probabilities, MODEL.probabilities(ROWS))
        assert_allclose(client.predict(ROWS, ids).probabilities, MODEL.probabilities(ROWS))
        assert client.label(ids, LABELS).accepted == len(ROWS)


def test_a_shrunk_call_that_is_repeated_counts_once(proxy, peer):
    before = peer.status()["rows_accepted"]
    with Client(proxy.url, peer.token) as first, Client(proxy.url, peer.token) as fresh:
        assert [client.learn(ROWS, LABELS, key="k") for client in (first, first, fresh)] == [len(ROWS)] * 3
    assert peer.status()["rows_accepted"] == before + len(ROWS)


def test_a_row_that_is_too_large_alone_is_named(proxy, peer):
    with Client(proxy.url, peer.token) as client, pytest.raises(BadRows, match=r"^row 1: .* proxy"):
        client.predict([{"a": 1}, {"a": "x" * 5000}])


async def test_gateway_errors_are_retried_and_store_nothing_twice(proxy, peer):
    before = peer.status()["rows_accepted"]
    proxy.faults = [502, 503, 504]
    with Client(proxy.url, peer.token) as client:
        assert client.learn(ROWS[:3], LABELS[:3]) == 3
    proxy.faults = [502, 503, 504]
    async with AsyncClient(proxy.url, peer.token) as client:
        assert await client.learn(ROWS, LABELS) == len(ROWS)
    assert peer.status()["rows_accepted"] == before + 3 + len(ROWS)


def test_a_gateway_error_that_lasts_is_unreachable(proxy, peer, monkeypatch):
    monkeypatch.setattr(retries, "GATEWAY_PATIENCE", 0)
    proxy.faults = [502] * 2
    with Client(proxy.url, peer.token) as client, pytest.raises(Unreachable, match="status 502") as caught:
        client.predict({"a": 1})
    assert caught.value.status == 502
