"""Gossip over HTTP: `POST /gossip` carries a sealed message, and the answer a sealed reply or nothing.

Both ends are peers, so this speaks only that much of HTTP/1.1. It is kept in place of aiohttp's client and
server for the sake of 1,000 peers at 10 MB each on two cores: in a testbed of 60 that gossiped by HTTP,
those cost each peer 1.2 MB more, and 0.6 ms more CPU a cycle.

Replies are messages in their own right, so requests are pipelined and nothing waits for an answer. Empty
answers go a few at a time, since each write wakes the sender.
"""

import asyncio
import re
import socket
from collections.abc import Callable
from time import monotonic
from typing import cast

from peer.protocol.address import Address, split
from peer.protocol.method import Rejected

MAX_HEAD = 1024  # bytes
MAX_INBOUND = 192  # connections
MAX_OUTBOUND = 24  # connections: a whole view's worth, and a few seeds
MAX_PIPELINED = 8  # unanswered requests on one connection
MAX_HELD = 3  # empty answers that wait for another, a sweep or the end of the connection
MAX_UNSENT = 1 << 20  # bytes waiting on one connection before more messages for it are dropped
CONNECT_WITHIN = 5.0  # seconds
FINISH_WITHIN = 30.0  # seconds for a message to arrive or be answered
IDLE = 20.0  # seconds; the client hangs up first, so that no request meets a closing server

_REQUEST = b"POST /gossip HTTP/1.1\r\nHost: %b\r\nContent-Length: %d\r\n\r\n"
_REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n"
_NO_REPLY = b"HTTP/1.1 204 No Content\r\n\r\n"
_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d{1,10})(?:\r\n|$)", re.IGNORECASE)


class _Connection(asyncio.Protocol):
    """Cuts a stream into heads and bodies."""

    def __init__(self, limit: int) -> None:
        self.transport: asyncio.Transport | None = None
        self.buffer = bytearray()
        self.active_at = monotonic()
        self._limit = limit

    def data_received(self, data: bytes) -> None:
        buffer = self.buffer
        buffer += data
        while buffer:
            end = buffer.find(b"\r\n\r\n", 0, MAX_HEAD)
            if end < 0:
                if len(buffer) >= MAX_HEAD:
                    self.refuse("malformed")
                return
            declared = _LENGTH.search(buffer, 0, end)
            length = int(declared[1]) if declared else 0
            if length > self._limit:
                return self.refuse("too_large")
            start = end + 4
            if len(buffer) < start + length:
                return
            head, body = bytes(buffer[:end]), bytes(memoryview(buffer)[start : start + length])
            del buffer[: start + length]
            self.active_at = monotonic()
            self.message(head, body)

    def message(self, head: bytes, body: bytes) -> None:
        raise NotImplementedError

    def refuse(self, reason: str) -> None:
        raise NotImplementedError

    def abort(self) -> None:
        self.buffer.clear()
        if self.transport is not None:
            self.transport.abort()


class _Inbound(_Connection):
    transport: asyncio.Transport

    def __init__(self, server: "Server") -> None:
        super().__init__(server.limit)
        self._server = server
        self.proven = False  # it has carried an authentic message
        self._held = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if remote := transport.get_extra_info("peername"):
            self._host = remote[0]
            self._server.admit(self)
        else:
            self.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.pop(self, None)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if len(self.buffer) > MAX_HEAD:
            self._server.bound_memory()

    def message(self, head: bytes, body: bytes) -> None:
        if not head.startswith(b"POST /gossip "):
            return self.refuse("malformed")
        try:
            reply = self._server.handle(body, self._host)
        except Rejected as rejection:
            return self.refuse(rejection.reason)
        if reply is not None and self.transport.get_write_buffer_size() <= MAX_UNSENT:
            self.answer(_REPLY % len(reply) + reply)
        elif self.proven and self._held < MAX_HELD:
            self._held += 1
        else:
            self.answer(_NO_REPLY)
        self.proven = True

    def answer(self, latest: bytes = b"") -> None:
        """Write the answers that are held, and then this one."""
        held, self._held = self._held, 0
        if (held or latest) and not self.transport.is_closing():
            self.transport.write(_NO_REPLY * held + latest)

    def eof_received(self) -> None:
        self.answer()

    def refuse(self, reason: str) -> None:
        self._server.reject(reason, self._host)
        self.buffer.clear()
        self.answer(_REFUSAL % len(reason) + reason.encode())
        self.transport.close()


