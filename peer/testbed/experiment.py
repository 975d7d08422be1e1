"""Plays a scenario to a swarm of real peers, cycle by cycle, and records how they do."""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import numpy as np

from peer.learning.model import Floats
from peer.scenario import Churn, Workload, reference_for
from peer.testbed.controls import Control, Heal, Partition
from peer.testbed.feeder import Feeder
from peer.testbed.observer import Observer
from peer.testbed.record import Event, Measurement, Recording
from peer.testbed.shared import Absence
from peer.testbed.swarm import Swarm

SAMPLE_SECONDS = 0.5
TRAFFIC_SAMPLES = 4  # rates are means over this many, since a cycle may be longer than a sample
REFERENCE_SHARE = 0.03  # of a core; refitting a wide model takes seconds
ENOUGH_CYCLES = 0.9
PATIENCE_SECONDS = 5.0
COUNTERS = ("sent", "cut", "dropped", "passed", "delay")


class Experiment:
    def __init__(self, swarm: Swarm, workload: Workload, absence: Absence = Absence.OFFLINE) -> None:
        self.swarm, self.shared, self.workload = swarm, swarm.shared, workload
        self.observer, self.record = Observer(swarm, workload), Recording()
        self.cycle = 0  # the next to be dealt
        self.watched_until = 0.0  # a large swarm's links are read only while a dashboard draws them

        scenario = self._scenario = workload.scenario
        self._feeder, self._reference = Feeder(swarm, workload), reference_for(workload, linear=True)
        self._churn = Churn(scenario.peers, scenario.network.churn, scenario.rng("churn"))
        self._absence = absence
        self._started = time.monotonic()
        self._alone: float | None = None
        self._alone_due = 0.0
        self._scores = self._feeder.scores.copy()
        self._scores_at: list[tuple[float, float, float]] = []  # seconds, wrong, tried
        self._traffic = deque[Floats](maxlen=TRAFFIC_SAMPLES)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def title(self) -> str:
        scenario, cluster = self._scenario, self.swarm.cluster
        source = scenario.stream if scenario.data is None else Path(scenario.data).name
        peers = len(self.shared.present())
        return f"{peers:,} real peers, {cluster.method} on {source}, a cycle every {cluster.cycle:g} s"

    @property
    def warning(self) -> str | None:
        cycle, achieved = self.swarm.cluster.cycle, self.observer.cycles_achieved(lately=True)
        if self.seconds - self.cycle * cycle > PATIENCE_SECONDS and self.cycle != self.workload.cycles:
            return (
                "This machine cannot feed rows as fast as the scenario asks. Lower --rate, or raise --cycle."
            )
        if achieved is None or achieved >= ENOUGH_CYCLES or self.seconds < min(PATIENCE_SECONDS, 100 * cycle):
            return self._feeder.refusal
        return (
            f"This machine cannot hold a {cycle:g} s cycle: peers ran {achieved:.0%} of theirs. "
            "Raise --cycle, or lower --peers."
        )

    def control(self, control: Control) -> str:
        text = control.apply(self)
        self._note(control.name, text)
        return text

    async def run(self, stop: asyncio.Event, display: Coroutine[Any, Any, None]) -> None:
        """Run, with `display` alongside, until `stop` is set or a table ends."""
        self.shared.faults = self._scenario.network
        self._before = {counter: self.shared.total(counter) for counter in COUNTERS}
        self._started = time.monotonic()
        self._traffic.append(self._count_traffic())
        jobs = (self._play(), self._feeder.run(), self._watch(), display, stop.wait())
        tasks = [asyncio.create_task(job) for job in jobs]
        done, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            task.cancel()
        await asyncio.wait(tasks)
        for task in done:
            task.result()
        await self._sample()
        await self.observer.sweep()

    def summary(self) -> dict[str, Any]:
        samples, totals = self.record.samples, self.observer.totals
        sent, cut, dropped, passed, delay = (
            self.shared.total(name) - self._before[name] for name in COUNTERS
        )
        half = samples[-1].seconds / 2
        errors = [sample.error for sample in samples if sample.seconds >= half and sample.error is not None]
        error = statistics.fmean(errors) if errors else None
        if self.workload.in_order:  # each row counts once, however the samples fell
            _, wrong, tried = np.sum([row for row in self._scores_at if row[0] >= half], axis=0).tolist()
            error = _ratio(wrong, tried)
        alone, central = self._reference.mean(self.cycle / 2)
        return {
            "seconds": samples[-1].seconds,
            "cycles": self.cycle,
            "cycles_achieved": self.observer.cycles_achieved(),
            "error": error,
            "error_alone": alone,
            "error_central": central,
            "drop_observed": _ratio(dropped, sent - cut) or 0.0,
            "delay_observed": _ratio(delay, passed) or 0.0,
            "delivered_share": _ratio(totals["messages_received"], totals["messages_sent"]),
            "online_share": statistics.fmean(sample.online for sample in samples) / self._scenario.peers,
            "messages_per_peer_cycle": _ratio(totals["messages_sent"], totals["cycles"]),
            "bytes_per_peer_cycle": _ratio(totals["bytes_sent"], totals["cycles"]),
            "rows_fed": self._feeder.rows_fed,
            "events": [event._asdict() for event in self.record.events],
        }

    def _note(self, kind: str, text: str) -> None:
        self.record.events.append(Event(round(self.seconds, 2), kind, text))

    async def _play(self) -> None:
        while self.cycle != self.workload.cycles:
            await asyncio.sleep(max(0.0, self.cycle * self.swarm.cluster.cycle - self.seconds))
            if self._feeder.full:
                await asyncio.sleep(SAMPLE_SECONDS)
            else:
                self._play_cycle(self.cycle)
                self.cycle += 1
        while not self._feeder.idle:
            await asyncio.sleep(0.05)

    def _play_cycle(self, cycle: int) -> None:
        scenario = self._scenario
        on_schedule = scenario.drift_period and not cycle % scenario.drift_period
        if on_schedule and cycle in self.workload.drifts(cycle):  # a gradual drift has no moment to mark
            self._note("drift", "the concept changed, on schedule")
        if scenario.split_at(cycle) != scenario.split_at(cycle - 1):
            self.control(Partition() if scenario.split_at(cycle) else Heal())
        if scenario.network.churn:
            for slot, online in zip(self.shared.slots, self._churn.online(cycle).tolist(), strict=True):
                slot.absence = Absence.NONE if online else self._absence
        rows = self.workload.rows(cycle)
        self._reference.observe(rows)
        self._feeder.add(rows)

    async def _watch(self) -> None:
        while True:
            await self._sample()
            await asyncio.sleep(SAMPLE_SECONDS - self.seconds % SAMPLE_SECONDS)

    async def _sample(self) -> None:
        detected = self.observer.drifts_detected
        errors = await self.observer.visit(self.cycle, with_links=time.monotonic() < self.watched_until)
        if self.observer.drifts_detected > detected:
            self._note("detected", "most peers have noticed a drift")
        error = statistics.fmean(errors) if errors else None
        if self.workload.in_order:
            error = self._score_in_order()
        if self.cycle and self.seconds >= self._alone_due:
            before = time.thread_time()
            self._alone, _ = self._reference.measure(self.cycle)
            self._alone_due = self.seconds + (time.thread_time() - before) / REFERENCE_SHARE

        now = self._count_traffic()
        seconds, sent, dropped = (now - self._traffic[0]).tolist()
        self._traffic.append(now)
        sample = Measurement(
            seconds=round(self.seconds, 2),
            cycle=self.cycle,
            error=error,
            best=min(errors, default=error),
            worst=max(errors, default=error),
            alone=self._alone,
            online=sum(slot.online for slot in self.shared.present().values()),
            sent=sent / max(seconds, SAMPLE_SECONDS),
            dropped=dropped / max(seconds, SAMPLE_SECONDS),
            cycles_achieved=self.observer.cycles_achieved(lately=True),
        )
        self.record.samples.append(sample)

    def _score_in_order(self) -> float | None:
        """The test-then-train error of the rows fed since the last call."""
        scores = self._feeder.scores
        wrong, tried = (scores - self._scores).sum(axis=1).tolist()
        self._scores = scores.copy()
        self._scores_at.append((self.seconds, wrong, tried))
        for seen, (its_wrong, its_tried) in zip(self.observer.seen, scores.T.tolist(), strict=True):
            seen.error = _ratio(its_wrong, its_tried)
        return _ratio(wrong, tried)

    def _count_traffic(self) -> Floats:
        total = self.shared.total
        return np.array([time.monotonic(), total("sent"), total("dropped") + total("cut")])


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
