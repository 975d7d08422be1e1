"""A small task for a real peer, and a client that sends exactly what it is given."""

import http.client
import json
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np

from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.peers import wait_until

SCHEMA = Schema(
    "class",
    ("no", "yes"),
    (
        Column("x", "number"),
        Column("y", "number"),
        Column("colour", "category", values=("red", "grün")),
        Column("flag", "boolean"),
    ),
    ignore=("note",),
)
CLUSTER = Cluster(SCHEMA, cycle=0.02)
PROBES = [{"x": -2, "y": 0, "colour": "red", "flag": True}, {"x": 2, "y": 0, "colour": "grün", "flag": False}]


def labelled(count, seed=0):
    """The class is the sign of x."""
    values = np.random.default_rng(seed).normal(size=(count, 2)).tolist()
    return [{"x": x, "y": y, "class": "yes" if x > 0 else "no"} for x, y in values]


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def address(peer):
    return "127.0.0.1", urlsplit(peer.url).port


def call(peer, path, body=None, headers=(), token=True, method=None, tls=None):
    if tls:
        connection = http.client.HTTPSConnection(*address(peer), timeout=60, context=tls)
    else:
        connection = http.client.HTTPConnection(*address(peer), timeout=60)
    headers = ({"Authorization": f"Bearer {peer.token}"} if token else {}) | dict(headers)
    data = json.dumps(body) if isinstance(body, dict) else body
    try:
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
    finally:
        connection.close()


def knows_the_task(peer):
    return call(peer, "/v1/predict", {"rows": PROBES}).json.get("labels") == ["no", "yes"]


def train(peer):
    assert call(peer, "/v1/learn", {"rows": labelled(300)}).json == {"accepted": 300}
    wait_until(lambda: knows_the_task(peer) and peer.status()["model"]["age"] >= 20)
    return peer
