"""A whole testbed on this machine: start the peers, run the experiment, and leave nothing behind."""

import asyncio
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peer.daemon.config import write_cluster
from peer.daemon.listener import listen
from peer.protocol.cluster import Cluster
from peer.scenario import Workload
from peer.testbed import terminal
from peer.testbed.dashboard import Dashboard, bind
from peer.testbed.experiment import Experiment
from peer.testbed.folder import Folder
from peer.testbed.shared import Absence, SharedControls
from peer.testbed.swarm import Swarm

PEER_BYTES = 10 << 20  # roughly
LINE_SECONDS = 2.0

Progress = Callable[[str], AbstractContextManager[Callable[[float], None]]]


@dataclass(frozen=True)
class Settings:
    """What a scenario leaves unsaid, because a simulation needs none of it."""

    cycle: float  # seconds
    duration: float | None = None
    absence: Absence = Absence.OFFLINE
    port: int | None = None
    out: Path | None = None

    def __post_init__(self) -> None:
        if self.duration is not None and not 0 < self.duration < math.inf:
            raise ValueError(f"duration must be a number of seconds above 0, not {self.duration}")


async def run_testbed(workload: Workload, settings: Settings, progress: Progress) -> dict[str, Any]:
    """Run until the duration is over, the table ends or a signal comes. Returns the summary."""
    began, scenario, loop = time.monotonic(), workload.scenario, asyncio.get_running_loop()
    cluster = Cluster(
        workload.schema,
        scenario.method,
        settings.cycle,
        epsilon=scenario.epsilon,
        min_rows=scenario.min_rows,
        linear=scenario.linear,
    )
    if scenario.peers > (fit := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // PEER_BYTES):
        raise ValueError(f"this machine's memory holds about {fit:,} peers; `driftpeer simulate` runs more")
    if settings.out:
        settings.out.mkdir(parents=True, exist_ok=True)

    stop = stop_on_signals()
    with bind(settings.port) as bound, _launched(cluster, scenario.peers, stop) as folder:
        async with Swarm(folder) as swarm:
            experiment = Experiment(swarm, workload, settings.absence)
            with progress(f"starting {scenario.peers:,} peers") as update:
                await _wait_for_peers(swarm.shared, stop, update)
                await experiment.observer.sweep()
            summary = {
                "peers": experiment.observer.answered,
                "method": cluster.method,
                "cycle": cluster.cycle,
                "startup_seconds": round(time.monotonic() - began, 2),
            }
            if settings.duration is not None:
                loop.call_later(settings.duration, stop.set)
            url = f"http://127.0.0.1:{bound.getsockname()[1]}/"
            if sys.stderr.isatty():
                display = terminal.show_live(experiment, url, stop)
            else:
                display = terminal.show_lines(experiment, url, LINE_SECONDS)
            async with listen(bound, Dashboard(experiment).handle):
                await experiment.run(stop, display)
            summary |= experiment.summary() | {"pss_mb_per_peer": _memory_per_peer(swarm.shared)}
    if settings.out:
        experiment.record.save(settings.out, experiment.title)
    return summary


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # as under nohup
    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@contextmanager
def _launched(cluster: Cluster, peers: int, stop: asyncio.Event) -> Iterator[Folder]:
    """Keep a launcher running. Should it die, `stop` is set, and leaving raises."""
    loop, folder = asyncio.get_running_loop(), Folder(Path(tempfile.mkdtemp(prefix="driftpeer-testbed-")))

    def ended() -> None:
        loop.remove_reader(output)
        stop.set()

    try:
        write_cluster(folder.cluster, cluster)
        SharedControls.create(folder.shared, peers, lease=math.inf)
        # In a session of its own it outlives a signal to our whole group, and so can clear up. Linux
        # also shares the cores out by session, so a thousand busy peers cannot starve the dashboard.
        command = [sys.executable, "-P", "-m", "peer.testbed.launcher", str(folder.path)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as launcher:
            assert launcher.stdout is not None
            output = launcher.stdout.fileno()
            loop.add_reader(output, ended)  # nothing is written there, and it closes with the last peer
            try:
                yield folder
            finally:
                loop.remove_reader(output)
        if launcher.returncode:
            raise OSError("the process that keeps the peers has died, and they have stopped with it")
    finally:
        shutil.rmtree(folder.path, ignore_errors=True)


async def _wait_for_peers(
    shared: SharedControls, stop: asyncio.Event, update: Callable[[float], None]
) -> None:
    while (up := sum(bool(slot.pid) for slot in shared.slots)) < len(shared.slots):
        if stop.is_set() or shared.total("killed"):
            raise OSError(f"stopped with {up:,} of {len(shared.slots):,} peers started")
        update(up / len(shared.slots))
        await asyncio.sleep(0.05)


def _memory_per_peer(shared: SharedControls) -> float | None:
    """Mean proportional set size in MB, where Linux's /proc tells it."""
    sizes = []
    for slot in shared.slots[:: math.ceil(len(shared.slots) / 100)]:
        with suppress(OSError):
            rollup = Path(f"/proc/{slot.pid}/smaps_rollup").read_text()
            sizes += [int(kib) * 1024 / 1e6 for kib in re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)]
    return round(sum(sizes) / len(sizes), 2) if sizes else None
