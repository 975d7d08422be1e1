"""The HTTP path's two ends, on a loopback socket."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress

import pytest

from peer.daemon import gossip_http
from peer.daemon.gossip_http import GossipClient, GossipServer
from peer.protocol.method import Rejected
from tests.daemon.embedded import until

LIMIT = 300_000
HEAD = b"POST /gossip HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"


class Ends:
    def __init__(self, stack):
        self.stack, self.taken, self.replies, self.refusals, self.rejected = stack, [], [], [], []
        self.client = GossipClient(
            lambda body, _: self.replies.append(body), lambda why, _: self.refusals.append(why), LIMIT, None
        )

    def handle(self, body, host):
        if body == b"foreign":
            raise Rejected("key")
        self.taken.append(body)
        return bytes(int(body[4:])) if body.startswith(b"ask ") else None

    async def serve(self):
        bound = socket.create_server(("127.0.0.1", 0))
        server = GossipServer(self.handle, lambda why, _: self.rejected.append(why), LIMIT)
        await self.stack.enter_async_context(server.serve(bound))
        return "{}:{}".format(*bound.getsockname())

    async def send_raw(self, data):
        reader, writer = await asyncio.open_connection(*self.address.split(":"))
        self.stack.callback(writer.close)
        writer.write(data)
        return reader


@pytest.fixture
async def ends():
    async with AsyncExitStack() as stack:
        ends = Ends(stack)
        ends.address = await ends.serve()
        yield ends
        await ends.client.close()


@pytest.fixture
def opened(monkeypatch):
    """The sockets that have been connected."""
    sockets, connect = [], socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda self, to: sockets.append(self) or connect(self, to))
    return sockets


async def answer(reader):
    with suppress(ConnectionError):
        return await asyncio.wait_for(reader.read(12), 30)
    return b""


async def test_bursts_of_large_messages_all_arrive_over_a_few_connections(ends, opened):
    sent = [bytes([number]) * 200_000 for number in range(30)]
    for count, body in enumerate(sent, 1):
        assert ends.client.post(ends.address, body)
        if count % 5 == 0:
            await until(lambda count=count: len(ends.taken) == count)
    assert sorted(ends.taken) == sent
    assert len(opened) == 2 and ends.client.reaches(ends.address)


async def test_replies_and_refusals_come_back_and_nothing_past_the_limit_is_taken(ends):
    for body in (b"ask %d" % LIMIT, b"ask %d" % (LIMIT + 1), b"foreign", bytes(LIMIT + 1)):
        ends.client.post(ends.address, body)
    await ends.client.close(30)
    assert ends.replies == [bytes(LIMIT)]
    assert sorted(ends.refusals) == sorted(ends.rejected) == ["key", "too_large"]


@pytest.mark.parametrize(("size", "queued"), [(10, gossip_http.MAX_QUEUED), (200_000, 11)])
async def test_messages_do_not_pile_up_for_a_peer_that_does_not_answer(ends, monkeypatch, size, queued):
    monkeypatch.setattr(gossip_http, "FINISH_WITHIN", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = "{}:{}".format(*mute.getsockname())
        assert sum(ends.client.post(address, bytes(size)) for _ in range(100)) == queued
        await until(lambda: ends.client.failures == queued)
    assert not ends.client.reaches(address)
    ends.client.post(ends.address, b"push")
    await until(lambda: not ends.client.failures)


async def test_connections_stay_open_only_to_the_latest_recipients(ends, opened, monkeypatch):
    monkeypatch.setattr(gossip_http, "MAX_RECIPIENTS", 2)
    for _ in range(5):
        ends.client.post(address := await ends.serve(), b"push")
        await until(lambda address=address: ends.client.reaches(address))
    assert [each.fileno() >= 0 for each in opened] == [False, False, False, True, True]


async def test_half_sent_messages_make_way_and_hold_up_no_other(ends):
    halves = [await ends.send_raw(HEAD % LIMIT + bytes(LIMIT - 1)) for _ in range(10)]
    await until(
        lambda: sum(bool(r.at_eof() or r.exception()) for r in halves) == 10 - gossip_http.MAX_ARRIVING
    )
    ends.client.post(ends.address, bytes(100_000))
    await until(lambda: ends.taken)
    assert not ends.rejected


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (HEAD % 10 + b"half", b""),
        (b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", b"403"),
        (b"POST /gossip HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n", b"403"),
        (b"POST /gossip HTTP/1.1\r\nHost: " + b"a" * 2000, b"400"),
    ],
    ids=["slow", "another route", "no length", "long head"],
)
async def test_what_is_not_gossip_is_ended(ends, monkeypatch, sent, expected):
    monkeypatch.setattr(gossip_http, "FINISH_WITHIN", 0.2)
    assert (await answer(await ends.send_raw(sent)))[9:] == expected
    assert not ends.taken
