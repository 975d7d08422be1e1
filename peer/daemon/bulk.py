"""SQL over many rows, a stride of them to a statement. A statement for each costs about twice as much."""

import sqlite3
from collections.abc import AsyncIterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from peer.daemon.pacing import paced

T = TypeVar("T")

STRIDE = 128  # rows between turns for the rest of the event loop


async def where_in(db: sqlite3.Connection, statement: str, keys: Sequence[Any]) -> list[Any]:
    """Run a statement that ends in a column's name on the rows that have one of `keys` there."""
    found: list[Any] = []
    async for part in _strides(
        sorted(dict.fromkeys(keys))
    ):  # in the index's order, so each page is read once
        found += db.execute(f"{statement} IN ({_marks(len(part))})", part)
    return found


async def insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    """Within a transaction, which must be rolled back if this raises."""
    async for part in _strides(rows):
        values = ",".join([f"({_marks(len(part[0]))})"] * len(part))
        # OR FAIL spares SQLite a journal of the statement's own.
        db.execute(f"INSERT OR FAIL INTO {table} VALUES {values}", list(chain.from_iterable(part)))


def _strides(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    return paced((items[at : at + STRIDE] for at in range(0, len(items), STRIDE)), 1)


def _marks(count: int) -> str:
    return ",".join("?" * count)
