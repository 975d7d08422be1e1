import asyncio
import socket
from contextlib import suppress

import pytest
from aiohttp import web

from peer.daemon import listener

HEAD = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
async def connect():
    writers = []

    async def count(request):
        return listener.answer_post(request, len(await listener.read_body(request, 2**20)))

    async def connect(data):
        reader, writer = await asyncio.open_connection(*bound.getsockname())
        writers.append(writer)
        writer.write(data)
        return reader, writer

    with socket.create_server(("127.0.0.1", 0)) as bound:
        async with listener.listen(bound, count, connections=20):
            yield connect
            for writer in writers:
                writer.close()


async def status(reader):
    """Of the next answer, or None if the connection closes first."""
    with suppress(ConnectionError, asyncio.IncompleteReadError):
        return int((await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)).split()[1])


@pytest.mark.parametrize(("sent", "expected"), [(b"", None), (HEAD[:20], None), (HEAD % 10 + b"half", 408)])
async def test_a_half_sent_request_is_ended(connect, monkeypatch, sent, expected):
    monkeypatch.setattr(listener, "SILENCE_SECONDS", 0.5)
    reader, _ = await connect(sent)
    assert await status(reader) == expected


async def test_half_open_connections_push_out_each_other_and_not_clients(connect, monkeypatch):
    monkeypatch.setattr(listener, "SILENCE_SECONDS", 600)
    client, writer = await connect(HEAD % 0)
    assert await status(client) == 200
    idle = [await connect(HEAD[:20]) for _ in range(60)]
    assert [await status(reader) for reader, _ in idle[:40]] == [None] * 40
    writer.write(HEAD % 0)
    assert await status(client) == 200
    assert await status((await connect(HEAD % 0))[0]) == 200


async def test_abandoned_uploads_give_back_their_slots(connect):
    for _ in range(2 * listener.LARGE_SLOTS):
        _, writer = await connect(HEAD % 500_000 + bytes(200_000))
        await asyncio.sleep(0.02)
        writer.close()
    uploads = [await connect(HEAD % 500_000 + bytes(500_000)) for _ in range(2 * listener.LARGE_SLOTS)]
    assert [await status(reader) for reader, _ in uploads] == [200] * len(uploads)


async def test_a_client_that_expects_100_continue_gets_it_and_then_the_answer(connect):
    reader, writer = await connect((HEAD % 4).replace(b"Host", b"Expect: 100-continue\r\nHost"))
    assert await status(reader) == 100
    writer.write(b"body")
    assert await status(reader) == 200 and await reader.readexactly(1) == b"4"


async def test_answers_do_not_pile_up_for_a_client_that_does_not_read():
    unsent = []

    async def answer(request):
        unsent.append(request.transport.get_write_buffer_size())
        return listener.answer_post(request, "a" * 30_000)

    with socket.create_server(("127.0.0.1", 0)) as bound:
        async with listener.listen(bound, answer):
            reader, writer = await asyncio.open_connection(*bound.getsockname())
            writer.write(HEAD % 0 * 1000)
            await asyncio.sleep(0.5)
            for _ in range(1000):
                assert await status(reader) == 200
            writer.close()
    assert 0 < max(unsent) <= 4 * listener.LARGE_BYTES


def test_of_aiohttp_only_a_response_is_subclassed():
    """Its servers and requests are built from private parts, which change between major versions."""
    classes = [
        kind for kind in vars(listener).values() if getattr(kind, "__module__", "") == listener.__name__
    ]
    bases = {base for kind in classes for base in getattr(kind, "__bases__", ())}
    assert {base for base in bases if base.__module__.startswith("aiohttp")} <= {web.StreamResponse}
