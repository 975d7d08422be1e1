"""Predicting and learning, for the HTTP routes and for a program that embeds a peer."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import numpy as np

from peer.daemon.pacing import let_others_run
from peer.daemon.pending import Pending
from peer.daemon.store import Observe
from peer.daemon.store_file import StorageError
from peer.daemon.stored_rows import TICK, Batch, keep_columns
from peer.daemon.transport import clock
from peer.learning.encode import RowError
from peer.learning.model import Floats, Labels, Model
from peer.protocol.method import Provenance

if TYPE_CHECKING:
    from peer.daemon.peer import Peer

T = TypeVar("T")
Rows = Sequence[Mapping[str, Any]]

MAX_ROWS = 10_000
MAX_CELLS = 4_000_000  # features and probabilities of one request, at 8 bytes each
SLICE_CELLS = 2**15
SLICE_ROWS = 1_000

_to_json = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item()).encode  # numpy's scalars


class NoModel(RuntimeError):
    """Nothing has been learned yet, here or by a peer that this one has heard from."""


class TooManyRows(ValueError):
    pass


@dataclass(slots=True)
class Prediction:
    labels: list[str]
    classes: tuple[str, ...]
    probabilities: Floats  # (rows, classes)
    model: Model
    pending: int | None = None  # rows kept for a late label, if ids were given


class Labelled(msgspec.Struct):
    accepted: int
    unknown: list[str | int]  # never predicted here, labelled already, or pushed out by newer rows
    live_accuracy: float | None


def describe(model: Model) -> dict[str, Any]:
    """What an answer says of the model that gave it."""
    return {"age": model.age, "ttl": model.ttl, "version": model.version}


class Service:
    def __init__(self, peer: "Peer", address: tuple[str, int]) -> None:
        self._peer = peer
        self.address = address  # of the HTTP server
        self.schema = schema = peer.cluster.schema
        cells = schema.width + len(schema.classes)
        self.max_rows = min(MAX_ROWS, MAX_CELLS // cells)
        self.slice_rows = min(SLICE_ROWS, SLICE_CELLS // cells)
        self.predictions = 0
        self._classes = np.array(schema.classes, object)
        self._turn = asyncio.Lock()
        self._labelling = asyncio.Lock()

    async def predict(
        self, rows: Rows, ids: Sequence[str | int] | None = None, shared: bool = False
    ) -> Prediction:
        """With `ids`, the rows are kept until `label` is called, even if this raises `NoModel`.

        `shared` asks the cluster's model in place of this site's own.
        """
        return await self.predict_slices([rows], ids, shared=shared)

    async def learn(self, rows: Rows, key: str | None = None) -> int:
        """Returns once all the rows are on disk. A repeat under the same `key` counts once."""
        return (await self.learn_slices([rows], key))[0]

    async def label(self, ids: Sequence[str | int], labels: Sequence[Any]) -> Labelled:
        """Learn from rows that were predicted under `ids`, and score those predictions."""
        names = self._check_ids(ids, len(labels), "labels")
        store, encoder = self._peer.store, self._peer.encoder
        truths = self._classes[encoder.labels(list(labels))].tolist()
        async with self._labelling:  # or two calls could both find a row, and learn it twice
            held = await store.pending.find(names)
            found = [(row, truth) for row, truth in zip(held, truths, strict=True) if row]
            found.sort(key=lambda pair: pair[0].time)  # a row counts from when it happened
            try:
                batches, observe = await self._prepare(map(self._paired, self._cut(found)))
            except RowError as error:
                row = held.index(found[error.row][0])
                raise RowError(row, error.column, f"no longer fits the schema: {error.reason}") from None
            if found:
                times = np.split(
                    np.array([row.time for row, _ in found]), np.cumsum([b.size for b in batches])
                )
                batches = [batch._replace(times=part) for batch, part in zip(batches, times, strict=False)]
                outcomes = bytes(row.predicted == truth for row, truth in found if row.predicted is not None)
                await store.settle([row.id for row, _ in found], batches, outcomes, observe)
        unknown = [id for id, row in zip(ids, held, strict=True) if not row]
        return Labelled(len(found), unknown, store.live_accuracy)

    async def predict_slices(
        self,
        slices: Iterable[Rows],
        ids: Sequence[str | int] | None,
        encode: Callable[[Rows], Floats] | None = None,
        shared: bool = False,
    ) -> Prediction:
        model = self._current(shared) if ids is not None else self.model(shared)
        parts: list[Floats] = []
        kept: list[bytes] = []
        for rows, features, more in self._encoded(slices, encode or self._peer.encoder.rows):
            if model is not None:
                parts.append(model.probabilities(features))
            if ids is not None:
                kept += map(_to_json, self._storable(rows))
            if more:
                await self.make_way()
        if ids is None:
            assert model is not None
            return self.prediction(model, parts)
        names = self._check_ids(ids, len(kept), "rows")
        pending, now = self._peer.store.pending, clock()
        times = (now + TICK * np.arange(len(kept))).tolist()
        if model is None:
            await pending.hold(list(map(Pending, names, repeat(None), kept, times)), now)
            raise NoModel("no trained model yet; the rows are kept, so send their labels")
        answer = self.prediction(model, parts)
        try:
            await pending.hold(list(map(Pending, names, answer.labels, kept, times)), now)
            answer.pending = len(ids)
        except StorageError:
            answer.pending = 0
        return answer

    async def learn_slices(self, slices: Iterable[Rows], key: str | None) -> tuple[int, bool]:
        """The number of rows, and whether they were new."""
        batches, observe = await self._prepare(slices)
        new = await self._peer.store.append(batches, observe, key)
        return sum(batch.size for batch in batches), new

    def model(self, shared: bool = False) -> Model:
        model = self._current(shared)
        if model is None and shared and self._current(False) is not None:
            raise NoModel(
                f"no shared model yet: no site has shared {self._peer.cluster.min_rows} rows (min_rows)"
            )
        if model is None:
            raise NoModel("no trained model yet: send labelled rows, or join a peer that has a model")
        return model

    def prediction(self, model: Model, parts: list[Floats]) -> Prediction:
        classes = self.schema.classes
        probabilities = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, len(classes))), *parts])
        self.predictions += len(probabilities)
        return Prediction(self._classes[probabilities.argmax(1)].tolist(), classes, probabilities, model)

    def check_count(self, rows: int) -> None:
        if rows > self.max_rows:
            raise TooManyRows(
                f"more than the limit of {self.max_rows:,} rows in one request; send them in parts"
            )

    async def make_way(self) -> None:
        """Called between slices of a long job. However many such jobs there are, they take turns."""
        async with self._turn:
            await let_others_run()

    def _current(self, shared: bool) -> Model | None:
        method = self._peer.node.method
        return method.shared_model if shared else method.model

    def _storable(self, rows: Rows) -> Rows:
        """Ignored columns, such as a patient's id, never reach the disk."""
        schema = self.schema
        return keep_columns(rows, (schema.label, *schema.names)) if schema.ignore else rows

    def _paired(self, found: Sequence[tuple[Pending, str]]) -> Rows:
        schema = self.schema  # which may have changed since the rows came
        rows = keep_columns([msgspec.json.decode(row.json) for row, _ in found], schema.names)
        return [row | {schema.label: truth} for row, (_, truth) in zip(rows, found, strict=True)]

    async def _prepare(self, slices: Iterable[Rows]) -> tuple[list[Batch], Observe]:
        batches: list[Batch] = []
        encoded: list[tuple[Floats, Labels]] = []
        for rows, pair, more in self._encoded(slices, self._peer.encoder.labelled_rows):
            batches.append(Batch(len(rows), _to_json(self._storable(rows))))
            encoded.append(pair)
            if more:
                await self.make_way()

        def observe(places: list[Provenance]) -> None:
            for (features, labels), provenance in zip(encoded, places, strict=True):
                self._peer.observe(features, labels, provenance)

        return batches, observe

    def _encoded(self, slices: Iterable[Rows], encode: Callable[[Rows], T]) -> Iterator[tuple[Rows, T, bool]]:
        """Each slice, its encoding, and whether the job has grown long enough to make way."""
        seen = 0
        for whole in slices:
            self.check_count(seen + len(whole))
            for rows in self._cut(whole):
                try:
                    encoded = encode(rows)
                except RowError as error:
                    raise RowError(seen + error.row, error.column, error.reason) from None
                yield rows, encoded, seen > 0 or len(rows) * 16 > self.slice_rows
                seen += len(rows)

    def _cut(self, items: Sequence[T]) -> Iterator[Sequence[T]]:
        return (items[at : at + self.slice_rows] for at in range(0, len(items), self.slice_rows))

    def _check_ids(self, ids: Sequence[str | int], count: int, what: str) -> list[str]:
        self.check_count(max(len(ids), count))
        if len(ids) != count:
            raise RowError(min(len(ids), count), None, f"there are {len(ids)} ids for {count} {what}")
        names = list(map(str, ids))
        if len(set(names)) < len(names):
            first = {name: row for row, name in reversed(list(enumerate(names)))}
            row = next(row for row, name in enumerate(names) if first[name] != row)
            raise RowError(row, None, f"its id is also that of row {first[names[row]]}")
        return names
