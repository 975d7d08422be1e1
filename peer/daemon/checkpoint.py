"""Saves a node, and after a restart gives it just the stored rows that its snapshot does not account for."""

from typing import Any

import structlog

from peer.daemon.store import Store, keep_columns
from peer.learning.encode import Encoder, RowError
from peer.protocol.method import Rejected
from peer.protocol.node import Node

log = structlog.get_logger()


class Checkpoint:
    """A snapshot is kept with a watermark: the number of the first row that the node needs again."""

    def __init__(self, store: Store, node: Node, encoder: Encoder) -> None:
        self._store, self._node, self._encoder = store, node, encoder
        self._unfit: list[int] = []  # the numbers of the stored rows that the node was not given

    async def save(self) -> None:
        watermark = self._store.rows_accepted - self._node.method.backlog
        for number in reversed(self._unfit):  # the backlog does not count these
            if number < watermark:
                break
            watermark -= 1
        await self._store.put_snapshot([watermark, self._node.snapshot()])

    def restore(self) -> None:
        schema = self._encoder.schema
        for first, rows in self._store.rows_from(self._resume()):
            self._observe(first, keep_columns(rows, (schema.label, *schema.names)))
        if self._unfit:
            log.warning(
                "stored rows do not fit the schema; they are kept but not learned", rows=len(self._unfit)
            )

    def _resume(self) -> int:
        """Returns the watermark."""
        if saved := self._store.snapshot():
            watermark, snapshot = saved
            try:
                if self._node.restore(snapshot):
                    return int(watermark)
                log.warning("the schema, method or epsilon has changed; learning again from the stored rows")
            except Rejected as error:
                log.warning(
                    "the saved model is unusable; learning again from the stored rows", cause=error.reason
                )
        return 0

    def _observe(self, first: int, rows: list[dict[str, Any]]) -> None:
        try:
            self._node.observe(*self._encoder.labelled_rows(rows))
        except RowError:
            if len(rows) == 1:
                self._unfit.append(first)
                return
            for number, row in enumerate(rows, first):
                self._observe(number, [row])
