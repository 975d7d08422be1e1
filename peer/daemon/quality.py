"""Test-then-train quality: each labelled row is scored by the models that had not yet learned it."""

import asyncio
from collections import deque
from concurrent.futures import Executor
from itertools import groupby
from math import inf
from typing import Any, NamedTuple

import numpy as np

from peer.daemon.alone import Alone
from peer.daemon.pacing import let_others_run
from peer.daemon.store import Store
from peer.daemon.transport import clock
from peer.learning.metrics import measure, measure_values, row_errors, row_losses
from peer.learning.model import Floats, Labels, Model
from peer.learning.outputs import in_units, output_width, outputs
from peer.learning.sparse import concatenate
from peer.protocol.cluster import Cluster
from peer.protocol.method import Method, Provenance
from peer.schema.times import to_iso

MODELS = ("site", "shared", "alone")
WINDOW, WINDOW_CELLS = 5_000, 100_000  # the latest rows that the figures cover, and their outputs
POINT_ROWS, MAX_POINTS = 50, 120  # of the history
SAVE_EVERY = 300.0  # seconds
# Unless someone asks, scoring waits for so many requests or seconds. A load has few requests, so the fit
# of "alone" does not take the thread from the fits that learn it.
ENOUGH_REQUESTS, LONGEST_WAIT = 64, 60.0


class _Arrival(NamedTuple):
    features: Floats
    labels: Labels
    numbers: Labels
    importances: Floats
    time: float
    first_current: int
    site: Model | None
    shared: Model | None


def _without(scored: Any, numbers: Labels | list[int]) -> Any:
    return scored[~np.isin(scored["number"], numbers)]


