"""A message between two nodes, as it is held in memory."""

from dataclasses import dataclass

from peer.protocol.address import Address
from peer.protocol.method import Payload

# When the peer issued the entry (on the holder's clock), its identity, its address and its ticket.
Entry = tuple[float, int, Address, int]

PUSH = 0  # the sender's own doing; every other kind is a reply
GREETING = 1  # to a packet with no valid ticket: "here is one"
ANSWER = 2  # to a packet that asks
WITHHELD = 3  # an answer whose payload did not fit a datagram: "ask over HTTP"

NO_TICKET = 0


@dataclass(slots=True)
class Packet:
    kind: int
    sender: int
    ticket: int  # the sender's, for whoever writes to it next
    echo: int  # the recipient's, which proves that this packet is recent and meant for it
    asks: bool  # the sender wants the recipient's model in reply
    listed: bool  # the sender may go into views
    address: Address | None  # where the sender listens, if not where the packet comes from
    clock: float  # the sender's, only to tell the entries' ages; it is never sent
    entries: list[Entry]
    payload: Payload | None
