"""Drop, delay, partitions and absence, wrapped round a peer's gossip: UDP and HTTP alike."""

import asyncio
import time
from collections.abc import Callable
from random import Random

from peer.daemon.transport import Link
from peer.protocol.address import Address
from peer.protocol.packet import Packet
from peer.testbed.switchboard import Switchboard


class FaultyLink:
    """A message meets drop and delay once: at its sender or, if it is a reply, at its recipient."""

    def __init__(self, link: Link, board: Switchboard, index: int, cycle: float, random: Random) -> None:
        self._link, self._board, self._cycle, self._random = link, board, cycle, random
        self._line = board.lines[index]

    def send(self, address: Address, packet: Packet) -> None:
        self._carry(address, lambda: self._link.send(address, packet))

    def receive(self, packet: Packet, source: Address) -> Packet | None:
        return None if self._line.absence else self._link.receive(packet, source)

    def receive_reply(self, packet: Packet, source: Address) -> None:
        self._carry(source, lambda: self._link.receive_reply(packet, source))

    def _carry(self, other: Address, deliver: Callable[[], None]) -> None:
        line = self._line
        line.sent += 1
        if line.absence or self._across_partition(other):
            line.cut += 1
        elif (cycles := self._board.faults.transit(self._random)) is None:
            line.dropped += 1
        elif cycles:
            asyncio.get_running_loop().call_later(cycles * self._cycle, self._pass, deliver, time.monotonic())
        else:
            line.passed += 1
            deliver()

    def _pass(self, deliver: Callable[[], None], held_since: float) -> None:
        self._line.passed += 1
        self._line.delay += (time.monotonic() - held_since) / self._cycle
        deliver()

    def _across_partition(self, other: Address) -> bool:
        if not self._board.header.split:
            return False
        index = self._board.find(other)
        return index is not None and self._board.lines[index].side != self._line.side
