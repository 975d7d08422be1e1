"""The gossip port's two sockets, and the addresses that they can reach."""

import asyncio
import errno
import socket
from contextlib import ExitStack
from functools import lru_cache

from peer.protocol.address import Address, join, split

RECEIVE_BUFFER = 1 << 20  # bytes; the default holds 92 datagrams, too few for a seed


def bind_pair(address: str) -> tuple[socket.socket, socket.socket]:
    """A UDP and a listening TCP socket on one port. `[::]` takes IPv4 as well."""
    host, port = split(address)
    try:
        family, _, _, _, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        while True:
            with ExitStack() as undo:
                tcp = undo.enter_context(
                    socket.create_server(where, family=family, dualstack_ipv6=host == "::")
                )
                udp = undo.enter_context(socket.socket(family, socket.SOCK_DGRAM))
                udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
                if host == "::":
                    udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
                try:
                    udp.bind(tcp.getsockname())
                except OSError as error:
                    if port == 0 and error.errno == errno.EADDRINUSE:
                        continue  # free for TCP only
                    raise
                undo.pop_all()
                return udp, tcp
    except OSError as error:
        raise OSError(
            f"cannot gossip on {address}: {cause_of(error)}; choose another with --gossip"
        ) from None


def cause_of(error: OSError) -> str:
    """Why a bind failed, without the address that `socket.create_server` adds."""
    return (error.strerror or str(error)).partition(" (while")[0]


@lru_cache(64)
def source_address(host: str, port: int) -> Address:
    """A dual-stack socket shows IPv4 senders as ::ffff:a.b.c.d, which an IPv4 peer could not use."""
    return join(host.removeprefix("::ffff:") if "." in host else host.partition("%")[0], port)


def is_loopback(address: Address) -> bool:
    return address.startswith(("127.", "[::1]"))


def literal(address: str) -> Address | None:
    """The address in its usual spelling, or None if its host is a name."""
    host, port = split(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return source_address(socket.inet_ntop(family, socket.inet_pton(family, host)), port)
    except OSError:
        return None


async def resolve(address: str) -> list[Address]:
    """Every address of a name, or none if it does not resolve now."""
    if found := literal(address):
        return [found]
    host, port = split(address)
    try:
        answers = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(source_address(str(answer[4][0]), port) for answer in answers))
