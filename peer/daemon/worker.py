"""Runs a method's jobs, the long ones off the event loop, and spreads what comes of them."""

import asyncio
from concurrent.futures import Executor

from peer.daemon import logs
from peer.daemon.editing import Editing
from peer.daemon.transport import Transport, clock
from peer.protocol.node import Node

INLINE_CELLS = 60_000  # about a millisecond of work, which a thread would only slow down
PAUSE = 0.01  # seconds between looks for work, in which a burst of small requests gathers
SHARE_BESIDE_EDITS = 0.2  # of the time that long jobs get while rows are labelled or forgotten nonstop


class Worker:
    def __init__(self, node: Node, transport: Transport, thread: Executor, editing: Editing) -> None:
        self._node, self._transport, self._thread = node, transport, thread
        self._editing, self._yields_until = editing, 0.0
        self._due = asyncio.Event()

    def wake(self) -> None:
        self._due.set()

    def nudge(self) -> None:
        """Rows or a message have come. In a large cluster they can wait for the cycle."""
        if self._node.method.eager and self._node.method.due:
            self._due.set()

    async def run(self) -> None:
        loop, rested_at = asyncio.get_running_loop(), 0.0
        while await self._due.wait():
            if (rest := rested_at - loop.time()) > 0:  # a sleep after the work would wake an idle peer again
                await asyncio.sleep(rest)
            self._due.clear()
            try:
                await self._work()
                rested_at = loop.time() + min(PAUSE, self._node.cluster.cycle / 4)
            except Exception as error:  # or the peer would serve on, and never learn again
                logs.failure("learning failed", error)
                await asyncio.sleep(max(self._node.cluster.cycle, 1.0))

    async def _work(self) -> None:
        node, loop = self._node, asyncio.get_running_loop()
        while True:
            node.advance(clock())
            job = node.method.job()
            for address, packet in node.spread():
                self._transport.link.send(address, packet)
            if job is None:
                return
            if job.cells <= INLINE_CELLS:
                job.finish(job.compute())
                await asyncio.sleep(0)
            else:
                # Each edit makes further fits due, so fitting on beside a series of them is mostly wasted.
                while self._editing.going_on and loop.time() < self._yields_until:
                    await asyncio.sleep(PAUSE)
                began = loop.time()
                result = await loop.run_in_executor(self._thread, job.compute)
                self._yields_until = began + (loop.time() - began) / SHARE_BESIDE_EDITS
                node.advance(clock())
                job.finish(result)
