"""Drop, delay, partitions and absence, wrapped round a peer's gossip: UDP and HTTP alike."""

import asyncio
import time
from collections.abc import Callable
from random import Random

from peer.daemon.transport import Link
from peer.protocol.address import Address
from peer.protocol.packet import Packet
from peer.testbed.shared import SharedControls


class FaultyLink:
    """A message meets drop and delay once: at its sender or, if it is a reply, at its recipient."""

    def __init__(self, link: Link, shared: SharedControls, index: int, cycle: float, random: Random) -> None:
        self._link, self._shared, self._cycle, self._random = link, shared, cycle, random
        self._slot = shared.slots[index]

    def send(self, address: Address, packet: Packet) -> None:
        self._carry(address, lambda: self._link.send(address, packet))

    def receive(self, packet: Packet, source: Address) -> Packet | None:
        return None if self._slot.absence else self._link.receive(packet, source)

    def receive_reply(self, packet: Packet, source: Address) -> None:
        self._carry(source, lambda: self._link.receive_reply(packet, source))

    def _carry(self, other: Address, deliver: Callable[[], None]) -> None:
        slot = self._slot
        slot.sent += 1
        if slot.absence or self._across_partition(other):
            slot.cut += 1
        elif (cycles := self._shared.faults.transit(self._random)) is None:
            slot.dropped += 1
        elif cycles:
            asyncio.get_running_loop().call_later(cycles * self._cycle, self._pass, deliver, time.monotonic())
        else:
            slot.passed += 1
            deliver()

    def _pass(self, deliver: Callable[[], None], held_since: float) -> None:
        self._slot.passed += 1
        self._slot.delay += (time.monotonic() - held_since) / self._cycle
        deliver()

    def _across_partition(self, other: Address) -> bool:
        if not self._shared.header.split:
            return False
        index = self._shared.find(other)
        return index is not None and self._shared.slots[index].side != self._slot.side
