"""A joining peer's datagram may be waiting when the socket begins to be read."""

import asyncio

import numpy as np

from peer.daemon.transport import Transport, clock
from peer.protocol.cluster import Cluster
from peer.protocol.node import Node
from peer.schema.columns import Schema

CLUSTER = Cluster(Schema.of_numbers(["x"], ["no", "yes"]))


async def test_a_transport_can_send_as_soon_as_it_can_receive(monkeypatch):
    loop, node = asyncio.get_running_loop(), Node(CLUSTER, 1, np.random.default_rng(0))
    node.tick(clock())
    transport, create = Transport(node, [bytes(32)]), loop.create_datagram_endpoint

    async def create_and_send(*arguments, **options):
        endpoint = await create(*arguments, **options)
        transport.send(transport.address, node.hello())
        return endpoint

    monkeypatch.setattr(loop, "create_datagram_endpoint", create_and_send)
    await transport.start("127.0.0.1:0")
    await transport.close(0)
    assert transport.bytes_sent
