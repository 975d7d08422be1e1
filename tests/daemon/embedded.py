"""Whole peers in the test's own process, where they can be asked before they have fitted anything."""

import asyncio

from peer.daemon.config import Options, load_cluster
from peer.daemon.peer import Peer


def embedded(folder, **options):
    """Of the folders `cluster` and `state` in `folder`."""
    options = Options(folder / "state", "127.0.0.1:0", "127.0.0.1:0", **options)
    return Peer(*load_cluster(folder / "cluster"), options)


async def until(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


async def pass_cycles(peer, count):
    goal = peer.node.cycles + count
    await until(lambda: peer.node.cycles >= goal)
