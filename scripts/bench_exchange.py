"""CPU for one model exchange, both ends counted, against one transfer in Flower's legacy API.

    python scripts/bench_exchange.py [--rivals ENVIRONMENT]

Ours is all the CPU of two real peers, each learning a new row every cycle, per message received.
Flower's is a server and a client that pass a model back and forth, with no training and no encryption.
The rival is installed into its own environment on the first run.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import rivals
import uvloop

from peer.daemon import logs
from peer.daemon.announce import ADDRESS_FILE
from peer.daemon.config import Options
from peer.daemon.peer import Peer
from peer.protocol.cluster import Cluster
from peer.schema.columns import Schema

WARM_CYCLES = 100


async def gossip(cluster, key, state, seeds, cycles):
    """This peer's CPU seconds and messages received, over `cycles` cycles."""
    features = np.random.default_rng().normal(size=(cycles, 1, cluster.schema.width))
    labels = (features[..., :3].sum(axis=2) > 0).astype(np.intp)
    async with Peer(cluster, [key], Options(state, "127.0.0.1:0", "127.0.0.1:0", join=seeds)) as peer:
        node, tick = peer.node, peer.node.tick

        def tick_with_a_row(now):
            node.observe(features[node.cycles % cycles], labels[node.cycles % cycles])
            return tick(now)

        node.tick = tick_with_a_row
        while node.messages_received < WARM_CYCLES:
            await asyncio.sleep(0.05)
        cpu, received = time.process_time(), node.messages_received
        await asyncio.sleep(cycles * cluster.cycle)
        result = time.process_time() - cpu, node.messages_received - received
        assert node.model is not None and not node.rejected, node.rejected
        await asyncio.sleep(0.2)  # for the other peer to finish
        return result


def run_peer(*arguments):
    logs.configure("error")
    return uvloop.run(gossip(*arguments))


def ours(method, width, options):
    cluster = Cluster(Schema.of_numbers([f"f{n}" for n in range(width)], "01"), method, options.cycle)
    key, fork = os.urandom(32), multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2, fork) as pool:
        first = pool.submit(run_peer, cluster, key, Path(folder, "first"), (), options.count)
        addresses = Path(folder, "first", ADDRESS_FILE)
        while not (addresses.exists() or first.done()):
            time.sleep(0.01)
        seed = json.loads(addresses.read_text())["gossip"]
        second = pool.submit(run_peer, cluster, key, Path(folder, "second"), (seed,), options.count)
        cpu, messages = np.add(first.result(), second.result())
    return cpu / messages


def flower(width, options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())
    ends = [
        rivals.start(options.rivals, side, address, width, options.count, stdout=subprocess.PIPE)
        for side in ("flower-server", "flower-client")
    ]
    try:
        return sum(json.loads(end.communicate(timeout=300)[0]) for end in ends) / 2  # two transfers a round
    finally:
        for end in ends:
            end.kill()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rivals", type=Path, default=rivals.DEFAULT_ENVIRONMENT)
    parser.add_argument("--methods", nargs="+", default=["challenger", "adagolf"])
    parser.add_argument("--features", nargs="+", type=int, default=[10, 57])
    parser.add_argument("--cycle", type=float, default=0.003, help="seconds; about one of Flower's rounds")
    parser.add_argument("--count", type=int, default=1000, help="cycles, and Flower's rounds")
    parser.add_argument("--rounds", type=int, default=7, help="measurements to take the median of")
    options = parser.parse_args()
    rivals.install(options.rivals)
    print("| Features | Method | Exchange, µs | Flower's transfer, µs | Share |\n|--:|---|--:|--:|--:|")
    for width in options.features:
        rounds = [
            [flower(width, options), *(ours(method, width, options) for method in options.methods)]
            for _ in range(options.rounds)
        ]
        rival, *costs = (statistics.median(column) * 1e6 for column in zip(*rounds, strict=True))
        for method, cost in zip(options.methods, costs, strict=True):
            print(f"| {width} | {method} | {cost:,.0f} | {rival:,.0f} | {cost / rival:.2f} |", flush=True)


if __name__ == "__main__":
    main()
