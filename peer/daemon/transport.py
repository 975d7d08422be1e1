"""Carries a node's packets: by UDP if they fit a datagram and UDP works, else by HTTP."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any, Protocol, cast

from peer.daemon.gossip_http import GossipClient, GossipServer
from peer.daemon.sockets import bind_pair, is_loopback, source_address
from peer.learning.capacity import MAX_WEIGHTS
from peer.protocol import wire
from peer.protocol.address import Address, split
from peer.protocol.envelope import Envelope
from peer.protocol.method import Rejected
from peer.protocol.node import Node
from peer.protocol.packet import NO_TICKET, PUSH, WITHHELD, Packet
from peer.protocol.replay import ReplayGuard

UDP_TRIES = 3  # asks with no reply, before HTTP takes over
UDP_RETRY_EVERY = 4  # cycles
WILDCARDS = ("0.0.0.0", "::")
MISMATCHES = ("key", "schema", "method", "version")  # the reasons that point at an operator's mistake

# Linux's monotonic clock stops while the machine sleeps, which would make old tickets look recent.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_EPOCH = time.time() - time.clock_gettime(_CLOCK)


def clock() -> float:
    """Unix time as of the start, so that stored times compare with it; and from then on it never steps."""
    return time.clock_gettime(_CLOCK) + _EPOCH


def _seen_from_afar(address: Address, host: str) -> Address:
    """Loopback, in a message from another machine, means that machine. It may know a peer of its own that
    way, and Debian resolves a host's own name to 127.0.1.1."""
    return source_address(host, split(address)[1]) if is_loopback(address) else address


class Link(Protocol):
    """All gossip passes through these three, by UDP or HTTP, so a wrapper can watch, drop or delay it."""

    def send(self, address: Address, packet: Packet) -> None:
        """Send a message that this peer starts."""

    def receive(self, packet: Packet, source: Address) -> Packet | None:
        """Take a message that another peer started, and return the reply to it."""

    def receive_reply(self, packet: Packet, source: Address) -> None: ...


