"""Lets each sealed message through once, in bounded memory."""

from peer.protocol.envelope import message_id
from peer.protocol.method import Rejected
from peer.protocol.node import Node
from peer.protocol.packet import NO_TICKET, Packet

GENERATION = 4096  # messages; two generations are remembered


class _Recent:
    def __init__(self) -> None:
        self.young: set[bytes] = set()
        self.old: set[bytes] = set()

    def __contains__(self, tag: bytes) -> bool:
        return tag in self.young or tag in self.old

    def add(self, tag: bytes) -> bool:
        """True if the old generation was forgotten to make room."""
        self.young.add(tag)
        if len(self.young) < GENERATION:
            return False
        self.old, self.young = self.young, set()
        return True


class ReplayGuard:
    """A message is forgotten only together with its ticket, so none can ever count twice."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._honoured = _Recent()
        self._others = _Recent()  # apart, so that a flood of recordings can't push the honoured out
        self._latest_in_old = NO_TICKET

    def admit(self, sealed: bytes, packet: Packet, now: float) -> None:
        tag = message_id(sealed)
        if tag in self._honoured or tag in self._others:
            raise Rejected("replay")
        if not self._node.honours(packet.echo, now):
            self._others.add(tag)
        elif self._honoured.add(tag):
            self._node.revoke(self._latest_in_old)
            self._latest_in_old = self._node.ticket(now) + 1
