"""Keeps a site's model up with its latest rows, where labels come in runs."""

from dataclasses import replace

import numpy as np

from peer.drift.conflict import MIN_REFERENCE
from peer.learning.loss import loss_for
from peer.learning.model import Floats, Labels, Model
from peer.learning.recency import RecencyCorrection
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.monitor import Monitor
from peer.schema.columns import Schema


class Tracker:
    def __init__(self, schema: Schema, config: Config) -> None:
        self._load = config.test_rows // 2  # more rows at once are a load, and no stream
        self._correction = RecencyCorrection(loss_for(len(schema.classes)), schema.width + 1)
        # A correction would undo what a weight column asks for.
        self._weighted = bool(schema.weight)
        self._served: Model | None = None
        self._queue: list[tuple[Floats, Labels]] = []
        self._new = 0  # rows since the last call of `follow`
        self._fed_at: int | None = None
        self._gap = 1.0  # cycles between rows, on average
        self._applied: tuple[Model, Model] | None = None

    def apply(self, model: Model) -> Model:
        if self._applied is None or self._applied[0] is not model:
            step = self._correction.step(model)
            self._applied = model, model if step is None else replace(model, weights=model.weights + step)
        return self._applied[1]

    def observe(self, features: Floats, labels: Labels, cycle: int) -> None:
        if self._weighted:
            return
        if self._fed_at is not None and cycle > self._fed_at:
            self._gap += 0.2 * (cycle - self._fed_at - self._gap)
        self._fed_at, self._new = cycle, self._new + len(labels)
        if self._new <= self._load:
            self._queue.append((features, labels))

    def follow(self, monitor: Monitor, served: Model | None, holding: bool, eager: bool) -> None:
        """Take in what has come since the last call. `served` is the site's model now, uncorrected."""
        # Until a correction shows promise, the peers of a large cluster save work by taking rows in batches.
        if not (eager or holding or self._correction.promising or self._new >= MIN_REFERENCE):
            self._served = self._served if self._new else served
            return
        if self._new or monitor.residuals:
            self._applied = None
        if holding:
            self._correction.distrust()
        elif self._new > self._load:
            self._correction.end_run()
        elif self._new and self._served is not None:  # the model that has not seen these rows
            features, labels = map(np.concatenate, zip(*self._queue, strict=True))
            design = self._served.linear.design(features)
            self._correction.take_own(design, self._served.scores(features).T, labels, self._served.unit)
        self._served, self._queue, self._new = served, [], 0
        while monitor.residuals:
            residuals, rows = monitor.residuals.popleft()
            self._correction.take_pooled(np.array(residuals), rows)

    def tick(self, cycle: int) -> None:
        if self._fed_at is not None and cycle - self._fed_at > 5 * self._gap:
            self._correction.end_run()
            self._applied = None
