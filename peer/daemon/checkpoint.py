"""Saves a node, and after a restart gives it the stored rows that it needs again."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from math import inf

import msgspec
import numpy as np
import structlog

from peer.daemon.api.intake import read_weights
from peer.daemon.pacing import let_others_run
from peer.daemon.store import Store
from peer.daemon.store_file import StorageError
from peer.daemon.stored_rows import StoredRows, keep_columns
from peer.daemon.upgrade import released_model
from peer.learning.encode import Encoder, RowError
from peer.learning.model import Floats, Labels, Model
from peer.learning.modelfile import adapt
from peer.learning.packing import pack_model, unpack_model
from peer.protocol.method import Provenance, Rejected
from peer.protocol.node import Node
from peer.schema.columns import Schema

log = structlog.get_logger()


class Checkpoint:
    """A snapshot is kept with a watermark: the number of the first row that the node needs again.

    All rows reach the node through `observe`, in the order of their numbers.
    """

    def __init__(self, store: Store, node: Node, encoder: Encoder) -> None:
        self._store, self._node, self._encoder = store, node, encoder
        self.unfit: list[int] = []  # the numbers of the stored rows that the node was not given
        self.earlier_model: Model | None = None  # of another schema, method or release
        self.upgraded = False  # that model is the state folder's own, from format 1
        self.on_replay: Callable[[Floats, Labels, Labels, Floats | None], None] = lambda *rows: None
        self._next: int | None = None  # the next row to replay; None once the node has them all
        self._watermark = 0
        # Another schema learns from `_concept_start` on. The method's `first_current` will not do for that,
        # since it also passes over unfit rows. It shows a drift only once it is past `_first_given`.
        self._concept_start, self._first_given = 0, inf

    def restore(self) -> None:
        """Resume the node. It then needs `replay`, and `save` before it sends anything."""
        store, cluster = self._store, self._node.cluster
        # Each row spends its epsilon once: under any other terms it stays at this site.
        # `linear` is not one of them, since it changes no row's noise.
        variant = msgspec.structs.replace(cluster, linear=False).method_variant
        terms = None if cluster.epsilon is None else variant.encode() + cluster.schema.fingerprint
        spent_under, secret, private = store.setting("privacy") or (None, b"", 0)
        if spent_under not in (None, terms):
            private = store.rows_accepted
            log.warning(
                "the stored rows were shared under another epsilon or schema, and are not shared again"
            )
        secret = secret or os.urandom(16)
        self._privacy = [terms, secret, private]
        self._node.method.identify(self._node.identity, secret, private)
        self._watermark = self._next = self._resume()
        if store.removed:
            self.forget(np.array(sorted(store.removed), np.intp))

    async def save(self) -> int:
        """Returns the bytes written."""
        method = self._node.method
        if self._next is None:
            self._watermark = max(self._watermark, method.first_needed(self._store.rows_accepted, self.unfit))
        if method.first_current > self._first_given:
            self._concept_start = method.first_current
        model = method.shared_model
        last_model = model and [self._encoder.schema, pack_model(model), self._concept_start]
        return await self._store.put_settings(
            {
                "privacy": self._privacy,
                "node": [self._watermark, self._node.snapshot()],
                "model": msgspec.to_builtins(last_model, builtin_types=(bytes,)),
                "node 1": None,
            },
            list(self._store.removed),
        )

    async def replay(self) -> None:
        """Give the node the stored rows, those that are stored meanwhile included."""
        while self._next is not None and self._next < self._store.rows_accepted:
            try:
                stored = await self._store.rows_from(self._next)
            except StorageError:  # the read shared its transaction with a write
                await asyncio.sleep(0.1)
                continue
            self._give(stored)
            self._next = stored.ends[-1]
            await let_others_run()
        self._next = None
        if self.unfit:
            log.warning(
                "stored rows do not fit the schema; they are kept but not learned", rows=len(self.unfit)
            )

    def observe(self, features: Floats, labels: Labels, provenance: Provenance) -> None:
        if self._next is None:
            self._pass_on(features, labels, provenance)

    def forget(self, numbers: Labels) -> None:
        if self.unfit:
            self.unfit[:] = np.setdiff1d(self.unfit, numbers).tolist()  # in place, since the diagnosis has it
        with suppress(ValueError):  # the paper's methods cannot unlearn
            self._node.method.forget(numbers)

    def _resume(self) -> int:
        """Returns the watermark."""
        store, cluster = self._store, self._node.cluster
        try:
            if released := store.setting("node 1"):
                self._node.restore_contacts(released[1])
                if model := released_model(released[1], cluster):
                    self.earlier_model, self.upgraded = model, True
                    self._concept_start = self._first_current(model)
            elif saved := store.setting("node"):
                restored, last = self._node.restore(saved[1]), store.setting("model")
                self._concept_start = last[2] if last else self._node.method.first_current
                if restored:
                    return int(saved[0])
                log.warning(
                    "the schema, method, epsilon or linear has changed; learning again from the stored rows"
                )
                if last:
                    with suppress(ValueError):  # the schemas have nothing in common
                        schema = msgspec.convert(last[0], Schema)
                        self.earlier_model = adapt(unpack_model(last[1], schema), schema, cluster.schema)
        except (Rejected, ValueError) as error:
            log.warning("the saved model is unusable; learning again from the stored rows", cause=str(error))
        return self._concept_start

    def _first_current(self, released: Model) -> int:
        from peer.daemon.released_rows import first_current

        parts = ((*encoded, stored.numbers) for encoded, stored in map(self._encode, self._store.all_rows()))
        if first := first_current(parts, released, len(self._encoder.schema.classes)):
            log.info("the oldest stored rows are from before a drift, and are not learned", before_row=first)
        return first

    def _give(self, whole: StoredRows) -> None:
        encoded, stored = self._encode(whole)
        if stored is not whole:
            self.unfit += np.setdiff1d(whole.numbers, stored.numbers).tolist()
        provenance = stored.provenance
        provenance.importances = read_weights(stored.rows, self._encoder.schema)
        self._pass_on(*encoded, provenance)
        self.on_replay(*encoded, stored.numbers, provenance.importances)

    def _pass_on(self, features: Floats, labels: Labels, provenance: Provenance) -> None:
        if len(labels):
            self._first_given = min(self._first_given, provenance.numbers[0])
        self._node.observe(features, labels, provenance)

    def _encode(self, stored: StoredRows) -> tuple[tuple[Floats, Labels], StoredRows]:
        """The features and labels of the rows that fit the schema, and those rows."""
        schema = self._encoder.schema
        used = [name for name in (schema.label, *schema.names, schema.weight) if name]
        stored.rows = list(keep_columns(stored.rows, schema, used))
        try:
            read_weights(stored.rows, schema)
            encoded = self._encoder.labelled_rows(stored.rows)
        except RowError:
            stored = stored.at(np.flatnonzero(list(map(self._fits, stored.rows))))
            encoded = self._encoder.labelled_rows(stored.rows)
        return encoded, stored

    def _fits(self, row: dict[str, object]) -> bool:
        with suppress(RowError):
            read_weights([row], self._encoder.schema)
            self._encoder.labelled_rows([row])
            return True
        return False
