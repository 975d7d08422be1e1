"""Long jobs share the event loop with gossip and with small requests."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")


async def let_others_run() -> None:
    """A small request needs three passes of the event loop."""
    for _ in range(3):
        await asyncio.sleep(0)


async def paced(items: Iterable[T], stride: int) -> AsyncIterator[T]:
    """`items`, with a turn for the others after every `stride` of them."""
    for number, item in enumerate(items):
        if number and not number % stride:
            await let_others_run()
        yield item