class Transport(asyncio.DatagramProtocol):
    def __init__(self, node: Node, keys: Sequence[bytes], wrap: Callable[[Link], Link] | None = None) -> None:
        self.node = node
        self.envelope = Envelope(node.cluster, keys)
        self.link: Link = wrap(self) if wrap else self
        self.on_message: Callable[[], None] = lambda: None
        self.bytes_sent = 0
        self.bytes_received = 0
        self.sent_by_http = 0
        self.unsent = 0  # messages dropped here, for a full queue or an address out of reach
        self.udp_misses = 0  # datagrams that called for a reply, since the last reply by UDP
        self.udp_heard_at = float("-inf")
        self.tcp_failures_then = 0  # messages lost in a row over HTTP, when that datagram came
        # By reason, the latest address and time: of a peer that we refused, and of one that refused us.
        self.strangers: dict[str, tuple[str, float]] = {}
        self.refusals: dict[str, tuple[Address, float]] = {}

        self._replays = ReplayGuard(node)
        self._ask_by_http = False
        self._withheld = False  # a reply was, so the next cycle's message goes by HTTP, asking or not
        self._retry_udp_at = 0
        self._paused = False

    async def start(self, address: str) -> None:
        udp, tcp = bind_pair(address)
        self._host, self._port = udp.getsockname()[:2]
        self.address = source_address(self._host, self._port)
        schema = self.node.cluster.schema
        weights = schema.width * max(len(schema.classes), 1) + MAX_WEIGHTS
        limit = (2 << 20) + 64 * weights  # several times any method's need
        own_host = None if self._host in WILDCARDS else self._host
        self.client = GossipClient(self._http_reply, self._http_refusal, limit, own_host)
        server = GossipServer(self._http_request, self._reject, limit)
        await asyncio.get_running_loop().create_datagram_endpoint(lambda: self, sock=udp)
        self._serving = AsyncExitStack()
        await self._serving.enter_async_context(server.serve(tcp))

    async def close(self, within: float) -> None:
        """Give messages on their way up to `within` seconds to arrive."""
        self._udp.close()
        try:
            await self._serving.aclose()
        finally:
            await self.client.close(within)

    def can_reach(self, address: Address) -> bool:
        return self._host == "::" or address.startswith("[") == (":" in self._host)

    def is_own(self, address: Address) -> bool:
        """Bound to the wildcard, this peer answers on all of 127/8, and from only one address in it."""
        return self._host in WILDCARDS and address.startswith("127.") and split(address)[1] == self._port

    # The link

    def send(self, address: Address, packet: Packet) -> None:
        if not self.can_reach(address) or self._udp.is_closing():
            self.unsent += 1
            return
        data = self._seal(packet)
        udp_works = self.udp_misses < UDP_TRIES
        fetches = self._withheld and packet.listed and packet.payload is not None
        self._withheld &= not fetches
        large_answer = (fetches or (packet.asks and self._ask_by_http)) and packet.echo != NO_TICKET
        if udp_works and len(data) <= wire.DATAGRAM and not large_answer:
            self.udp_misses += packet.asks
            return self._send_datagram(data, address)
        if self.client.post(address, data):
            self.sent_by_http += 1
            self.bytes_sent += len(data)
        else:
            self.unsent += 1
        if not udp_works and self.node.cycles >= self._retry_udp_at:
            self._retry_udp_at = self.node.cycles + UDP_RETRY_EVERY
            self.udp_misses += 1
            self._send_datagram(self._seal(self.node.hello()), address)

    def receive(self, packet: Packet, source: Address) -> Packet | None:
        replies = self.node.receive(packet, source, clock())
        self.on_message()
        return replies[0][1] if replies else None

    def receive_reply(self, packet: Packet, source: Address) -> None:
        for address, follow_up in self.node.receive(packet, source, clock()):
            self.link.send(address, follow_up)
        self.on_message()

    # UDP

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # A datagram may come, and need a reply, before `start` goes on.
        self._udp = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        try:
            packet, _ = self._open(data, addr[0])
        except Rejected as rejection:
            return self._reject(rejection.reason, addr[0])
        source = source_address(addr[0], addr[1])
        if packet.sender != self.node.identity:
            self.udp_heard_at, self.tcp_failures_then = clock(), self.client.failures
            if packet.kind != PUSH:
                self.udp_misses = 0
                self._ask_by_http |= packet.kind == WITHHELD
                self._withheld |= packet.kind == WITHHELD
        if packet.kind != PUSH:
            self.link.receive_reply(packet, source)
        elif reply := self.link.receive(packet, source):
            data = self._seal(reply)
            if len(data) > wire.DATAGRAM and not packet.asks:
                self.send(source, reply)
                if self.client.reaches(source):
                    return
            if len(data) > wire.DATAGRAM:  # and a connection to the source may not get past its NAT
                reply.kind, reply.payload = WITHHELD, None
                data = self._seal(reply)
            self._send_datagram(data, source)

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False

    def _send_datagram(self, data: bytes, address: Address) -> None:
        if self._paused:  # on a slow link the queue would grow without bound
            self.unsent += 1
            return
        host, port = split(address)
        self._udp.sendto(data, ("::ffff:" + host if self._host == "::" and "." in host else host, port))
        self.bytes_sent += len(data)

    # HTTP

    def _http_request(self, body: bytes, host: str) -> bytes | None:
        packet, port = self._open(body, host)
        reply = self.link.receive(packet, source_address(host, port))
        if reply is None:
            return None
        data = self._seal(reply)
        self.bytes_sent += len(data)
        return data

    def _http_reply(self, body: bytes, source: Address) -> None:
        host, _ = split(source)
        try:
            packet, _ = self._open(body, host)
        except Rejected as rejection:
            return self._reject(rejection.reason, host)
        self.link.receive_reply(packet, source)

    def _http_refusal(self, reason: str, address: Address) -> None:
        if reason in MISMATCHES:
            self.refusals[reason] = (address, clock())

    # Both

    def _seal(self, packet: Packet) -> bytes:
        return self.envelope.seal(wire.encode(packet, self._port))

    def _open(self, data: bytes, host: str) -> tuple[Packet, int]:
        packet, port = wire.decode(self.envelope.open(data))
        self._replays.admit(data, packet, clock())
        self.bytes_received += len(data)
        if not is_loopback(source_address(host, port)):
            packet.address = packet.address and _seen_from_afar(packet.address, host)
            packet.entries = [
                (at, who, _seen_from_afar(where, host), ticket) for at, who, where, ticket in packet.entries
            ]
        return packet, port

    def _reject(self, reason: str, host: str) -> None:
        self.node.rejected[reason] += 1
        if reason in MISMATCHES:
            self.strangers[reason] = (host, clock())
