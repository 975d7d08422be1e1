"""A cluster in virtual time, made of the `Node` that the daemon runs."""

import gc
from collections.abc import Callable, Iterable
from functools import partial
from heapq import heappop, heappush
from ipaddress import IPv4Address
from random import Random

import numpy as np

from peer.lab.learners import Learners
from peer.learning.fit import fit
from peer.learning.model import Labels
from peer.learning.outputs import outputs
from peer.protocol import wire
from peer.protocol.address import Address
from peer.protocol.cluster import Cluster
from peer.protocol.golf import AdaGoLF
from peer.protocol.methods import Factory
from peer.protocol.node import Node, Sends
from peer.protocol.packet import Packet
from peer.scenario import Faults, Rows, Scenario

# Methods that only the lab has: the one that a real cluster would name, and how to build the variant.
VARIANTS: dict[str, tuple[str, Factory]] = {
    "adagolf-printed": ("adagolf", partial(AdaGoLF, printed=True)),
}
MAX_SIZE_GAP = 251  # messages between two that are measured; encoding each would cost more than simulating it
FIRST_ADDRESS = IPv4Address("10.0.0.1")


class Simulation(Learners):
    """Peers start with random views, and each ticks at its own moment of the cycle. A cycle is a second.

    Between steps, a caller may change `faults`, `offline` and `link`, or replace one of `nodes`.
    `method` builds each peer's method, in place of the one that the scenario names.
    """

    def __init__(self, scenario: Scenario, method: Factory | None = None) -> None:
        super().__init__(scenario)
        name, variant = VARIANTS.get(scenario.method, (scenario.method, None))
        self.cluster = Cluster(
            self.workload.schema,
            name,
            cycle=1.0,
            epsilon=scenario.epsilon,
            min_rows=scenario.min_rows,
            linear=scenario.linear,
        )
        self.faults = scenario.network
        # Sees each message as (sender, recipient, packet), and loses it by returning False.
        self.link: Callable[[int, int, Packet], bool] | None = None
        self.nodes: list[Node] = []
        self.addresses: list[Address] = []

        self._method = method or variant
        self._random = Random(int(scenario.rng("network").integers(2**63)))
        self._peer_at: dict[Address, int] = {}
        self._schedule: list[tuple[float, int]] = []  # the moment of the cycle at which each peer ticks
        self._in_flight: list[tuple[float, int, int, int, Packet]] = []  # a heap, by time of arrival
        self._up: list[bool] = []
        self._perfect = True
        self._sizes = self._sized = 0  # bytes, and the messages that they stand for

        for peer in range(scenario.peers):
            self._add(seeds=[0] if peer else [])
        self._schedule.sort()
        for node in self.nodes:
            known = self._random.sample(
                range(scenario.peers), min(scenario.peers, self.cluster.view_size + 1)
            )
            node.meet([(self.addresses[peer], self.nodes[peer]) for peer in known], 0.0)

    @property
    def bytes_sent(self) -> float:
        return self.messages * self._sizes / max(self._sized, 1)

    def add_peer(self, seeds: Iterable[int] = (0,)) -> int:
        """Start a new peer that knows only `seeds`, and return its number. It is dealt no rows."""
        self._add(seeds)
        self._schedule.sort()
        self.online = np.append(self.online, True)
        return len(self.nodes) - 1

    def _add(self, seeds: Iterable[int]) -> None:
        peer = len(self.nodes)
        rng = self.scenario.rng("peer", peer)
        method = None if self._method is None else self._method(self.cluster, rng)
        known = [self.addresses[seed] for seed in seeds]
        self.nodes.append(Node(self.cluster, self._random.getrandbits(64), rng, known, method))
        self.addresses.append(f"{FIRST_ADDRESS + peer}:7470")
        self._peer_at[self.addresses[peer]] = peer
        self._schedule.append((self._random.random(), peer))

    def _advance(self, rows: Rows) -> None:
        # A cycle makes next to no cyclic garbage, and a collection in its midst walks every peer's view.
        collecting = gc.isenabled()
        gc.disable()
        try:
            self._deal(rows)
            self._tick()
        finally:
            if collecting:
                gc.enable()

    def _deal(self, rows: Rows) -> None:
        nodes, features, labels = self.nodes, self.workload.features[rows.index], rows.labels
        if (rows.peers[1:] != rows.peers[:-1]).all():  # a row each, which needs no slicing
            for peer, row, label in zip(rows.peers.tolist(), features[:, None], labels[:, None], strict=True):
                nodes[peer].observe(row, label)
        else:
            for peer, part in rows.by_peer():
                nodes[peer].observe(features[part], labels[part])

    def _tick(self) -> None:
        self._up = up = self.online.tolist()
        self._perfect = not (
            self.faults != Faults(churn=self.faults.churn) or self.link or self.scenario.split_at(self.cycle)
        )
        nodes, cycle, in_flight, send = self.nodes, self.cycle, self._in_flight, self._send
        for moment, peer in self._schedule:
            now = cycle + moment
            if in_flight and in_flight[0][0] <= now:
                self._land(now)
            if up[peer]:
                send(peer, nodes[peer].tick(now), now)
                if sends := nodes[peer].work():
                    send(peer, sends, now)
        self._land(cycle + 1)
        for peer, node in enumerate(nodes):  # a real peer does not wait for its cycle either
            if up[peer] and node.method.eager and (sends := node.work()):
                send(peer, sends, cycle + 1)

    def _send(self, sender: int, sends: Sends, now: float) -> None:
        for address, packet in sends:
            if self.messages >= self._sized:
                stands_for = min(MAX_SIZE_GAP, 1 + self.messages // 50)
                self._sizes += wire.size(packet) * stands_for
                self._sized += stands_for
            self.messages += 1
            recipient = self._peer_at[address]
            delay = 0.0 if self._perfect else self._transit(sender, recipient, packet)
            if delay:
                heappush(self._in_flight, (now + delay, self.messages, sender, recipient, packet))
            elif delay is not None:
                self._deliver(sender, recipient, packet, now)

    def _transit(self, sender: int, recipient: int, packet: Packet) -> float | None:
        if self.link is not None and not self.link(sender, recipient, packet):
            return None
        scenario = self.scenario
        if scenario.split_at(self.cycle) and scenario.side(sender) != scenario.side(recipient):
            return None
        return self.faults.transit(self._random)

    def _land(self, until: float) -> None:
        while self._in_flight and self._in_flight[0][0] <= until:
            arrival, _, sender, recipient, packet = heappop(self._in_flight)
            self._deliver(sender, recipient, packet, arrival)

    def _deliver(self, sender: int, recipient: int, packet: Packet, now: float) -> None:
        if self._up[recipient] and (
            replies := self.nodes[recipient].receive(packet, self.addresses[sender], now)
        ):
            self._send(recipient, replies, now)

    def _error(self, peers: list[int], index: Labels, truth: Labels) -> float:
        features = self.workload.features[index]
        models, schema = [self.nodes[peer].model for peer in peers], self.workload.schema
        if self.on_scored is not None:
            # A peer with no model guesses, as one with no weights does.
            guess = fit(features[:0], truth[:0], len(schema.classes))
            self.on_scored(outputs(models[0] or guess, schema, features), truth)
        return sum(self.workload.error(model, features, truth) for model in models) / len(models)
