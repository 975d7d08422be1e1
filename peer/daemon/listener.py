"""An HTTP listener whose connections, waits and bodies are all bounded."""

import asyncio
import logging
import resource
import socket
import ssl
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from email.utils import formatdate
from functools import lru_cache
from typing import Any, cast

import msgspec
from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError, HttpVersion11

from peer.daemon import logs

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

MAX_CONNECTIONS = 1_000
SILENCE_SECONDS = 10.0  # to send the first headers, and between parts of a body
IDLE_SECONDS = 75.0  # between requests; longer than the minute that load balancers commonly keep
# Bodies above this size queue for one of a few slots, and keep theirs for a limited time.
LARGE_BYTES = 64 * 1024
LARGE_SLOTS = 4
LARGE_SECONDS = 120.0
_SHORT_HEADS: dict[str, Any] = {"max_line_size": 512, "max_field_size": 512, "max_headers": 16}

# aiohttp logs the bytes of a malformed request, which may hold a token or a row.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class Refusal(Exception):
    """Raised by a handler to answer `{"error": message}`, plus any `details`."""

    def __init__(
        self, status: int, message: str, headers: Mapping[str, str] | None = None, **details: Any
    ) -> None:
        super().__init__(message)
        self.status, self.headers, self.details = status, headers, details

    def response(self) -> web.Response:
        return json_response({"error": str(self), **self.details}, self.status, self.headers)


class _SingleWrite(web.StreamResponse):
    """A 200 with a ready-made head. Kept because with `web.Response` a peer answers a sixth fewer one-row
    predictions per CPU-second, and a quarter fewer than version 0.1 (`scripts/bench_api.py speed`)."""

    def __init__(self, body: bytes, transport: asyncio.Transport) -> None:
        super().__init__()
        self._json, self._transport = body, transport

    @property
    def keep_alive(self) -> bool:
        return True

    async def prepare(self, request: web.BaseRequest) -> None:
        if not self._transport.is_closing():
            self._transport.write(_head(int(time.time())) % len(self._json) + self._json)

    async def write_eof(self, data: bytes = b"") -> None:
        pass


@lru_cache(maxsize=1)
def _head(now: int) -> bytes:
    date = formatdate(now, usegmt=True).encode()
    return (
        b"HTTP/1.1 200 OK\r\nDate: %b\r\nContent-Type: application/json\r\nContent-Length: %%d\r\n\r\n" % date
    )


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def answer_post(request: web.BaseRequest, value: Any) -> web.StreamResponse:
    """`json_response`, for the routes whose speed matters."""
    body, connection = msgspec.json.encode(value), _connection(request)
    # Only aiohttp's own response waits for a client that is slow to read.
    fits = connection and connection.transport.get_write_buffer_size() + len(body) <= LARGE_BYTES
    if connection and fits and request.keep_alive and request.version == HttpVersion11:
        return _SingleWrite(body, connection.transport)
    return json_response(msgspec.Raw(body))


class _Connection(asyncio.Protocol):
    """Stands between a socket and aiohttp's protocol, which has no hook for a connection's start or end."""

    def __init__(self, listener: "_Listener") -> None:
        self.listener = listener
        self._http: asyncio.Protocol = listener.http()
        self.data_received = self._http.data_received  # type: ignore[method-assign]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.deadline = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self.transport.abort)
        self.listener.admit(self)
        self._http.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.deadline.cancel()
        self.listener.forget(self)
        self._http.connection_lost(exc)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()


def _connection(request: web.BaseRequest) -> _Connection | None:
    """None once the client has gone."""
    transport = request.transport
    connection: Any = None if transport is None or transport.is_closing() else transport.get_protocol()
    return connection


