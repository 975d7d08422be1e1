"""Predicting and learning, for the HTTP routes and for a program that embeds a peer."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import Any, TypeVar

import msgspec
import numpy as np

from peer.daemon.api.body import MAX_ROWS, too_many_rows
from peer.daemon.api.intake import Intake, Rows, read_times, read_weights
from peer.daemon.pacing import let_others_run
from peer.daemon.parts import PeerParts
from peer.daemon.pending import Pending
from peer.daemon.store import Observe
from peer.daemon.store_file import StorageError
from peer.daemon.stored_rows import TICK, StoredBatch, keep_columns
from peer.daemon.transport import clock
from peer.learning.encode import RowError
from peer.learning.model import Floats, Labels, Model
from peer.learning.outputs import output_width, outputs
from peer.learning.sparse import concatenate
from peer.protocol.method import Provenance
from peer.schema.column_rows import ColumnRows
from peer.schema.ids import id_text

T = TypeVar("T")

MAX_CELLS = 4_000_000  # features and probabilities of one request, at 8 bytes each
SLICE_CELLS = 2**15
SLICE_ROWS = 1_000


def _plain(cell: Any) -> Any:
    """A cell of numpy or pandas, from a program that embeds a peer."""
    return str(cell) if isinstance(cell, datetime | np.datetime64) else cell.item()


_to_json = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


class ModelUnavailable(RuntimeError):
    """Nothing has been learned yet, here or by a peer that this one has heard from."""


class TooManyRows(ValueError):
    pass


@dataclass(slots=True)
class Predicted:
    """For a target, `values` and `intervals` are set, and there are no labels or classes."""

    labels: list[str]
    classes: tuple[str, ...]
    probabilities: Floats  # (rows, classes)
    model: Model
    pending: int | None = None  # rows kept for a late label, if ids were given
    values: Floats | None = None
    intervals: Floats | None = None  # (rows, 2): the low and the high end


@dataclass(slots=True)
class Explained:
    """A row's base and contributions add up to the log-odds of its class in `toward`, or to its value."""

    prediction: Predicted
    toward: list[str]  # the second of two classes, or else the predicted one
    base: float | list[float]  # one for each row, if there are more than two classes
    contributions: Floats  # (rows, columns)


class LabelOutcome(msgspec.Struct):
    accepted: int
    unknown: list[str | int]  # never predicted here, labelled so already, or pushed out by newer rows
    live_accuracy: float | None


def describe(model: Model) -> dict[str, Any]:
    """What an answer says of the model that gave it."""
    return {"age": model.age, "ttl": model.ttl, "version": model.version}


