"""One peer's protocol, free of sockets and clocks: whom to send to, and what to believe.

A packet counts only if it echoes a recent *ticket* of its recipient: a reading of the recipient's own
clock, from a random origin. Tickets travel in view entries, so two peers need neither a handshake nor
clocks that agree, and a recorded packet is worthless later, elsewhere, or after a restart.
"""

from collections import Counter
from collections.abc import Iterable
from random import Random

import msgspec
from numpy.random import Generator

from peer.learning.model import Floats, Labels, Model
from peer.protocol.address import Address
from peer.protocol.cluster import Cluster
from peer.protocol.contacts import Contacts
from peer.protocol.method import Method, Payload, Provenance, Rejected
from peer.protocol.methods import METHODS
from peer.protocol.packet import ANSWER, GREETING, NO_TICKET, PUSH, Entry, Packet
from peer.protocol.view import MAX_AGE, View

Sends = list[tuple[Address, Packet]]

# All in cycles.
TICKET_LIFE = 256  # an entry's whole life, and slow links on top
PATIENCE = 6  # without a push, before a peer asks; by chance that is one cycle in a few hundred
UNREACHABLE = 24  # without a push, before a peer takes it that none can reach it
RELIST_EVERY = 8  # how often such a peer goes into views anyway, in case that has changed

MAX_AHEAD = 3  # messages beyond one a cycle that later cycles make up for
NEWS_PER_CYCLE, NEWS_BURST = 2, 1000  # messages that spread news at once, on top of the one a cycle
SHARED_ENTRIES = 5  # in each packet; sending the whole view costs more, and mixes models more slowly
ONE_RUN = 2**42  # milliseconds; tickets further than this from our origin are from another run


