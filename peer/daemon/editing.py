"""Edits, which label or forget rows by their ids, take turns."""

import asyncio
import time


class Editing:
    """An edit runs within `async with`."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._began = self._next_due = 0.0

    async def __aenter__(self) -> None:
        await self._lock.acquire()
        self._began = time.monotonic()

    async def __aexit__(self, *_: object) -> None:
        now = time.monotonic()
        self._next_due = now + (now - self._began)
        self._lock.release()

    @property
    def going_on(self) -> bool:
        """A series has ended once the pause after an edit is longer than that edit was."""
        return self._lock.locked() or time.monotonic() < self._next_due