def _cut(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    return (items[at : at + most] for at in range(0, len(items), most))


def _interval_text(ends: list[float]) -> str:
    return "{!r} {!r}".format(*ends)


def _bears_out(truth: str | float, predicted: str) -> bool:
    """Whether a late label is the predicted class, or lies within the predicted interval."""
    if isinstance(truth, str):
        return truth == predicted
    with suppress(ValueError):  # it was predicted under a schema with classes
        low, high = map(float, predicted.split())
        return low <= truth <= high
    return False


class Service:
    def __init__(self, peer: PeerParts, address: tuple[str, int]) -> None:
        self._peer = peer
        self.address = address  # of the HTTP server
        self.schema = schema = peer.cluster.schema
        cells = peer.encoder.layout.cells + output_width(schema)
        self.max_rows = min(MAX_ROWS, MAX_CELLS // cells)
        self.slice_rows = min(SLICE_ROWS, SLICE_CELLS // cells)
        self.predictions = 0
        self._classes = np.array(schema.classes, object)
        # The columns that are stored beside the label.
        self._stored = (*schema.names, *(name for name in (schema.time, schema.weight) if name))
        self._names, self._spare = set(schema.names), {schema.label, *schema.ignore}
        self._turn = asyncio.Lock()

    async def predict(
        self, rows: Rows, ids: Sequence[str | int] | None = None, shared: bool = False
    ) -> Predicted:
        """With `ids`, the rows are kept until `label` is called, even if this raises `NoModel`.

        `shared` asks the cluster's model in place of this site's own.
        """
        return await self.predict_slices([rows], ids, shared=shared)

    async def learn(self, rows: Rows, key: str | None = None, ids: Sequence[str | int] | None = None) -> int:
        """Returns once all the rows are on disk. A repeat under the same `key` counts once.

        A row replaces any that had its id, which comes from `ids` or else from the schema's id column.
        """
        return (await self.learn_slices([rows], key, ids))[0]

    async def label(self, ids: Sequence[str | int], labels: Sequence[Any]) -> LabelOutcome:
        """Learn from rows that were predicted under `ids`, and score those predictions.

        A row that is stored with another label is corrected.
        """
        names = self._check_ids(ids, len(labels), "labels")
        truths = dict(zip(names, self._checked(labels), strict=True))
        async with self._peer.store.editing:  # or two calls could both find a row, and learn it twice
            found = None
            while found is None:
                found = await self._try_labels(truths)
        unknown = [id for id, name in zip(ids, names, strict=True) if name not in found]
        return LabelOutcome(len(found), unknown, self._peer.store.live_accuracy)

    async def _try_labels(self, truths: dict[str, str | float]) -> set[str] | None:
        """The ids that got their label. None, and nothing is stored, if a row was replaced meanwhile."""
        store, names = self._peer.store, list(truths)
        removals = store.pending.removals
        held = [row for row in await store.pending.find(names) if row]
        found, corrected = {row.id: (row.json, row.time) for row in held}, []
        if others := [name for name in names if name not in found]:
            for name, stored in (await store.find(others)).items():
                if self._label_of(stored.row) != truths[name]:
                    found[name] = _to_json(stored.row), stored.time
                    corrected.append((name, stored.number))
        if not found:
            return set()
        pairs = [(json, truths[name]) for name, (json, _) in found.items()]
        try:
            slices = map(self._paired, _cut(pairs, self.slice_rows))
            _, batches, observe = await self._prepare(
                slices, list(found), [time for _, time in found.values()]
            )
        except RowError as error:
            row = names.index(list(found)[error.row])
            raise RowError(row, error.column, f"no longer fits the schema: {error.reason}") from None
        outcomes = bytes(
            _bears_out(truths[row.id], row.predicted) for row in held if row.predicted is not None
        )
        settled = await store.settle(held, removals, corrected, batches, outcomes, observe)
        return set(found) if settled else None

    async def explain(
        self, slices: Iterable[Rows], shared: bool = False, version: str | None = None
    ) -> Explained:
        from peer.learning.explain import bases, contributions

        model, schema = self.model(shared, version), self.schema
        parts, terms = [], [np.empty((0, len(schema.columns)))]
        most = SLICE_CELLS // model.weights.shape[1] + 1  # a function costs as much as a feature does
        for _, features, more in self._encoded(slices, self._features, most):
            parts.append(outputs(model, schema, features))
            chosen = 0 if schema.outputs == 1 else parts[-1].argmax(axis=1)
            terms.append(contributions(model, schema, features, chosen))
            if more:
                await self.make_way()
        prediction, base = self.prediction(model, parts), bases(model, schema)
        if schema.outputs == 1:
            toward = list(schema.classes[1:]) * len(prediction.labels)
            return Explained(prediction, toward, base.item(), np.concatenate(terms))
        of_rows = base[prediction.probabilities.argmax(axis=1)].tolist()
        return Explained(prediction, prediction.labels, of_rows, np.concatenate(terms))

    async def predict_slices(
        self,
        slices: Iterable[Rows],
        ids: Sequence[str | int] | None,
        encode: Callable[[Rows], Floats] | None = None,
        shared: bool = False,
        version: str | None = None,
    ) -> Predicted:
        may_lack = ids is not None and version is None
        model = self._peer.versions.serving(shared) if may_lack else self.model(shared, version)
        parts: list[Floats] = []
        kept: list[bytes] = []
        for rows, features, more in self._encoded(slices, encode or self._features):
            if model is not None:
                parts.append(outputs(model, self.schema, features))
            if ids is not None:
                read_times(rows, self.schema, len(kept))  # now, and not when the label comes
                read_weights(rows, self.schema, len(kept))
                stored = self._storable(rows)
                kept += map(_to_json, stored.objects() if isinstance(stored, ColumnRows) else stored)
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
            raise ModelUnavailable("no trained model yet; the rows are kept, so send their labels")
        answer = self.prediction(model, parts)
        claims = answer.labels if answer.intervals is None else map(_interval_text, answer.intervals.tolist())
        try:
            await pending.hold(list(map(Pending, names, claims, kept, times)), now)
            answer.pending = len(ids)
        except StorageError:
            answer.pending = 0
        return answer

    async def learn_slices(
        self, slices: Iterable[Rows], key: str | None, ids: Sequence[str | int] | None = None
    ) -> tuple[int, bool]:
        """The number of rows, and whether they were new."""
        count, batches, observe = await self._prepare(slices, ids)
        return count, await self._peer.store.append(batches, observe, key)

    def model(self, shared: bool = False, version: str | None = None) -> Model:
        versions = self._peer.versions
        model = versions.serving(shared) if version is None else versions.get(version)
        if model is None and shared and versions.serving() is not None:
            raise ModelUnavailable(
                f"no shared model yet: no site has shared {self._peer.cluster.min_rows} rows (min_rows)"
            )
        if model is None:
            raise ModelUnavailable(
                "no trained model yet: send labelled rows, or join a peer that has a model"
            )
        return model

    def prediction(self, model: Model, parts: list[Floats]) -> Predicted:
        """`parts` are the model's `outputs`."""
        schema = self.schema
        found = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, output_width(schema))), *parts])
        self.predictions += len(found)
        if schema.target:
            return Predicted([], (), found[:, :0], model, None, found[:, 0], found[:, 1:])
        # For two classes, `argmax` would cost as much as the scores did.
        best = (found[:, 1] > found[:, 0]).astype(np.intp) if schema.outputs == 1 else found.argmax(1)
        return Predicted(self._classes[best].tolist(), schema.classes, found, model)

    def check_count(self, rows: int) -> None:
        if rows > self.max_rows:
            raise TooManyRows(too_many_rows(self.max_rows))

    async def make_way(self) -> None:
        """Called between slices of a long job. However many such jobs there are, they take turns."""
        async with self._turn:
            await let_others_run()

    def _features(self, rows: Rows) -> Floats:
        encoder = self._peer.encoder
        if not isinstance(rows, ColumnRows):
            return encoder.rows(rows)
        # Row by row, the encoder fills in lacking columns, and names unknown ones.
        regular = rows.columns.keys() - self._spare == self._names
        return encoder.columns(rows.columns) if regular else encoder.rows(list(rows))

    def _storable(self, rows: Rows) -> Rows:
        """Ignored columns, such as a patient's name, never reach the disk."""
        schema = self.schema
        return keep_columns(rows, schema, (schema.label, *self._stored)) if schema.ignore else rows

    def _stored_form(self, rows: Rows) -> bytes:
        rows = self._storable(rows)
        return rows.pack() if isinstance(rows, ColumnRows) else _to_json(rows)

    def _checked(self, labels: Iterable[Any]) -> list[str | float]:
        """Classes as the schema spells them, or a target's values. Raises `RowError`."""
        encoded = self._peer.encoder.labels(cells := list(labels))
        return list(map(float, cells)) if self.schema.target else self._classes[encoded].tolist()

    def _label_of(self, row: dict[str, Any]) -> str | float | None:
        """None if it no longer fits the schema."""
        with suppress(RowError):
            [cells] = keep_columns([row], self.schema, [self.schema.label])
            return next(iter(self._checked(cells.values())), None)
        return None

    def _paired(self, found: Sequence[tuple[bytes, str | float]]) -> Rows:
        # The schema may have changed since the rows came.
        rows = msgspec.json.decode(b"[%b]" % b",".join([json for json, _ in found]))
        rows = keep_columns(rows, self.schema, self._stored)
        for row, (_, truth) in zip(rows, found, strict=True):
            row[self.schema.label] = truth
        return rows

    async def _prepare(
        self,
        slices: Iterable[Rows],
        ids: Sequence[str | int] | None = None,
        arrived: Sequence[float] | None = None,
    ) -> tuple[int, list[StoredBatch], Observe]:
        """The number of rows, the batches to store, and what then gives them to the peer."""
        batches: list[StoredBatch] = []
        encoded: list[tuple[Floats, Labels, Floats | None]] = []  # with the weight column
        intake = Intake(self.schema) if ids is not None or self.schema.roles else None
        count = 0
        for rows, pair, more in self._encoded(slices, self._peer.encoder.labelled_rows):
            if intake is None:
                batches.append(StoredBatch(len(rows), self._stored_form(rows)))
            else:
                intake.add(list(rows))
            encoded.append((*pair, None))
            count += len(rows)
            if more:
                await self.make_way()
        if intake is not None and ids is not None:
            intake.ids = list(self._match_ids(ids, count, "rows"))
        if intake is not None and count:
            features, labels = (concatenate([part[at] for part in encoded]) for at in (0, 1))
            places, times = intake.order(clock(), arrived)
            encoded = []
            for at in range(0, len(places), self.slice_rows):
                if at:
                    await self.make_way()
                part = slice(at, at + self.slice_rows)
                chosen = places[part].tolist()
                rows = [intake.rows[place] for place in chosen]
                json = _to_json(self._storable(rows))
                names = [intake.ids[place] for place in chosen]
                batches.append(StoredBatch(len(chosen), json, None if times is None else times[part], names))
                encoded.append((features[chosen], labels[chosen], read_weights(rows, self.schema)))

        def observe(places: list[Provenance]) -> None:
            for (features, labels, importances), provenance in zip(encoded, places, strict=True):
                provenance.importances = importances
                self._peer.observe(features, labels, provenance)

        return count, batches, observe

    def _encoded(
        self, slices: Iterable[Rows], encode: Callable[[Rows], T], most: int = SLICE_ROWS
    ) -> Iterator[tuple[Rows, T, bool]]:
        """Each slice, its encoding, and whether the job has grown long enough to make way."""
        seen, most = 0, min(most, self.slice_rows)
        for whole in slices:
            self.check_count(seen + len(whole))
            for rows in _cut(whole, most):
                try:
                    encoded = encode(rows)
                except RowError as error:
                    raise RowError(seen + error.row, error.column, error.reason) from None
                yield rows, encoded, seen > 0 or len(rows) * 16 > most
                seen += len(rows)

    def _match_ids(self, ids: Sequence[str | int], count: int, what: str) -> list[str]:
        self.check_count(max(len(ids), count))
        if len(ids) != count:
            raise RowError(min(len(ids), count), None, f"there are {len(ids)} ids for {count} {what}")
        return list(map(id_text, ids))

    def _check_ids(self, ids: Sequence[str | int], count: int, what: str) -> list[str]:
        names = self._match_ids(ids, count, what)
        if len(set(names)) < len(names):
            first = {name: row for row, name in reversed(list(enumerate(names)))}
            row = next(row for row, name in enumerate(names) if first[name] != row)
            raise RowError(row, None, f"its id is also that of row {first[names[row]]}")
        return names
