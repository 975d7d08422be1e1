"""A packet as msgpack. docs/protocol.md has the layout."""

from typing import Annotated, Any

import msgpack
import msgspec

from peer.protocol import address
from peer.protocol.envelope import OVERHEAD
from peer.protocol.method import Rejected
from peer.protocol.packet import WITHHELD, Packet

DATAGRAM = 1200  # bytes, sealed; with IPv6 and UDP headers this fits the smallest MTU, 1,280
MAX_ENTRIES = 32
MAX_PARTS = 16  # of a payload; models travel as bytes

_MAX_AGE = 2**32 - 1  # milliseconds
_Count = Annotated[int, msgspec.Meta(ge=0)]
_Entry = tuple[Annotated[int, msgspec.Meta(ge=0, le=_MAX_AGE)], _Count, bytes, _Count]


class _Layout(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    kind: Annotated[int, msgspec.Meta(ge=0, le=WITHHELD)]
    sender: _Count
    ticket: _Count
    echo: _Count
    asks: bool
    listed: bool
    address: bytes | None
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    entries: Annotated[list[_Entry], msgspec.Meta(max_length=MAX_ENTRIES)]
    payload: Annotated[list[Any], msgspec.Meta(max_length=MAX_PARTS)] | None


_pack = msgpack.Packer().pack
_unpack = msgspec.msgpack.Decoder(_Layout).decode  # checks as it reads


def encode(packet: Packet, port: int) -> bytes:
    """`port` is the sender's gossip port, which a TCP connection's source does not show."""
    clock = packet.clock
    entries = [
        (min(int((clock - issued) * 1000), _MAX_AGE), identity, address.pack(at), ticket)
        for issued, identity, at, ticket in packet.entries
    ]
    own = packet.address and address.pack(packet.address)
    head = (packet.kind, packet.sender, packet.ticket, packet.echo, packet.asks, packet.listed, own, port)
    message = (*head, entries, packet.payload)
    data = _pack(message)
    excess = len(data) + OVERHEAD - DATAGRAM
    if 0 < excess < DATAGRAM:
        while entries and excess > 0:  # fewer entries, if that keeps it in one datagram
            excess -= len(_pack(entries.pop()))
        if excess <= 0:
            return _pack(message)
    return data


def decode(data: bytes) -> tuple[Packet, int]:
    """The packet and its sender's gossip port, or `Rejected`. The method checks the payload."""
    try:
        m = _unpack(data)
        own = None if m.address is None else address.unpack(m.address)
        entries = [(age / -1000, who, address.unpack(at), ticket) for age, who, at, ticket in m.entries]
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise Rejected("malformed") from None
    return Packet(m.kind, m.sender, m.ticket, m.echo, m.asks, m.listed, own, 0.0, entries, m.payload), m.port


def size(packet: Packet) -> int:
    """Bytes as sent, envelope included."""
    return len(encode(packet, 65535)) + OVERHEAD
