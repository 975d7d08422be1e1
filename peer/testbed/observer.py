"""Learns how peers are doing through their public API, a few peers at a time."""

import asyncio
import random
import statistics
from collections import deque
from contextlib import suppress
from functools import partial

import msgspec

from peer.client import NoModel
from peer.learning.model import Labels
from peer.learning.modelfile import load_model
from peer.scenario import Workload
from peer.testbed.swarm import Swarm

VISITS_PER_ROUND = 20
ROUND_SECONDS = 3.0  # at most, so that one frozen peer does not blind it
LINKS_SHOWN = 3  # of a view's freshest entries
RECENT_ROUNDS = 10


class Seen(msgspec.Struct):
    """A peer at its latest visit."""

    error: float | None = None
    age: int | None = None
    rows: int | None = None
    view: int | None = None
    links: list[int] = msgspec.field(default_factory=list)


class Observer:
    def __init__(self, swarm: Swarm, workload: Workload) -> None:
        self._swarm, self._workload = swarm, workload
        self._test = workload.features[workload.test_index]
        peers = len(swarm.shared.slots)
        self._turns = deque(random.sample(range(peers), peers))  # shuffled, so each round is a fair sample
        self.seen = [Seen() for _ in range(peers)]
        self.drifts_detected = 0
        self._drift_levels: dict[int, int] = {}

        # Differences between visits to one process, summed over all: a restart resets a peer's counters.
        self._counters: dict[int, tuple[int, dict[str, float]]] = {}
        self.totals = dict.fromkeys(
            ("cycles", "cycles_missed", "messages_sent", "messages_received", "bytes_sent"), 0.0
        )
        self._earlier: deque[dict[str, float]] = deque([self.totals.copy()], RECENT_ROUNDS)

    @property
    def answered(self) -> int:
        """How many peers have ever answered."""
        return len(self._counters)

    def cycles_achieved(self, lately: bool = False) -> float | None:
        """The share of scheduled cycles that ran."""
        ran, missed = (
            self.totals[key] - lately * self._earlier[0][key] for key in ("cycles", "cycles_missed")
        )
        return ran / (ran + missed) if ran else None

    async def sweep(self) -> None:
        """Read every peer's status."""
        await self._swarm.each(self._swarm.shared.present(), self._read_status)

    async def visit(self, cycle: float, with_links: bool) -> list[float]:
        """Visit the next few online peers, and return the test errors of those that are scored."""
        present, chosen = self._swarm.shared.present(), list[int]()
        for _ in range(len(self._turns)):
            self._turns.rotate()
            if (index := self._turns[0]) in present and present[index].online:
                chosen.append(index)
                if len(chosen) == VISITS_PER_ROUND:
                    break
        errors: list[float] = []
        with_links |= len(present) <= VISITS_PER_ROUND  # a small swarm can afford them for a first look
        self._earlier.append(self.totals.copy())
        with suppress(TimeoutError):
            async with asyncio.timeout(ROUND_SECONDS):
                await self._swarm.each(
                    chosen, partial(self._visit, self._workload.test_labels(cycle), errors)
                )
                await self._swarm.each(chosen if with_links else (), self._read_links)
        # A drift counts as detected once most peers have seen it.
        if levels := [self._drift_levels[index] for index in chosen if index in self._drift_levels]:
            self.drifts_detected = max(self.drifts_detected, statistics.median_low(levels))
        return errors

    async def _visit(self, truth: Labels, errors: list[float], index: int) -> None:
        await self._read_status(index)
        if self._workload.in_order:
            return
        model = None
        with suppress(NoModel):
            model, _ = load_model(await self._swarm.client(index).model())
        self.seen[index].error = error = self._workload.error(model, self._test, truth)
        if index < self._workload.honest:
            errors.append(error)

    async def _read_status(self, index: int) -> None:
        pid = self._swarm.shared.slots[index].pid
        status = await self._swarm.client(index).status()
        seen = self.seen[index]
        seen.rows, seen.view = status["rows_accepted"], status["view_size"]
        seen.age = status["model"] and status["model"]["age"]

        counters = {key: status[key] for key in (*self.totals, "drifts")}
        pid_before, before = self._counters.get(index, (0, counters))
        self._counters[index] = pid, counters
        if pid != pid_before:
            self._drift_levels[index] = self.drifts_detected
            return
        for key in self.totals:
            self.totals[key] += counters[key] - before[key]
        level = self._drift_levels[index] + int(counters["drifts"] - before["drifts"])
        self._drift_levels[index] = max(level, self.drifts_detected - 1)

    async def _read_links(self, index: int) -> None:
        members = sorted(await self._swarm.client(index).members(), key=lambda member: member.age)
        found = (self._swarm.shared.find(member.address) for member in members[:LINKS_SHOWN])
        self.seen[index].links = [other for other in found if other is not None]
