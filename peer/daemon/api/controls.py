"""What an operator may change in a running peer. Each change is on disk before it is acknowledged."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import structlog

from peer.daemon.api.service import Service
from peer.daemon.parts import PeerParts
from peer.daemon.sites import find_site, name_of
from peer.daemon.store_file import StorageError
from peer.schema.ids import id_text

log = structlog.get_logger()


class Controls:
    def __init__(self, peer: PeerParts, service: Service) -> None:
        self._peer, self._service = peer, service

    async def pin(self, version: str | None) -> None:
        """Serve this version until it is called with None."""
        peer = self._peer
        before = peer.versions.pinned_version
        await peer.versions.pin(version)
        if version != before:
            await self._record("pin" if version else "unpin", version=version or before)

    async def exclude(self, name: str, excluded: bool = True) -> str:
        """Take a site out of the shared model at every peer, or put it back. Returns its name."""
        peer = self._peer
        site = find_site(peer.node, name)
        peer.node.method.exclude(site.id, excluded)
        peer.events.look_at_sites()
        log.info("site excluded" if excluded else "site included", site=f"{site.id:016x}")
        await peer.commit()
        return name_of(site)

    async def release(self) -> int:
        """Share the held rows after all. Returns their number."""
        peer = self._peer
        await peer.replayed.wait()
        peer.events.look_at_sites()
        released = peer.node.method.release()
        await peer.commit()
        if released:
            await self._record("release", rows=released)
        return released

    async def forget(self, ids: Sequence[str | int]) -> dict[str, Any]:
        """Erase the labelled and pending rows with these ids. The body of `POST /v1/forget`."""
        peer = self._peer
        self._service.check_count(len(ids))
        names = list(map(id_text, ids))
        async with peer.store.editing:  # or a late label could bring a row back
            if found := await peer.store.forget(names):
                await peer.quality.save_scored()
                await peer.commit()
                await self._record("forget", rows=len(found))
            await peer.store.wipe()  # in any case: the request that removed the rows may have been cut short
        unknown = [id for id, name in zip(ids, names, strict=True) if name not in found]
        answer = {"forgotten": len(found), "unknown": unknown}
        if peer.cluster.method != "challenger":
            answer["warning"] = f"the rows are off the disk, but {peer.cluster.method} cannot unlearn them"
        return answer

    async def locate(self, ids: Sequence[str | int]) -> list[int | None]:
        """A number for each id that has a row. Rows whose numbers are close lie together on the disk."""
        self._service.check_count(len(ids))
        names = list(map(id_text, ids))
        return list(map((await self._peer.store.places(names)).get, names))

    async def _record(self, kind: str, **details: Any) -> None:
        log.info(kind, **details)
        self._peer.events.look_at_sites()  # so that what came before is listed before
        self._peer.events.add(kind, **details)
        with suppress(StorageError):  # the change itself is stored
            await self._peer.events.save()
