"""A peer's start-up time and memory, against a process that only imports the libraries it needs.

python scripts/bench_start.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

import psutil

from tests.daemon.gossiping import cluster, learn_together
from tests.peers import Peers

FLOOR = "import numpy.random, aiohttp.web, msgpack, uvloop, structlog, sqlite3; print(flush=True); input()"
ROUNDS = 5


def cost(pid, started):
    return time.perf_counter() - started, sum(psutil.Process(pid).cpu_times()[:2])


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


def floor():
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", FLOOR], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as bare:
        bare.stdout.readline()
        figures = *cost(bare.pid, started), megabytes(bare.pid)
        bare.communicate(b"\n")
    return figures


def ours():
    with tempfile.TemporaryDirectory() as folder, Peers(folder, cluster(10)) as peers:
        started = time.perf_counter()
        peer = peers.start()
        peer.get("/healthz")
        seconds = cost(peer.pid, started)
        learn_together(peer, peers.start(join=[peer]))
        return *seconds, megabytes(peer.pid)


if __name__ == "__main__":
    print("| | Peer | Imports alone | Ratio |\n|---|--:|--:|--:|")
    rounds = [(*ours(), *floor()) for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    names = ("Seconds to first answer", "CPU seconds to first answer", "RSS while learning, MB")
    for name, peer, bare in zip(names, medians[:3], medians[3:], strict=True):
        print(f"| {name} | {peer:.2f} | {bare:.2f} | {peer / bare:.2f} |")
