"""A testbed's peers as seen from outside: their slots in the shared controls, and a client for each."""

import asyncio
import resource
from collections.abc import Awaitable, Callable, Iterable
from typing import Self

import aiohttp

from peer.client import AsyncClient, PeerError, Unreachable, read_token
from peer.daemon.config import load_cluster
from peer.testbed.folder import Folder
from peer.testbed.shared import SharedControls

CALLS_AT_ONCE = 32
CALL_SECONDS = 10.0


class Swarm:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.shared = SharedControls(folder.shared)
        self.cluster, _ = load_cluster(folder.cluster)
        self._clients: dict[int, AsyncClient] = {}

    async def __aenter__(self) -> Self:
        # A connection to each peer stays open if the descriptors allow it, which halves a call's cost.
        wanted = 2 * len(self.shared.slots) + 256
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
        reuse = aiohttp.TCPConnector(keepalive_timeout=60) if allowed == wanted else None
        self._session = aiohttp.ClientSession(
            connector=reuse or aiohttp.TCPConnector(force_close=True), cookie_jar=aiohttp.DummyCookieJar()
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def client(self, index: int) -> AsyncClient:
        slot = self.shared.slots[index]
        url = slot.url
        if not slot.pid or not slot.http:
            raise Unreachable(f"peer {index} is not running")
        if index not in self._clients or self._clients[index].url != url:
            token = read_token(self.folder.state(index) / "api.token")
            self._clients[index] = AsyncClient(url, token, timeout=CALL_SECONDS, session=self._session)
        return self._clients[index]

    async def each(self, indexes: Iterable[int], call: Callable[[int], Awaitable[None]]) -> None:
        """Run `call` for these peers, a few at a time. A peer that is gone or fails is passed over."""
        waiting = iter(indexes)

        async def work() -> None:
            for index in waiting:
                try:
                    await call(index)
                except PeerError:
                    continue

        await asyncio.gather(*(work() for _ in range(CALLS_AT_ONCE)))
