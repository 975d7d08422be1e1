"""Send a real peer a million messages, and check that its memory, descriptors and state stay flat.

    python scripts/soak.py [--messages N] [--method M]

Each message has a new sender's identity and a model, or a new version of one of 50 sites' summaries.
One in 25 goes over HTTP, on ever new connections.
"""

import argparse
import asyncio
import os
import random
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import psutil
import uvloop

from peer.daemon.config import load_cluster
from peer.daemon.transport import Transport, clock
from peer.protocol import wire
from peer.protocol.address import split
from peer.protocol.challenger.records import Record, Topic, pack_record
from peer.protocol.node import Node
from tests.daemon.gossiping import cluster, rows
from tests.peers import Peers

BURST = 100  # messages between answers; the peer's receive buffer holds them all
SITES = 50


class Sender(Transport):
    """Keeps the peer's latest reply, for its ticket and its model, and ignores all else."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.replies = asyncio.Queue()

    def receive(self, packet, source):
        return None

    def receive_reply(self, packet, source):
        self.replies.put_nowait(packet)

    async def ask(self, address, packet):
        while True:
            self.udp_misses = 0
            self.send(address, packet)
            with suppress(TimeoutError):
                return await asyncio.wait_for(self.replies.get(), 5)


def news(offer):
    """For the default method: the summary in the peer's offer, as the latest of some other site.

    With no checksum it calls for no reply, which `Sender.ask` would take for its answer.
    """
    now, records = clock(), offer[2] if len(offer) > 2 else []
    bodies = [record.body for record in map(Record.parse, records) if record.topic == Topic.SUMMARY]
    site = random.randint(1, SITES)
    return [now, None, [pack_record(site, Topic.SUMMARY, 0, now, body) for body in bodies[:1]]]


def measure(peer):
    process = psutil.Process(peer.pid)
    state = [(peer.state / name).stat().st_size for name in ("state.db", "state.db-wal")]
    return peer.status()["messages_received"], process.memory_info().rss, process.num_fds(), *state


async def soak(peer, cluster_dir, messages):
    settings, keys = load_cluster(cluster_dir)
    node = Node(settings, 1, np.random.default_rng())
    node.tick(clock())
    sender = Sender(node, keys)
    await sender.start("127.0.0.1:0")
    port, hello = split(sender.address)[1], node.hello()
    reply, samples = await sender.ask(peer.gossip, hello), []
    print("| Messages | RSS, MB | Descriptors | state.db, KB | Its log, KB |\n|--:|--:|--:|--:|--:|")
    for _ in range(10):
        for _ in range(messages // 10 // BURST):
            reply = await sender.ask(peer.gossip, replace(hello, echo=reply.ticket, asks=True))
            packet = replace(hello, echo=reply.ticket, asks=False, payload=reply.payload)
            await sender.client.close(5)
            for number in range(1, BURST):
                packet.sender = random.getrandbits(64)
                if settings.method == "challenger":
                    packet.payload = news(reply.payload)
                if number % 25:
                    sender.send(peer.gossip, packet)
                else:
                    sender.client.post(peer.gossip, sender.envelope.seal(wire.encode(packet, port)))
        reply = await sender.ask(peer.gossip, replace(hello, echo=reply.ticket, asks=True))
        samples.append(measure(peer))
        received, rss, descriptors, state, log = samples[-1]
        sizes = f"{state / 1e3:,.0f} | {log / 1e3:,.0f}"
        print(f"| {received:,} | {rss / 1e6:.1f} | {descriptors} | {sizes} |", flush=True)
    await sender.close(0)
    return samples


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--messages", type=int, default=1_000_000, help="at least 1,000")
    parser.add_argument("--method", default="challenger")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Peers(folder, cluster(10, options.method, 0.1)) as peers:
        peer = peers.start()
        peer.post("/v1/learn", {"rows": rows("low") + rows("high")})
        samples = uvloop.run(soak(peer, peers.cluster_dir, max(options.messages, 1000)))
        print("rejected:", peer.status()["rejected"])
    _, rss, descriptors, state, _ = np.subtract(samples[-1], samples[len(samples) // 5])
    # SQLite's log grows with each snapshot until its checkpoint at 1 MB, and is then reused.
    if rss > 1e6 or descriptors > 4 or state > 1e5 or samples[-1][-1] > 2e6:
        sys.exit("not flat")


if __name__ == "__main__":
    main()
