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
from aiohttp import web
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


class _Done(web.StreamResponse):
    """A 200 in one write. aiohttp's general handling of headers is a quarter of a prediction's cost."""

    def __init__(self, body: bytes) -> None:
        super().__init__()
        self._json = body

    @property
    def keep_alive(self) -> bool:
        return True

    async def prepare(self, request: web.BaseRequest) -> None:
        await request.writer.write(_head(int(time.time())) % len(self._json) + self._json)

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
    if request.keep_alive and request.version == HttpVersion11:
        return _Done(msgspec.json.encode(value))
    return json_response(value)


class _Request(web.BaseRequest):
    slots: asyncio.Semaphore


class _Server(web.Server):
    def __init__(self, handler: Handler) -> None:
        super().__init__(
            self._answer,
            request_factory=self._request,
            access_log=None,
            logger=_SILENT,
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            read_bufsize=LARGE_BYTES,
        )
        self._handler = handler
        self._slots = asyncio.Semaphore(LARGE_SLOTS)
        # Two listeners at their caps must leave descriptors for everything else.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._capacity = min(MAX_CONNECTIONS, descriptors * 2 // 5) if descriptors > 0 else MAX_CONNECTIONS
        # Oldest first. A connection is proven once a request of its has been served.
        self._unproven: dict[web.RequestHandler, asyncio.Transport] = {}
        self._proven: dict[web.RequestHandler, asyncio.Transport] = {}
        self._deadlines: dict[web.RequestHandler, asyncio.TimerHandle] = {}

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self._unproven) + len(self._proven) >= self._capacity:
            # Newcomers keep a tenth of the room, or idle clients could shut them out.
            crowd = self._unproven if len(self._unproven) > self._capacity // 10 else self._proven
            crowd.pop(next(iter(crowd))).abort()
        self._unproven[handler] = transport
        self._deadlines[handler] = self._loop.call_later(SILENCE_SECONDS, transport.abort)

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._unproven.pop(handler, None)
        self._proven.pop(handler, None)
        if deadline := self._deadlines.pop(handler, None):
            deadline.cancel()

    def _request(self, message: Any, payload: Any, protocol: Any, writer: Any, task: Any) -> _Request:
        if deadline := self._deadlines.pop(protocol, None):
            deadline.cancel()
        request = _Request(message, payload, protocol, writer, task, self._loop)
        request.slots = self._slots
        return request

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            response = await self._handler(request)
        except Refusal as refusal:
            return refusal.response()
        except Exception as error:
            logs.failure("request failed", error)
            return json_response({"error": "internal error; the peer's log has the trace"}, 500)
        connection = request.protocol
        if response.status < 400 and (
            transport := self._proven.pop(connection, None) or self._unproven.pop(connection, None)
        ):
            self._proven[connection] = transport
        return response


@asynccontextmanager
async def listen(
    bound: socket.socket, handler: Handler, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    server = _Server(handler)
    listening = await asyncio.get_running_loop().create_server(
        server, sock=bound, backlog=1024, ssl=tls, ssl_handshake_timeout=SILENCE_SECONDS if tls else None
    )
    try:
        yield
    finally:
        listening.close()
        server.pre_shutdown()
        await server.shutdown(timeout=2.0)


async def read_body(request: web.BaseRequest, limit: int) -> bytes:
    """The body, inflated if it is compressed. Refuses one past `limit` bytes, without holding it."""
    stream, headers = request.content, request.headers
    encoding = headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise Refusal(415, "the only Content-Encodings are gzip and deflate")
    try:
        if encoding == "identity" and stream.is_eof() and stream.total_bytes <= min(limit, LARGE_BYTES):
            return stream.read_nowait()
        if (request.content_length or 0) > limit:
            raise _too_large(limit)
        if headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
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
    size = 0
    while not request.content.at_eof():
        async with asyncio.timeout(SILENCE_SECONDS):
            data = await request.content.readany()
        while data:
            if inflater is None:
                part, data = data, b""
            else:
                part, data = inflater.decompress(data, LARGE_BYTES), inflater.unconsumed_tail
                if inflater.unused_data:
                    raise zlib.error
                await asyncio.sleep(0)
            if max(size + len(part), request.content.total_bytes) > limit:
                raise _too_large(limit)
            if size <= LARGE_BYTES < size + len(part):
                await _take_slot(cast(_Request, request))
            size += len(part)
            parts.append(part)
    if inflater is not None and not inflater.eof:
        raise zlib.error
    return b"".join(parts)


async def _take_slot(request: _Request) -> None:
    """Wait for a slot, and hold it until this request's answer has been sent."""
    await request.slots.acquire()
    task = asyncio.current_task()
    assert task is not None
    task.add_done_callback(lambda _: request.slots.release())
    if request.transport is not None:
        deadline = asyncio.get_running_loop().call_later(LARGE_SECONDS, request.transport.abort)
        task.add_done_callback(lambda _: deadline.cancel())


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"the body is larger than the limit of {limit:,} bytes; send it in parts")
