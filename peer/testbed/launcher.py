"""Forks a process for each peer that the shared controls want, and kills those that they do not.

The launcher imports what a peer needs and nothing else, before it forks, so peers start in
milliseconds and share most of their memory. It has no threads and no event loop for them to inherit.
"""

import asyncio
import gc
import math
import os
import random
import select
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from itertools import cycle
from pathlib import Path

import msgspec
import uvloop

from peer.client import AsyncClient
from peer.daemon import logs
from peer.daemon.config import Options, load_cluster
from peer.daemon.peer import Peer
from peer.daemon.transport import Link
from peer.testbed.faulty_link import FaultyLink
from peer.testbed.folder import Folder
from peer.testbed.shared import SharedControls

POLL_SECONDS = 0.05
STARTING_AT_ONCE = 16  # more would only take turns on the cores
SWARM_WEIGHT = 10  # to the scheduler, all running peers count as this many ordinary processes
MAX_NICENESS = 19
SEEDS = 3
REHEARSALS, REHEARSED_ROWS = 10, 12
ANY_PORT = "127.0.0.1:0"


class Launcher:
    def __init__(
        self,
        folder: Folder,
        shared: SharedControls,
        indexes: Iterable[int],
        options: Callable[[int], Options],
    ) -> None:
        self._shared, self._options = shared, options
        self._slots = {index: shared.slots[index] for index in indexes}
        self._cluster, self._keys = load_cluster(folder.cluster)
        self._children: dict[int, int] = {}  # process ids, by slot
        self._doomed: set[int] = set()
        # Only this process holds the writing end, so however it dies, each peer reads an end of file.
        self._lifeline, self._held = os.pipe()
        gc.freeze()  # or each peer's collector would write to, and so copy, every shared page

    def reconcile(self) -> None:
        self._reap()
        starting = sum(not self._slots[index].pid for index in self._children)
        # The first peer starts alone, so that the rest have a seed.
        room = min(STARTING_AT_ONCE, 1 + len(self._children) - starting) - starting
        for index, slot in self._slots.items():
            if (pid := self._children.get(index)) is None:
                if room > 0 and slot.wanted:
                    room -= 1
                    self._children[index] = self._fork(index)
            elif not slot.wanted:
                os.kill(pid, signal.SIGKILL)
                self._doomed.add(pid)

    def stop(self, how: signal.Signals) -> None:
        for pid in self._children.values():
            os.kill(pid, how)
        for index, pid in self._children.items():
            os.waitpid(pid, 0)
            self._slots[index].vacate()

    def _reap(self) -> None:
        while self._children and (pid := os.waitpid(-1, os.WNOHANG)[0]):
            index = next((index for index, child in self._children.items() if child == pid), None)
            if index is None:  # a container's first process inherits orphans, such as a late health check's
                continue
            del self._children[index]
            self._slots[index].vacate()
            if pid not in self._doomed:  # it failed, or someone killed it by hand: leave it down
                self._slots[index].killed = True
            self._doomed.discard(pid)

    def _fork(self, index: int) -> int:
        if pid := os.fork():
            return pid
        try:
            os.close(self._held)
            uvloop.run(self._serve(index))
        except (ValueError, OSError) as error:
            print(f"peer {index} failed: {error}", file=sys.stderr, flush=True)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)  # never return into the launcher's own code

    async def _serve(self, index: int) -> None:
        def wrap(link: Link) -> Link:
            return FaultyLink(link, self._shared, index, self._cluster.cycle, random.Random())

        def orphaned() -> None:
            loop.remove_reader(self._lifeline)
            stop.set()

        loop, stop, slot = asyncio.get_running_loop(), asyncio.Event(), self._slots[index]
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        loop.add_reader(self._lifeline, orphaned)
        async with Peer(self._cluster, self._keys, self._options(index), wrap) as peer:
            slot.gossip, slot.http = peer.gossip_address.encode(), peer.http_address.encode()
            slot.pid = os.getpid()
            _give_way(len(self._slots))
            await stop.wait()


def _give_way(peers: int) -> None:
    """Lower this peer's priority, so that starts, kills and the dashboard work on a full machine."""
    steps = max(0, round(math.log(peers / SWARM_WEIGHT, 1.25)))  # each step of niceness is 1.25 times
    os.nice(steps)
    if steps > MAX_NICENESS and sys.platform == "linux":
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


async def rehearse(folder: Folder) -> None:
    """Run two peers here for a moment, and discard them.

    Code fills caches and is specialised when it first runs. Done before the fork, that is shared,
    which saves each peer more than a megabyte.
    """
    cluster, keys = load_cluster(folder.cluster)
    cluster, schema = msgspec.structs.replace(cluster, cycle=0.005), cluster.schema
    numbers = [column.name for column in schema.columns if column.kind == "number"]

    async with AsyncExitStack() as stack:
        clients, seeds = [], tuple[str, ...]()
        for name in "ab":
            options = Options(folder.path / f"rehearsal-{name}", ANY_PORT, ANY_PORT, join=seeds)
            peer = await stack.enter_async_context(Peer(cluster, keys, options))
            clients.append(await stack.enter_async_context(AsyncClient(peer.http_address, peer.store.token)))
            seeds = (peer.gossip_address,)
        labels = cycle(schema.classes or (0.0, 1.0))
        for client in clients * REHEARSALS:
            rows = [{name: random.random() for name in numbers} for _ in range(REHEARSED_ROWS)]
            await client.learn([row | {schema.label: next(labels)} for row in rows])
            await asyncio.gather(client.status(), client.members(), client.model(), return_exceptions=True)


def main(folder: Folder) -> None:
    """Keep all of a local testbed's peers until stdin closes, then remove every trace of them."""
    shared = SharedControls(folder.shared)

    def options(index: int) -> Options:
        others = [slot.gossip.decode() for slot in shared.slots if slot.pid]
        seeds = random.sample(others, min(SEEDS, len(others)))
        return Options(folder.state(index), ANY_PORT, ANY_PORT, join=tuple(filter(None, seeds)))

    logs.configure("error")
    uvloop.run(rehearse(folder))
    launcher = Launcher(folder, shared, range(len(shared.slots)), options)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        while not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
            launcher.reconcile()
    except OSError as error:
        sys.exit(f"cannot start another peer: {error.strerror}")
    finally:
        launcher.stop(signal.SIGKILL)
        shutil.rmtree(folder.path, ignore_errors=True)


if __name__ == "__main__":
    main(Folder(Path(sys.argv[1])))
