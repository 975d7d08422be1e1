"""Runs a method's jobs, the long ones off the event loop, and spreads what comes of them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from peer.daemon import logs
from peer.daemon.transport import Transport, clock
from peer.protocol.node import Node

INLINE_CELLS = 60_000  # about a millisecond of work, which a thread would only slow down
PAUSE = 0.01  # seconds between looks for work, in which a burst of small requests gathers


class Worker:
    def __init__(self, node: Node, transport: Transport) -> None:
        self._node, self._transport = node, transport
        self._due = asyncio.Event()

    def wake(self) -> None:
        self._due.set()

    def nudge(self) -> None:
        """Rows or a message have come. In a large cluster they can wait for the cycle."""
        if self._node.method.eager:
            self._due.set()

    async def run(self) -> None:
        thread = ThreadPoolExecutor(1, "fit")
        try:
            while await self._due.wait():
                self._due.clear()
                try:
                    await self._work(thread)
                    await asyncio.sleep(min(PAUSE, self._node.cluster.cycle / 4))
                except Exception as error:  # or the peer would serve on, and never learn again
                    logs.failure("learning failed", error)
                    await asyncio.sleep(max(self._node.cluster.cycle, 1.0))
        finally:
            thread.shutdown(wait=False)

    async def _work(self, thread: ThreadPoolExecutor) -> None:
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
                result = await loop.run_in_executor(thread, job.compute)
                node.advance(clock())
                job.finish(result)
