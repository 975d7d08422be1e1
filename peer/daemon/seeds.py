"""Keeps the names in --join and --advertise resolved, since what they point to may change."""

import asyncio

import structlog

from peer.daemon.config import Options
from peer.daemon.sockets import literal, resolve
from peer.daemon.transport import Transport
from peer.protocol.address import Address

log = structlog.get_logger()

# Seconds between look-ups.
WHEN_ALONE = 1.0
WHEN_JOINED = 10.0


class Seeds:
    def __init__(self, options: Options, transport: Transport) -> None:
        self._options = options
        self._transport = transport
        names = [*options.join, *([options.advertise] if options.advertise else [])]
        self._found: dict[str, list[Address]] = {name: [] for name in names}
        for name in names:
            if address := literal(name):
                if not transport.can_reach(address) and name in options.join:
                    raise ValueError(
                        f"{name} can't be reached from {transport.address}; use --gossip [::]:PORT"
                    )
                self._found[name] = [address]
        self._names = [name for name, found in self._found.items() if not found]
        self._apply()

    @property
    def unresolved(self) -> list[str]:
        return [name for name in self._names if not self._found[name]]

    async def follow(self) -> None:
        await asyncio.gather(*map(self._follow, self._names))

    async def _follow(self, name: str) -> None:
        while True:
            found = sorted(filter(self._transport.can_reach, await resolve(name)))
            if found and found != self._found[name]:  # while DNS is down, the last answer stands
                log.info("name resolved", name=name, addresses=found[:8])
                self._found[name] = found
                self._apply()
            await asyncio.sleep(
                WHEN_JOINED if self._found[name] and self._transport.node.view else WHEN_ALONE
            )

    def _apply(self) -> None:
        node = self._transport.node
        seeds = [address for name in self._options.join for address in self._found[name]]
        node.contacts.seeds = [seed for seed in seeds if not self._transport.is_own(seed)]
        if self._options.advertise:
            node.address = next(iter(self._found[self._options.advertise]), None)
