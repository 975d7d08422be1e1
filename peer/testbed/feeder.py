"""Posts each peer its rows, as a user's program would."""

import asyncio
import time

import numpy as np

from peer.client import NoModel, PeerError, Unreachable
from peer.learning.encode import Encoder
from peer.learning.model import Labels
from peer.scenario import Rows, Workload
from peer.testbed.swarm import CALLS_AT_ONCE, Swarm

# A request costs several times what a gossip cycle does. Past this rate, peers take turns and get
# the rows of several cycles at once, so that feeding costs the same however many peers there are.
REQUESTS_PER_SECOND = 150
BURST_SECONDS = 0.5  # of unused turns that may be taken at once
MAX_WAITING_ROWS = 2_000_000


class Feeder:
    def __init__(self, swarm: Swarm, workload: Workload) -> None:
        self._swarm, self._workload = swarm, workload
        self._waiting: dict[int, list[tuple[int, float, float]]] = {}  # row, label and true label, by peer
        self._encoder = Encoder(workload.schema)
        self._turns: asyncio.Queue[int] = asyncio.Queue()  # each waiting peer, unless it is being fed
        self._last_turn = 0.0
        self._unsent = 0
        self.rows_fed = 0
        self.refusal: str | None = None  # the latest
        # For a table in order, each row is predicted before it is learned: wrong and tried, by peer.
        self.scores = np.zeros((2, len(swarm.shared.slots)))

    @property
    def idle(self) -> bool:
        return not self._unsent

    @property
    def full(self) -> bool:
        return self._unsent >= MAX_WAITING_ROWS

    def add(self, rows: Rows) -> None:
        """Rows for a peer that is away are lost, as in the simulator."""
        slots = self._swarm.shared.slots
        triples = zip(rows.index.tolist(), rows.labels.tolist(), rows.truth.tolist(), strict=True)
        for peer, triple in zip(rows.peers.tolist(), triples, strict=True):
            if slots[peer].online:
                if peer not in self._waiting:
                    self._turns.put_nowait(peer)
                self._waiting.setdefault(peer, []).append(triple)
                self._unsent += 1

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(CALLS_AT_ONCE)))

    async def _work(self) -> None:
        while True:
            peer = await self._turns.get()
            now = time.monotonic()
            self._last_turn = max(self._last_turn + 1 / REQUESTS_PER_SECOND, now - BURST_SECONDS)
            await asyncio.sleep(self._last_turn - now)
            rows, self._waiting[peer] = self._waiting[peer], []
            try:
                await self._feed(peer, *map(np.array, zip(*rows, strict=True)))
            except PeerError as error:
                if not isinstance(error, Unreachable):
                    self.refusal = f"Peer {peer} refused its rows: {error}"
            self._unsent -= len(rows)
            if self._waiting[peer]:
                self._turns.put_nowait(peer)
            else:
                del self._waiting[peer]

    async def _feed(self, peer: int, index: Labels, labels: Labels, truth: Labels) -> None:
        workload, client = self._workload, self._swarm.client(peer)
        if workload.in_order and peer < workload.honest:
            try:
                answer = await client.predict(workload.records(index))
                predicted = self._encoder.labels(answer.labels or answer.values)
                wrong = float(workload.errors(predicted, truth).sum())
            except NoModel:
                wrong = len(index) * workload.error(None, workload.features[index], truth)
            self.scores[:, peer] += wrong, len(index)
        accepted = await client.learn(workload.records(index, labels))
        self.rows_fed += accepted
