"""A task that two peers can only learn together, for tests of gossip between real peers."""

import numpy as np

from peer.protocol.cluster import Cluster
from peer.schema.columns import Schema
from tests.peers import wait_until

PROBES = [{"x0": 1.5, "x1": 0.0}, {"x0": 0.0, "x1": 1.5}]


def cluster(features=2, method="challenger", cycle=0.02):
    return Cluster(Schema.of_numbers([f"x{i}" for i in range(features)], ("low", "high")), method, cycle)


def rows(label, count=100):
    """Not opposite each other, so a peer with one class calls both probes by that class."""
    sizes = np.random.default_rng(0).uniform(1, 2, count).tolist()
    along, across = ("x0", "x1") if label == "low" else ("x1", "x0")
    return [{along: size, across: size - 1.5, "class": label} for size in sizes]


def knows_both(peer):
    status = peer.status()
    return status["model"] and peer.post("/v1/predict", {"rows": PROBES})["labels"] == ["low", "high"]


def learn_together(one, other, *onlookers):
    """Each of the two gets one class. All must then know both."""
    one.post("/v1/learn", {"rows": rows("low")})
    other.post("/v1/learn", {"rows": rows("high")})
    for peer in (one, other, *onlookers):
        wait_until(lambda peer=peer: peer.status()["messages_received"] > 20 and knows_both(peer))


def addresses(peer):
    return {member["address"] for member in peer.get("/v1/members")["members"]}


def diagnosed(peer, code):
    """Wait for a diagnosis, and return its words."""
    status = wait_until(lambda: code in (status := peer.status())["diagnosis_codes"] and status)
    return status["diagnosis"][status["diagnosis_codes"].index(code)]


def run_cycles(peer, count):
    goal = peer.status()["cycles"] + count
    wait_until(lambda: peer.status()["cycles"] >= goal)