class Node:
    """`now` is in seconds, on any clock: only differences count, and a step backwards counts as none."""

    def __init__(
        self,
        cluster: Cluster,
        identity: int,
        rng: Generator,
        seeds: Iterable[Address] = (),
        method: Method | None = None,
    ) -> None:
        self.cluster = cluster
        self.identity = identity
        self.address: Address | None = None  # to advertise; by default, peers use a packet's source
        self._random = Random(int(rng.integers(2**63)))
        self.method = METHODS[cluster.method](cluster, rng) if method is None else method
        self.method.identify(identity, rng.bytes(16), 0)
        self.view = View(cluster.view_size, cluster.cycle)
        self.contacts = Contacts(seeds, self._random)

        self.cycles = 0
        self.messages_sent = 0
        self.messages_received = 0
        self.rejected: Counter[str] = Counter()
        self.quiet = PATIENCE  # cycles since the last push; a new peer asks at once
        self.silent = 0  # cycles since the last packet of any kind
        self.twin: tuple[Address, int] | None = None  # who else has this identity, and the cycle last seen

        self._terms = (cluster.schema.fingerprint, cluster.method_variant)
        self._cycle = cluster.cycle
        self._stride = -(-cluster.view_size // SHARED_ENTRIES)
        self._origin = self._random.randrange(2**61, 2**62)
        self._ticket_life = int(TICKET_LIFE * cluster.cycle * 1000)
        self._revoked = NO_TICKET
        self._clock = self._ticked_at = float("-inf")
        self._steps_back = 0.0
        self._ahead = 0
        self._allowance = NEWS_BURST
        self._lagging = False
        self._last_heard: Entry | None = None
        self._namesake: Address | None = None

    @property
    def model(self) -> Model | None:
        return self.method.model

    def observe(self, features: Floats, labels: Labels, provenance: Provenance | None = None) -> None:
        self.method.observe(features, labels, provenance)

    def work(self) -> Sends:
        """Run the method's jobs here and now, and spread what comes of them."""
        while job := self.method.job():
            job.finish(job.compute())
        return self.spread()

    def spread(self) -> Sends:
        """Send the method's news to the whole view, as far as the allowance for that goes."""
        entries = self.view.entries
        if (payload := self.method.news()) is None or self._allowance < len(entries):
            return []
        self._allowance -= len(entries)
        return [(address, self._bare(PUSH, ticket, payload)) for _, _, address, ticket in entries]

    def tick(self, now: float) -> Sends:
        """Run one cycle."""
        now = self.advance(now)
        self.cycles += 1
        self.quiet += 1
        self.silent += 1
        if self._allowance < NEWS_BURST:
            self._allowance += NEWS_PER_CYCLE
        gap = now - self._ticked_at
        if gap > PATIENCE * self._cycle:  # back after an absence
            self.quiet = max(self.quiet, PATIENCE + 1)
        self._lagging = gap > MAX_AGE * self._cycle and self.cycles > 1
        self._ticked_at = now
        if gone := self.view.expire(now):
            self.contacts.lose(gone)

        entries, random = self.view.entries, self._random.random
        payloads = self.method.tick(not entries)
        asks = self.quiet > PATIENCE
        sends: Sends = []
        if entries:
            # With no payload the view goes alone, unless a recent burst has used this cycle's message.
            ahead = self._ahead + len(payloads) - 1
            self._ahead = 0 if ahead < 0 else ahead if ahead < MAX_AHEAD else MAX_AHEAD
            for payload in payloads or ((None,) if ahead < 0 or asks else ()):
                target = entries[int(random() * len(entries))]
                if asks and self.cycles % 2 and self._last_heard in entries:
                    target = self._last_heard  # behind NAT, much of the view may be out of reach
                packet = self._packet(PUSH, target[3], asks, payload)
                if sends:
                    # Listed once a cycle: else whoever holds most models would attract still more.
                    packet.asks = packet.listed = False
                sends.append((target[2], packet))
        # The fewer peers in sight, the more each must do to find the rest: a part of any size sends
        # a probe every two or three cycles, and a peer in a large cluster one in 44.
        unheard = self.silent > PATIENCE  # then the view's tickets may have run out unnoticed
        if not entries or unheard or random() * (2 * len(entries) + 4) < 1:
            addresses = self.contacts.pick(() if unheard else {entry[2] for entry in entries})
            sends += [(address, self.hello()) for address in (addresses[:1] if entries else addresses)]
        if self._namesake or self.view.moved:
            sends += self._look_for_twins()
        return sends

    def receive(self, packet: Packet, source: Address, now: float) -> Sends:
        """Take a packet, or count why not. Returns at most one reply, for `source`."""
        now = self.advance(now)
        if packet.sender == self.identity:
            return self._receive_own(packet, source)
        asking = self.quiet > PATIENCE
        if not self.honours(packet.echo, now - self._steps_back):
            if packet.echo != NO_TICKET:
                self.rejected["stale"] += 1
            # A stale packet may be a recording. It is greeted only by a peer that needs company, or
            # whose tickets from before a restart are still in views.
            if packet.kind == PUSH and (packet.echo == NO_TICKET or asking or self.cycles < MAX_AGE):
                return [(source, self._greeting(packet, asking))]
            return []
        reply = None
        if packet.payload is not None:
            try:
                reply = self.method.receive(packet.payload)
            except Rejected as rejection:
                self.rejected[rejection.reason] += 1
                return []
        self.messages_received += 1
        self.silent = 0
        if packet.kind == PUSH:
            self.quiet = 0
        if packet.listed or packet.entries:
            self._merge(packet, source, now)

        offer = (reply or self.method.offer()) if packet.asks else reply
        if packet.kind == GREETING and (asking or packet.asks):
            return [(source, self._packet(PUSH, packet.ticket, asking, offer))]
        if packet.kind == PUSH and packet.asks:
            return [(source, self._packet(ANSWER, packet.ticket, False, offer))]
        return [] if reply is None else [(source, self._bare(ANSWER, packet.ticket, reply))]

    def leave(self, now: float) -> Sends:
        """The packets to send before stopping."""
        self.advance(now)
        fresh = self.view.entries[:SHARED_ENTRIES]  # the likeliest to be alive
        payloads, sends = self.method.hand_over(), []
        for payload in payloads if fresh else ():
            _, _, address, ticket = self._random.choice(fresh)
            packet = self._packet(PUSH, ticket, False, payload)
            packet.listed = False
            sends.append((address, packet))
        return sends

    def hello(self) -> Packet:
        """A packet that any peer of the cluster answers with a greeting."""
        return self._packet(PUSH, NO_TICKET, self.quiet > PATIENCE, None)

    def meet(self, others: Iterable[tuple[Address, "Node"]], now: float) -> None:
        """Fill the view without a message, as a simulation does at its start."""
        entries = [(now, node.identity, at, node.ticket(now)) for at, node in others if node is not self]
        self.view.merge(entries)
        for entry in self.view.entries:
            self.contacts.meet(entry[2])

    def ticket(self, now: float) -> int:
        return self._origin + int((now + self._steps_back) * 1000)

    def honours(self, ticket: int, now: float) -> bool:
        # One millisecond's grace, for rounding.
        return ticket > self._revoked and -1 <= self.ticket(now) - ticket <= self._ticket_life

    def revoke(self, ticket: int) -> None:
        """Stop honouring this ticket and all earlier ones."""
        self._revoked = ticket

    def snapshot(self) -> Payload:
        in_view = [entry[2] for entry in reversed(self.view.entries)]
        addresses = [*self.contacts.lost, *in_view], list(self.contacts.met)
        return [*self._terms, *addresses, self.method.snapshot()]

    def restore(self, snapshot: Payload) -> bool:
        """Resume, or raise `Rejected`. False if the schema or the method's variant has changed.

        The addresses are kept even where the model is not.
        """
        self.restore_contacts(snapshot)
        if tuple(snapshot[:2]) != self._terms:
            return False
        self.method.restore(snapshot[4])
        return True

    def restore_contacts(self, snapshot: Payload) -> None:
        try:
            _, _, lost, met, _ = snapshot
            lost, met = msgspec.convert((lost, met), tuple[list[Address], list[Address]])
        except (TypeError, ValueError, msgspec.ValidationError):
            raise Rejected("malformed") from None
        self.contacts.lose(lost)
        for address in met:
            self.contacts.meet(address)

    def advance(self, now: float) -> float:
        """Tell the node and its method the time."""
        now += self._steps_back
        if now < self._clock:
            self._steps_back += self._clock - now
        else:
            self._clock = self.method.now = now
        return self._clock

    def _bare(self, kind: int, echo: int, payload: Payload) -> Packet:
        """A packet that has no say in views, so that busy peers are in no more of them than others."""
        self.messages_sent += 1
        ticket = self._origin + int(self._clock * 1000)
        return Packet(kind, self.identity, ticket, echo, False, False, None, self._clock, [], payload)

    def _packet(self, kind: int, echo: int, asks: bool, payload: Payload | None) -> Packet:
        self.messages_sent += 1
        now, entries = self._clock, self.view.entries
        if len(entries) > SHARED_ENTRIES:
            # A view may be far larger than its cluster, and must still share some of what it has.
            stride = self._stride if self._stride < len(entries) else len(entries) // 2
            entries = entries[int(self._random.random() * stride) :: stride]
        listed = self.quiet < UNREACHABLE or not self.cycles % RELIST_EVERY or kind != PUSH
        if self._lagging and entries:
            listed = False  # models sent to a peer this slow would pile up there; it asks instead
        ticket = self._origin + int(now * 1000)
        return Packet(kind, self.identity, ticket, echo, asks, listed, self.address, now, entries[:], payload)

    def _greeting(self, hello: Packet, asks: bool) -> Packet:
        greeting = self._packet(GREETING, hello.ticket, asks, None)
        if not hello.asks and len(self.view) == self.cluster.view_size:
            # A routine probe gets one introduction. A large cluster's seed greets many a cycle, and
            # would otherwise draw a large share of all models to itself and its view.
            greeting.listed, greeting.entries = False, [self._random.choice(self.view.entries)]
        return greeting

    def _merge(self, packet: Packet, source: Address, now: float) -> None:
        # Ages, not timestamps: a peer with a fast clock would otherwise take over every view.
        # The time in transit is unknown, and counts as one cycle.
        shift = now - packet.clock - self._cycle
        entries = []
        for issued, identity, address, ticket in packet.entries:
            if identity != self.identity:
                entries.append((issued + shift, identity, address, ticket))
            elif abs(ticket - self._origin) > ONE_RUN and address not in self.contacts.own:
                self._namesake = address  # this peer before a restart, or a copy of it
        if packet.listed:
            self._last_heard = (now, packet.sender, packet.address or source, packet.ticket)
            entries.append(self._last_heard)
        self.view.merge(entries)
        if self.messages_received < 64 or not self.messages_received % 64:
            self.contacts.meet(packet.address or source)

    def _look_for_twins(self) -> Sends:
        """A peer at a new address has moved, or is a copy. Told the old one, it finds out with a hello."""
        sends = []
        if self.view.moved:
            old, (_, _, address, ticket) = self.view.moved
            if abs(ticket - old[3]) > ONE_RUN:
                sends.append((address, self._packet(PUSH, ticket, False, None)))
                sends[0][1].entries = [old]
        if self._namesake:
            sends.append((self._namesake, self.hello()))
        self._namesake = self.view.moved = None
        return sends

    def _receive_own(self, packet: Packet, source: Address) -> Sends:
        if abs(packet.ticket - self._origin) <= ONE_RUN:
            if source not in self.contacts.own:
                self.contacts.own.append(source)
        elif self.honours(packet.echo, self._clock - self._steps_back):
            self.twin = (source, self.cycles)
            if packet.kind == GREETING:  # so that the other has proof too
                return [(source, self._packet(PUSH, packet.ticket, False, None))]
        elif packet.kind == PUSH:
            return [(source, self._packet(GREETING, packet.ticket, False, None))]
        return []