class QualityTracker:
    """Rows only queue as they come, with the models of that moment. `catch_up` does the work."""

    def __init__(self, store: Store, method: Method, cluster: Cluster, thread: Executor) -> None:
        schema = cluster.schema
        self._store, self._method, self._schema = store, method, schema
        self.alone = Alone(cluster, thread)
        width, (label, output) = output_width(schema), ("<f8", "<f8") if schema.target else ("<i2", "<f4")
        self._window = min(WINDOW, WINDOW_CELLS // width)
        # A model that did not exist yet has NaN for its outputs.
        self._scored = np.empty(0, [("number", "<i8"), ("label", label), ("p", output, (len(MODELS), width))])
        # Each point: its time, then for each model the number of rows and the sums of their two losses.
        self._points = np.empty((0, 1 + 3 * len(MODELS)))
        self._waiting: deque[_Arrival] = deque()
        self._waiting_rows = 0
        self._due_at = inf
        self._gone: list[int] = []  # the numbers of rows that were removed since the last `catch_up`,
        self._repeats: list[int] = []  # and of those that replaced them, which the models have seen
        self._turn = asyncio.Lock()
        self._saved_at = clock()
        self._subject = list(schema.classes or [schema.label])  # what the figures are of
        subject_then, scored, points = store.setting("quality") or ([], b"", b"")
        if subject_then == self._subject:
            self._scored = np.frombuffer(scored, self._scored.dtype)
            self._points = np.frombuffer(points, "<f8").reshape(-1, self._points.shape[1]).copy()

    def take(self, features: Floats, labels: Labels, provenance: Provenance) -> None:
        """Call this before the method is given the rows."""
        method = self._method
        importances = np.ones(len(labels)) if provenance.importances is None else provenance.importances
        rows = features, labels, provenance.numbers, importances
        self._waiting.append(
            _Arrival(*rows, clock(), method.first_current, method.model, method.shared_model)
        )
        self._waiting_rows += len(labels)
        self._due_at = min(self._due_at, clock() + LONGEST_WAIT)
        while self._waiting_rows > min(self._window, self.alone.capacity) and len(self._waiting) > 1:
            skipped = self._waiting.popleft()
            self._waiting_rows -= len(skipped.labels)
            self.alone.add(*skipped[:4])

    def forget(self, numbers: Labels, successors: list[int]) -> None:
        self._scored = _without(self._scored, numbers)
        self._gone += numbers.tolist()
        self._repeats += successors

    async def report(self) -> dict[str, Any]:
        """The body of `GET /v1/quality`."""
        await self.catch_up()
        scored, answer = self._scored, {}
        for at, name in enumerate(MODELS):
            rows = scored[~np.isnan(scored["p"][:, at, 0])]
            both, classes = (rows["p"][:, at], rows["label"]), self._schema.classes
            answer[name] = measure(*both, classes) if classes else measure_values(*both)
            await let_others_run()
        return answer | {"history": list(map(self._point, self._points.tolist()))}

    async def keep_up(self) -> None:
        if self._gone or len(self._waiting) >= ENOUGH_REQUESTS or clock() >= self._due_at:
            await self.catch_up()
        if clock() - self._saved_at > SAVE_EVERY:
            await self.save()

    async def save(self) -> None:
        await self.catch_up()
        self._saved_at = clock()
        await self.save_scored()

    async def save_scored(self) -> None:
        """Without the rows that have been removed. It waits for no scoring, and so for no fit."""
        saved = [self._subject, self._scored.tobytes(), self._points.astype("<f8").tobytes()]
        await self._store.put_settings({"quality": saved})

    async def catch_up(self) -> None:
        async with self._turn:
            waiting, self._waiting, self._waiting_rows = self._waiting, deque(), 0
            self._due_at = inf
            gone, repeats, self._gone, self._repeats = np.array(self._gone, np.intp), self._repeats, [], []
            if not waiting and not len(gone):
                return
            self.alone.forget(gone)
            parts, times = [self._scored[:0]], []
            for _, alike in groupby(waiting, lambda arrival: (id(arrival.site), id(arrival.shared))):
                arrivals = list(alike)
                parts.append(_without(await self._score(arrivals, gone), repeats))
                times += [arrivals[-1].time] * len(parts[-1])
            self._extend_history(new := np.concatenate(parts), times)
            new = _without(new, self._gone)  # those that were removed while they were being scored
            self._scored = np.concatenate((self._scored, new))[-self._window :].copy()

    async def _score(self, arrivals: list[_Arrival], gone: Labels) -> Any:
        """Rows that met the same models. "Alone" also learns in between, so no load overstates a gain."""
        columns = [concatenate([one[at] for one in arrivals]) for at in range(4)]
        numbers, last, schema = columns[2], arrivals[-1], self._schema
        # In a random order, or "alone" would profit from a file that is sorted by class.
        order = np.random.default_rng(numbers[0]).permutation(len(numbers))
        order = order[~np.isin(numbers[order], gone)] if len(gone) else order
        features, labels, numbers, importances = (column[order] for column in columns)
        self.alone.expire(last.first_current)
        if last.site is None:
            self.alone.add(features, labels, numbers, importances)
            return self._scored[:0]
        scored = np.empty(len(labels), self._scored.dtype)
        scored["number"], scored["label"] = numbers, in_units(labels, schema)
        for at, model in enumerate((last.site, last.shared)):
            scored["p"][:, at] = np.nan if model is None else outputs(model, schema, features)
        start = 0
        while start < len(labels):
            alone = await self.alone.model()
            part = slice(start, start := start + max(self.alone.room, 1))
            scored["p"][part, 2] = outputs(alone, schema, features[part])
            self.alone.add(features[part], labels[part], numbers[part], importances[part])
            await let_others_run()
        return scored[numbers.argsort()]

    def _extend_history(self, scored: Any, times: list[float]) -> None:
        sums = np.empty((len(scored), len(MODELS), 3))
        losses = row_errors if self._schema.target else row_losses
        for at in range(len(MODELS)):
            predicted = scored["p"][:, at]
            sums[:, at] = np.column_stack((np.ones(len(scored)), *losses(predicted, scored["label"])))
            sums[np.isnan(predicted[:, 0]), at] = 0
        points = list(self._points)
        for start in range(0, len(scored), POINT_ROWS):
            end = min(start + POINT_ROWS, len(scored))
            point = np.append(times[end - 1], sums[start:end].sum(axis=0))
            if points and points[-1][1] < POINT_ROWS:
                point[1:] += points.pop()[1:]
            points.append(point)
        while len(points) > MAX_POINTS:  # join the neighbours that are smallest for their distance back
            rows = np.array([point[1] for point in points])
            at = int(((rows[:-1] + rows[1:]) / rows[::-1].cumsum()[::-1][:-1]).argmin())
            points[at + 1][1:] += points[at][1:]
            del points[at]
        self._points = np.array(points).reshape(-1, self._points.shape[1])

    def _point(self, sums: list[float]) -> dict[str, Any]:
        point: dict[str, Any] = {"time": to_iso(sums[0]), "rows": int(sums[1])}
        for name, rows, first, second in zip(MODELS, sums[1::3], sums[2::3], sums[3::3], strict=True):
            if not rows:
                point[name] = None
            elif self._schema.target:
                point[name] = {"rmse": (first / rows) ** 0.5, "mae": second / rows}
            else:
                point[name] = {"error": first / rows, "log_loss": second / rows}
        return point