class Server:
    """`handle(body, host)` returns the reply or raises `Rejected`; `reject(reason, host)` counts it."""

    def __init__(
        self, handle: Callable[[bytes, str], bytes | None], reject: Callable[[str, str], None], limit: int
    ) -> None:
        self.handle = handle
        self.reject = reject
        self.limit = limit  # bytes in a message
        self.connections: dict[_Inbound, None] = {}  # oldest first

    async def start(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: _Inbound(self), sock=listener, backlog=1024)

    def admit(self, connection: _Inbound) -> None:
        # Strangers make way first, but only once they hold a share: a newcomer needs time to speak.
        if len(self.connections) >= MAX_INBOUND:
            strangers = [other for other in self.connections if not other.proven]
            self._evict(strangers[0] if len(strangers) > MAX_INBOUND // 4 else next(iter(self.connections)))
        self.connections[connection] = None

    def bound_memory(self) -> None:
        while sum(len(connection.buffer) for connection in self.connections) > 3 * self.limit:
            self._evict(max(self.connections, key=lambda connection: len(connection.buffer)))

    def sweep(self) -> None:
        for connection in list(self.connections):
            connection.answer()
            if monotonic() - connection.active_at > FINISH_WITHIN:
                self._evict(connection)

    def close(self) -> None:
        self._server.close()
        for connection in list(self.connections):
            self._evict(connection)

    def _evict(self, connection: _Inbound) -> None:
        del self.connections[connection]
        connection.answer()
        connection.abort()


class _Outbound(_Connection):
    def __init__(self, client: "Client", address: Address) -> None:
        super().__init__(client.limit)
        self._client = client
        self._address = address
        self._waiting: list[bytes] = []  # for the connection to open
        self.unanswered = 0
        self.opening = asyncio.get_running_loop().create_task(self._open())

    async def _open(self) -> None:
        try:
            async with asyncio.timeout(CONNECT_WITHIN):
                loop = asyncio.get_running_loop()
                await loop.create_connection(
                    lambda: self, *split(self._address), local_addr=self._client.source
                )
        except OSError:
            self.connection_lost(None)

    def post(self, body: bytes) -> bool:
        transport = self.transport
        unsent = transport.get_write_buffer_size() if transport else sum(map(len, self._waiting))
        if self.unanswered >= MAX_PIPELINED or unsent > MAX_UNSENT or (transport and transport.is_closing()):
            return False
        if not self.unanswered:
            self.active_at = monotonic()
        self.unanswered += 1
        request = _REQUEST % (self._address.encode(), len(body)) + body
        if transport:
            transport.write(request)
        else:
            self._waiting.append(request)
        return True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.writelines(self._waiting)
        self._waiting = []

    def connection_lost(self, exc: Exception | None) -> None:
        if self._client.connections.get(self._address) is self:
            del self._client.connections[self._address]
        self._client.failures += self.unanswered
        self.unanswered = 0

    def message(self, head: bytes, body: bytes) -> None:
        self.unanswered = max(self.unanswered - 1, 0)
        if head.startswith(b"HTTP/1.1 20"):
            self._client.failures = 0
            if body:
                self._client.replied(body, self._address)
        else:
            self.refuse(body[:32].decode("latin-1") if head.startswith(b"HTTP/1.1 403") else "malformed")

    def refuse(self, reason: str) -> None:
        self.unanswered = 0
        self._client.refused(reason, self._address)
        self.abort()

    def abort(self) -> None:
        self.opening.cancel()
        super().abort()
        self.connection_lost(None)


class Client:
    """`replied(body, address)` takes a reply, and `refused(reason, address)` a refusal."""

    def __init__(
        self,
        replied: Callable[[bytes, Address], None],
        refused: Callable[[str, Address], None],
        limit: int,
        host: str | None,
    ) -> None:
        self.replied = replied
        self.refused = refused
        self.limit = limit
        self.source = (host, 0) if host else None  # the server takes this for the sender's host
        self.connections: dict[Address, _Outbound] = {}  # least recently used first
        self.failures = 0  # messages lost since one was last taken

    def post(self, address: Address, body: bytes) -> bool:
        """Never waits. False if the message is dropped because the peer is not keeping up."""
        connection = self.connections.pop(address, None)
        if connection is None:
            if len(self.connections) >= MAX_OUTBOUND:
                next(iter(self.connections.values())).abort()
            connection = _Outbound(self, address)
        self.connections[address] = connection
        return connection.post(body)

    async def drain(self) -> None:
        """Wait until every message has been answered or lost. Post none meanwhile."""
        while waiting := [connection for connection in self.connections.values() if connection.unanswered]:
            for connection in waiting:
                if connection.transport and not connection.transport.is_closing():
                    connection.transport.write_eof()  # which brings the answers that are held
            await asyncio.sleep(0.01)

    def sweep(self) -> None:
        for connection in list(self.connections.values()):
            if monotonic() - connection.active_at > (FINISH_WITHIN if connection.unanswered else IDLE):
                connection.abort()

    def close(self) -> None:
        for connection in list(self.connections.values()):
            connection.abort()
