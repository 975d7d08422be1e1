"""What a real peer costs once its cluster has learned all its rows, under the default method and `adagolf`.

    python scripts/bench_rest.py

The two clusters run side by side, so that they meet the same host.
"""

import sys
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
import psutil
from real_peers import Rest, cpu_seconds, running
from tables import Lines, generate, print_table

from peer.client import Client
from tests.peers import RunningPeer, wait_until

METHODS = "challenger", "adagolf"
PEERS, ROWS, CYCLE = 5, 1000, 0.1  # rows for each peer
ROUNDS, SECONDS = 3, 15


def totals(peers: list[RunningPeer]) -> np.ndarray:
    """Cycles, CPU microseconds and bytes sent."""
    statuses = [peer.status() for peer in peers]
    cpu = sum(cpu_seconds(psutil.Process(peer.pid)) for peer in peers)
    return np.array([sum(s["cycles"] for s in statuses), 1e6 * cpu, sum(s["bytes_sent"] for s in statuses)])


def measure() -> Lines:
    table, clusters = generate("linear", PEERS * ROWS, 101), []
    with ExitStack() as stack:
        for method in METHODS:
            _, peers = stack.enter_context(running(table, PEERS, "--method", method, cycle=CYCLE))
            for at, peer in enumerate(peers):
                with Client(peer.url, peer.token) as client:
                    client.learn(table[at::PEERS])
            clusters.append(peers)
        wait_until(Rest(clusters[0]), timeout=120, every=0.5)
        readings = []
        for at in range(ROUNDS + 1):
            time.sleep(SECONDS * (at > 0))
            readings.append(list(map(totals, clusters)))
    used = np.diff(readings, axis=0)
    yield "For each peer and cycle", *METHODS, "Ratio"
    for at, name in enumerate(("CPU, in µs", "Bytes sent"), 1):
        ours, theirs = np.median(used[..., at] / used[..., 0], axis=0)
        yield name, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"


if __name__ == "__main__":
    print_table(measure())
