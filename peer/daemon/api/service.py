"""Predicting and learning, for the HTTP routes and for a program that embeds a peer."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import numpy as np

from peer.daemon.pacing import let_others_run
from peer.daemon.store import Batch, Pending, keep_columns
from peer.daemon.store_file import StorageError
from peer.learning.encode import RowError
from peer.learning.model import Floats, Labels, Model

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

    async def predict(self, rows: Rows, ids: Sequence[str | int] | None = None) -> Prediction:
        """With `ids`, the rows are kept until `label` is called, even if this raises `NoModel`."""
        return await self.predict_slices([rows], ids)

    async def learn(self, rows: Rows, key: str | None = None) -> int:
        """Returns once all the rows are on disk. A repeat under the same `key` counts once."""
        return (await self.learn_slices([rows], key))[0]

    async def label(self, ids: Sequence[str | int], labels: Sequence[Any]) -> Labelled:
        """Learn from rows that were predicted under `ids`, and score those predictions."""
        names = self._check_ids(ids, len(labels), "labels")
        store, encoder = self._peer.store, self._peer.encoder
        truths = self._classes[encoder.labels(list(labels))].tolist()
        async with self._labelling:  # or two calls could both find a row, and learn it twice
            held = await store.held(names)
            found = [(row, truth) for row, truth in zip(held, truths, strict=True) if row]
            try:
                batches, observe = await self._prepare(map(self._paired, self._cut(found)))
            except RowError as error:
                row = held.index(found[error.row][0])
                raise RowError(row, error.column, f"no longer fits the schema: {error.reason}") from None
            if found:
                outcomes = bytes(row.predicted == truth for row, truth in found if row.predicted is not None)
                await store.settle([row.id for row, _ in found], batches, outcomes, observe)
        unknown = [id for id, row in zip(ids, held, strict=True) if not row]
        return Labelled(len(found), unknown, store.live_accuracy)

    async def predict_slices(
        self,
        slices: Iterable[Rows],
        ids: Sequence[str | int] | None,
        encode: Callable[[Rows], Floats] | None = None,
    ) -> Prediction:
        model = self._peer.node.model if ids is not None else self.model()
        parts: list[Floats] = []
        kept: list[bytes] = []
        for rows, features, more in self._encoded(slices, encode or self._peer.encoder.rows):
            if model is not None:
                parts.append(model.probabilities(features))
            if ids is not None:
                kept += map(_to_json, rows)
            if more:
                await self.make_way()
        if ids is None:
            assert model is not None
            return self.prediction(model, parts)
        names = self._check_ids(ids, len(kept), "rows")
        if model is None:
            await self._peer.store.hold(list(map(Pending, names, repeat(None), kept)))
            raise NoModel("no trained model yet; the rows are kept, so send their labels")
        answer = self.prediction(model, parts)
        try:
            await self._peer.store.hold(list(map(Pending, names, answer.labels, kept)))
            answer.pending = len(ids)
        except StorageError:
            answer.pending = 0
        return answer

    async def learn_slices(self, slices: Iterable[Rows], key: str | None) -> tuple[int, bool]:
        """The number of rows, and whether they were new."""
        batches, observe = await self._prepare(slices)
        new = await self._peer.store.append(batches, observe, key)
        return sum(batch.size for batch in batches), new

    def model(self) -> Model:
        model = self._peer.node.model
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

    def _paired(self, found: Sequence[tuple[Pending, str]]) -> Rows:
        schema = self.schema  # which may have changed since the rows came
        rows = keep_columns([msgspec.json.decode(row.json) for row, _ in found], schema.names + schema.ignore)
        return [row | {schema.label: truth} for row, (_, truth) in zip(rows, found, strict=True)]

    async def _prepare(self, slices: Iterable[Rows]) -> tuple[list[Batch], Callable[[], None]]:
        batches: list[Batch] = []
        encoded: list[tuple[Floats, Labels]] = []
        for rows, pair, more in self._encoded(slices, self._peer.encoder.labelled_rows):
            batches.append(Batch(len(rows), _to_json(rows)))
            encoded.append(pair)
            if more:
                await self.make_way()

        def observe() -> None:
            for features, labels in encoded:
                self._peer.node.observe(features, labels)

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