class _Listener:
    def __init__(self, handler: Handler, connections: int, short_heads: bool) -> None:
        self.http = web.Server(
            self._answer,
            access_log=None,
            logger=_SILENT,
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            read_bufsize=LARGE_BYTES,
            **(_SHORT_HEADS if short_heads else {}),
        )
        self.slots = asyncio.Semaphore(LARGE_SLOTS)
        self._handler = handler
        # Two listeners at their caps must leave descriptors for everything else.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._capacity = min(connections, descriptors * 2 // 5) if descriptors > 0 else connections
        # Oldest first. A connection is proven once a request of its has been served.
        self._unproven: dict[_Connection, None] = {}
        self._proven: dict[_Connection, None] = {}

    def admit(self, connection: _Connection) -> None:
        if len(self._unproven) + len(self._proven) >= self._capacity:
            # Newcomers keep a tenth of the room, or idle clients could shut them out.
            stalest = next(
                iter(self._unproven if len(self._unproven) > self._capacity // 10 else self._proven)
            )
            self.forget(stalest)
            stalest.transport.abort()
        self._unproven[connection] = None

    def forget(self, connection: _Connection) -> None:
        self._unproven.pop(connection, None)
        self._proven.pop(connection, None)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if connection := _connection(request):
            connection.deadline.cancel()
        try:
            response = await self._handler(request)
        except Refusal as refusal:
            return refusal.response()
        except Exception as error:
            logs.failure("request failed", error)
            return json_response({"error": "internal error; the peer's log has the trace"}, 500)
        if response.status < 400 and connection and not connection.transport.is_closing():
            self.forget(connection)
            self._proven[connection] = None
        return response


@asynccontextmanager
async def listen(
    bound: socket.socket,
    handler: Handler,
    tls: ssl.SSLContext | None = None,
    connections: int = MAX_CONNECTIONS,
    short_heads: bool = False,
) -> AsyncIterator[None]:
    """`short_heads` allows each connection a few kB of headers, and not aiohttp's megabyte."""
    listener = _Listener(handler, connections, short_heads)
    runner = web.ServerRunner(listener.http, shutdown_timeout=2.0)
    await runner.setup()
    listening = await asyncio.get_running_loop().create_server(
        lambda: _Connection(listener),
        sock=bound,
        backlog=1024,
        ssl=tls,
        ssl_handshake_timeout=SILENCE_SECONDS if tls else None,
    )
    try:
        yield
    finally:
        listening.close()
        await runner.cleanup()


async def read_body(request: web.BaseRequest, limit: int) -> bytes:
    """The body, inflated if it is compressed. Refuses one past `limit` bytes, without holding it."""
    stream, headers, length = request.content, request.headers, request.content_length
    encoding = headers.get(hdrs.CONTENT_ENCODING, "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise Refusal(415, "the only Content-Encodings are gzip and deflate")
    try:
        if length is not None and length > limit:
            raise _too_large(limit)
        if encoding == "identity" and length is not None and length <= LARGE_BYTES and stream.is_eof():
            return stream.read_nowait()
        if headers.get("Expect", "").lower() == "100-continue" and (connection := _connection(request)):
            connection.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")  # as aiohttp's manual does it
        return await _read_parts(request, limit, compressed=encoding != "identity")
    except TimeoutError:
        raise Refusal(408, f"the body stopped arriving for {SILENCE_SECONDS:g} s") from None
    except zlib.error:
        raise Refusal(400, f"the body is not valid {encoding}") from None
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise Refusal(400, "the body was cut short or wrongly framed") from None


async def _read_parts(request: web.BaseRequest, limit: int, compressed: bool) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if compressed else None  # 32: gzip or zlib header
    parts: list[bytes] = []
    size = received = 0
    while not request.content.at_eof():
        async with asyncio.timeout(SILENCE_SECONDS):
            data = await request.content.readany()
        received += len(data)
        while data:
            if inflater is None:
                part, data = data, b""
            else:
                part, data = inflater.decompress(data, LARGE_BYTES), inflater.unconsumed_tail
                if inflater.unused_data:
                    raise zlib.error
                await asyncio.sleep(0)
            if max(size + len(part), received) > limit:
                raise _too_large(limit)
            if size <= LARGE_BYTES < size + len(part):
                await _take_slot(request)
            size += len(part)
            parts.append(part)
    if inflater is not None and not inflater.eof:
        raise zlib.error
    return b"".join(parts)


async def _take_slot(request: web.BaseRequest) -> None:
    """Wait for a slot, and hold it until this request's answer has been sent."""
    connection, task = _connection(request), asyncio.current_task()
    if connection is None or task is None:
        raise ConnectionResetError
    slots = connection.listener.slots
    await slots.acquire()
    deadline = asyncio.get_running_loop().call_later(LARGE_SECONDS, connection.transport.abort)
    task.add_done_callback(lambda _: slots.release())
    task.add_done_callback(lambda _: deadline.cancel())


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"the body is larger than the limit of {limit:,} bytes; send it in parts")
