"""The HTTP path's two ends, on a loopback socket."""

import asyncio
import socket

import pytest

from peer.daemon.gossip_http import MAX_PIPELINED, Client, Server
from peer.protocol.method import Rejected


class Ends:
    def __init__(self):
        self.taken, self.replies, self.refusals = [], [], []
        self.server = Server(self.handle, lambda reason, host: None, 1000)
        self.client = Client(
            lambda body, _: self.replies.append(body), lambda why, _: self.refusals.append(why), 1000, None
        )

    def handle(self, body, host):
        if body == b"foreign":
            raise Rejected("key")
        self.taken.append(body)
        return b"reply" if body == b"ask" else None

    async def post(self, *bodies):
        for body in bodies:
            expected = len(self.taken) + 1
            assert self.client.post(self.address, body)
            await until(lambda expected=expected: len(self.taken) == expected or self.refusals)

    @property
    def unanswered(self):
        return sum(connection.unanswered for connection in self.client.connections.values())


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.fixture
async def ends():
    ends, listener = Ends(), socket.create_server(("127.0.0.1", 0))
    ends.address = "{}:{}".format(*listener.getsockname())
    await ends.server.start(listener)
    yield ends
    ends.client.close()
    ends.server.close()


async def test_held_answers_never_fill_the_pipeline(ends):
    await ends.post(*[b"push"] * 5 * MAX_PIPELINED)
    assert (len(ends.taken), ends.client.failures) == (5 * MAX_PIPELINED, 0)


async def test_a_reply_or_a_refusal_is_never_held(ends):
    await ends.post(b"push", b"push", b"ask")
    await until(lambda: ends.replies == [b"reply"] and not ends.unanswered)
    await ends.post(b"push", b"foreign")
    assert (ends.refusals, ends.client.failures) == (["key"], 0)


@pytest.mark.parametrize("occasion", ["sweep", "server stops", "client stops"])
async def test_held_answers_come_in_the_end(ends, occasion):
    await ends.post(b"push", b"push", b"push")
    assert ends.unanswered == 2
    if occasion == "client stops":
        await asyncio.wait_for(ends.client.drain(), 30)
    else:
        ends.server.sweep() if occasion == "sweep" else ends.server.close()
    await until(lambda: not ends.unanswered)
    assert ends.client.failures == 0
