"""Rows with a known rule, for real peers."""

import numpy as np
import psutil

from peer.client import Client
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.peers import wait_until

SCHEMA = Schema(
    "returned",
    ("no", "yes"),
    (
        Column("price", "number", 50.0, 20.0),
        Column("weight", "number"),
        Column("country", "category", values=("DE", "FR", "São Tomé")),
        Column("member", "boolean"),
    ),
    id="order",
    time="placed",
)
CLUSTER = Cluster(SCHEMA, cycle=0.03)


def orders(count, seed, price_effect=2.0, inverted=False):
    """Their ids are "SEED-0", "SEED-1" and so on."""
    rng = np.random.default_rng(seed)
    price, weight = rng.normal(size=(2, count))
    country, member = rng.choice(SCHEMA.columns[2].values, count), rng.random(count) < 0.5
    scores = price_effect * price - 1.2 * weight + 0.8 * (country == "FR") - 0.4 * member
    labels = np.where((scores + rng.logistic(size=count) > 0) != inverted, "yes", "no")
    columns = [f"{seed}-{at}" for at in range(count)], 50 + 20 * price, weight, country, member, labels
    names = ("order", *SCHEMA.names, "returned")
    return [
        dict(zip(names, row, strict=True))
        for row in zip(*(np.array(c).tolist() for c in columns), strict=True)
    ]


PROBES = orders(300, 999)


def start(peers, name=None, args=(), **settings):
    peer = peers.start(args=["--name", name, *args] if name else args, **settings)
    peer.client = Client(peer.url, peer.token)
    return peer


def chances(peer, **which):
    return peer.client.predict(PROBES, **which).probabilities[:, 1]


def gap(one, other):
    return np.abs(one - other).mean()


def background_work(site):
    """CPU seconds outside the main thread. They rise during a long fit, while the model stands still."""
    return sum(thread.user_time for thread in psutil.Process(site.pid).threads() if thread.id != site.pid)


def settle(sites, rows):
    """Wait until all have one shared model of this many rows, and it has stopped changing."""
    seen = []

    def at_rest():
        if not all(site.client.ready() and sum(s["rows"] for s in site.client.sites()) for site in sites):
            return False
        answers = [site.client.predict(PROBES[:1], shared=True) for site in sites]
        seen.append(
            [(answer.version, answer.age) for answer in answers]
            + [(site.status()["model"], background_work(site)) for site in sites]
        )
        return seen[-4:] == seen[-1:] * 4 and set(seen[-1][: len(sites)]) == {(answers[0].version, rows)}

    try:
        wait_until(at_rest, 30, every=0.1)
    except AssertionError:
        raise AssertionError(f"not at rest with {rows} rows: {seen[-1:]}") from None
