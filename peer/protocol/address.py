"""Addresses as text ("10.0.0.1:7470", "[::1]:7470") and as bytes on the wire."""

from functools import lru_cache
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

Address = str

# Each message converts a dozen addresses, and mostly the same ones.
_remembered = lru_cache(64)


@_remembered
def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    if bracketed:
        host = host[1:-1]
    if not host or not port.isdecimal() or int(port) > 65535 or (":" in host and not bracketed):
        raise ValueError(f"{address!r} is not HOST:PORT, such as 10.0.0.1:7470 or [::1]:7470")
    return host, int(port)


def join(host: str, port: int) -> Address:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@_remembered
def pack(address: Address) -> bytes:
    host, _, port = address.rpartition(":")
    packed = inet_pton(AF_INET6, host[1:-1]) if host[0] == "[" else inet_pton(AF_INET, host)
    return packed + int(port).to_bytes(2)


@_remembered
def unpack(data: bytes) -> Address:
    """Raises ValueError unless `data` is an address that a message can be sent to."""
    host, port = data[:-2], data[-2:]
    if not any(host) or not any(port):
        raise ValueError("a wildcard is no address")
    if len(host) == 4:
        return f"{inet_ntop(AF_INET, host)}:{int.from_bytes(port)}"
    return f"[{inet_ntop(AF_INET6, host)}]:{int.from_bytes(port)}"
