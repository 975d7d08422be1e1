"""Gossip over HTTP: `POST /gossip` carries a sealed message, and the answer a sealed reply or nothing."""

import asyncio
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError

from peer.daemon.listener import listen
from peer.protocol.address import Address, split
from peer.protocol.method import Rejected

PATH = "/gossip"
MAX_INBOUND = 192  # connections
MAX_ARRIVING = 4  # the unfinished incoming messages may take as many bytes as this many of the largest size
MAX_RECIPIENTS = 24  # to which connections stay open: a whole view's worth, and a few seeds
CONNECTIONS_EACH = 4  # each carries one message in a round trip, so a distant recipient needs several
BACKLOG = 4  # messages that may wait for each connection before another is opened
MAX_QUEUED, MAX_QUEUED_BYTES = 32, 2 << 20  # waiting for one recipient, before more for it are dropped
CONNECT_WITHIN = 5.0  # seconds
FINISH_WITHIN = 30.0  # seconds for a message to arrive or be answered
IDLE = 20.0  # seconds; the client hangs up first, so that no request meets a closing server


class GossipServer:
    """`handle(body, host)` returns the reply or raises `Rejected`; `reject(reason, host)` counts it."""

    def __init__(
        self, handle: Callable[[bytes, str], bytes | None], reject: Callable[[str, str], None], limit: int
    ) -> None:
        self._handle, self._reject = handle, reject
        self._limit = limit  # bytes in a message
        self._arriving: dict[asyncio.Transport, int] = {}  # bytes so far

    @asynccontextmanager
    async def serve(self, bound: socket.socket) -> AsyncIterator[None]:
        async with listen(bound, self._answer, connections=MAX_INBOUND, short_heads=True):
            try:
                yield
            finally:
                for connection in list(self._arriving):
                    connection.abort()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        host = request.remote or ""
        try:
            reply = self._handle(await self._read(request), host)
        except Rejected as rejection:
            self._reject(rejection.reason, host)
            refusal = web.Response(status=403, text=rejection.reason)
            refusal.force_close()
            return refusal
        except web.HTTPRequestTimeout:
            return web.Response(status=408)
        return web.Response(status=204) if reply is None else web.Response(body=reply)

    async def _read(self, request: web.BaseRequest) -> bytes:
        """Anyone can reach this port. So, unlike on the API's, no body waits for another to finish."""
        connection, length, parts = request.transport, request.content_length, []
        if connection is None:
            raise web.HTTPRequestTimeout
        if (request.method, request.path) != ("POST", PATH) or length is None:
            raise Rejected("malformed")
        if length > self._limit:
            raise Rejected("too_large")
        try:
            async with asyncio.timeout(FINISH_WITHIN):
                async for part in request.content.iter_any():
                    parts.append(part)
                    self._count(connection, len(part))
            return b"".join(parts)
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            connection.abort()
            raise web.HTTPRequestTimeout from None
        finally:
            self._arriving.pop(connection, None)
            parts.clear()  # a failed request keeps this frame until the collector runs

    def _count(self, connection: asyncio.Transport, size: int) -> None:
        """Past the bound on unfinished messages, the largest make way."""
        arriving = self._arriving
        arriving[connection] = arriving.get(connection, 0) + size
        while sum(arriving.values()) > MAX_ARRIVING * self._limit:
            largest = max(arriving, key=arriving.__getitem__)
            del arriving[largest]
            largest.abort()


class _Connector(aiohttp.BaseConnector):
    """Under uvloop, `TCPConnector` passes even a numeric address to the resolver's threads, where it would
    wait behind a seed's name that is slow to resolve."""

    def __init__(self, address: Address, source: tuple[str, int] | None) -> None:
        super().__init__(limit=CONNECTIONS_EACH, keepalive_timeout=IDLE)
        self._address, self._source = address, source

    async def _create_connection(self, *_: object, **__: object) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(CONNECT_WITHIN):
            _transport, handler = await loop.create_connection(
                lambda: ResponseHandler(loop), *split(self._address), local_addr=self._source
            )
        return handler


class _Recipient:
    """A session each, since aiohttp has no bound on the idle connections of one that many share."""

    def __init__(self, address: Address, source: tuple[str, int] | None) -> None:
        self.session = aiohttp.ClientSession(
            connector=_Connector(address, source),
            timeout=aiohttp.ClientTimeout(total=FINISH_WITHIN),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
        )
        self.queue: deque[bytes] = deque()
        self.senders: set[asyncio.Task[None]] = set()  # one for each busy connection
        self.answers = False  # it answered the latest message

    async def close(self) -> None:
        for sender in self.senders:
            sender.cancel()
        await asyncio.gather(*self.senders, return_exceptions=True)
        await self.session.close()


class GossipClient:
    """`replied(body, address)` takes a reply, and `refused(reason, address)` a refusal."""

    def __init__(
        self,
        replied: Callable[[bytes, Address], None],
        refused: Callable[[str, Address], None],
        limit: int,
        host: str | None,
    ) -> None:
        self.failures = 0  # messages lost since one was last taken
        self._replied, self._refused, self._limit = replied, refused, limit
        self._source = (host, 0) if host else None  # the server takes this for the sender's host
        self._recipients: dict[Address, _Recipient] = {}  # least recently used first
        self._closing: set[asyncio.Task[None]] = set()

    def post(self, address: Address, body: bytes) -> bool:
        """Never waits. False if the message is dropped because the peer is not keeping up."""
        recipient = self._recipients.pop(address, None) or _Recipient(address, self._source)
        self._recipients[address] = recipient
        if len(self._recipients) > MAX_RECIPIENTS:
            self._dismiss(next(iter(self._recipients)))
        queue, senders = recipient.queue, recipient.senders
        if len(queue) >= MAX_QUEUED or sum(map(len, queue)) > MAX_QUEUED_BYTES:
            return False
        queue.append(body)
        if len(senders) < CONNECTIONS_EACH and len(queue) > BACKLOG * len(senders):
            senders.add(asyncio.create_task(self._send_queued(recipient, address)))
        return True

    def reaches(self, address: Address) -> bool:
        return address in self._recipients and self._recipients[address].answers

    async def close(self, within: float = 0.0) -> None:
        """Give messages on their way up to `within` seconds to be answered."""
        try:
            if senders := [task for recipient in self._recipients.values() for task in recipient.senders]:
                await asyncio.wait(senders, timeout=within)
        finally:
            for address in list(self._recipients):
                self._dismiss(address)
            await asyncio.gather(*self._closing)

    def _dismiss(self, address: Address) -> None:
        recipient = self._recipients.pop(address)
        self.failures += len(recipient.queue) + len(recipient.senders)
        task = asyncio.create_task(recipient.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def _send_queued(self, recipient: _Recipient, address: Address) -> None:
        try:
            while recipient.queue:
                await self._deliver(recipient, address, recipient.queue.popleft())
        except (aiohttp.ClientError, OSError):
            recipient.answers = False
            self.failures += 1 + len(recipient.queue)
            recipient.queue.clear()
        finally:
            recipient.senders.discard(asyncio.current_task())

    async def _deliver(self, recipient: _Recipient, address: Address, body: bytes) -> None:
        url = f"http://{address}{PATH}"
        async with recipient.session.post(url, data=body, allow_redirects=False) as answer:
            reply = await answer.read() if 0 < (answer.content_length or 0) <= self._limit else b""
        recipient.answers = answer.status in (200, 204)
        if recipient.answers:
            self.failures = 0
            if reply:
                self._replied(reply, address)
        elif answer.status == 403:
            self._refused(reply[:32].decode("latin-1"), address)
