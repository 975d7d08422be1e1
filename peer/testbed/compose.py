"""The testbed in containers, one peer in each, with its folder in a volume that they share."""

import fcntl
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from peer.daemon import logs
from peer.daemon.config import Options, write_cluster
from peer.daemon.listener import listen
from peer.protocol.cluster import Cluster
from peer.scenario import Scenario, Workload
from peer.testbed import terminal
from peer.testbed.dashboard import Dashboard
from peer.testbed.experiment import Experiment
from peer.testbed.folder import Folder
from peer.testbed.launcher import POLL_SECONDS, Launcher
from peer.testbed.local import stop_on_signals
from peer.testbed.shared import SharedControls
from peer.testbed.swarm import Swarm

# Rows are dealt to every slot, and reach those that a container holds. Drifts come only on demand.
# At this rate a site has `min_rows` rows to share every second.
SCENARIO = Scenario(peers=250, rate=4.0, drift_every=0)
CYCLE_SECONDS = 0.25
GOSSIP_PORT, HTTP_PORT = 7470, 8470
LEASE_SECONDS = 3.0
LINE_SECONDS = 10.0


def prepare(folder: Folder) -> None:
    """At the very first start, whichever container comes first makes the cluster and its key."""
    with (folder.path / "prepare.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.shared.exists():
            write_cluster(folder.cluster, Cluster(Workload(SCENARIO).schema, cycle=CYCLE_SECONDS))
            SharedControls.create(folder.shared, SCENARIO.peers, lease=0.0)


@contextmanager
def claim(folder: Folder, candidates: range) -> Iterator[int]:
    """Hold the first free slot, and so its state and identity, for as long as this process lives."""
    for index in candidates:
        with folder.state(index).with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield index
            return
    raise ValueError(f"there is room for one seed and {SCENARIO.peers - 1} other peers, and it is taken")


def keep_peer(folder: Folder, join: tuple[str, ...]) -> None:
    """Run one peer until SIGTERM, killing and reviving it as the dashboard says. The seed joins nobody."""
    host = socket.gethostbyname(socket.gethostname())
    addresses = f"{host}:{GOSSIP_PORT}", f"{host}:{HTTP_PORT}"

    def options(index: int) -> Options:
        return Options(folder.state(index), *addresses, join=join, open_predict=not join)

    logs.configure()
    prepare(folder)
    shared = SharedControls(folder.shared)
    with claim(folder, range(1, SCENARIO.peers) if join else range(1)) as index:
        slot = shared.slots[index]
        for other in shared.slots:  # a container that was killed may have left this slot, or this address
            if other is slot or other.gossip == addresses[0].encode():
                other.vacate()
        slot.killed = False
        launcher = Launcher(folder, shared, [index], options)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            while True:
                slot.lease = time.time() + LEASE_SECONDS
                launcher.reconcile()
                time.sleep(POLL_SECONDS)
        except KeyboardInterrupt:
            slot.lease = 0.0
        finally:
            launcher.stop(signal.SIGTERM)


async def serve_dashboard(folder: Folder, url: str) -> None:
    """Feed and watch whichever peers are running, until SIGTERM."""
    stop = stop_on_signals()
    prepare(folder)
    workload = Workload(SCENARIO)
    async with Swarm(folder) as swarm:
        swarm.shared.heal()
        for _ in range(swarm.shared.header.drifts):
            workload.cause_drift(-1)
        experiment = Experiment(swarm, workload)
        with socket.create_server(("", HTTP_PORT)) as bound:
            async with listen(bound, Dashboard(experiment).handle):
                await experiment.run(stop, terminal.show_lines(experiment, url, LINE_SECONDS))
