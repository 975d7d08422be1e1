"""Corrections that keep a site's model up with the present: for a trend, and for runs of labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from peer.learning.loss import LogLoss
from peer.learning.model import Floats, Labels, Model
from peer.learning.recency import RecencyCorrection
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.monitor import Monitor
from peer.schema.columns import Schema


class Tracker:
    def __init__(self, schema: Schema, config: Config) -> None:
        self._load = config.test_rows // 2  # more rows at once are a load, and no stream
        self._correction = RecencyCorrection(LogLoss(len(schema.classes)), schema.width + 1)
        self._shared: Model | None = None  # as of the last job
        self._trend: Floats | None = None
        self._fed_at: int | None = None
        self._gap = 1.0  # cycles between rows, on average
        self._applied: tuple[Model, Model] | None = None

    def apply(self, model: Model) -> Model:
        if self._applied is None or self._applied[0] is not model:
            self._applied = model, self._corrected(model)
        return self._applied[1]

    def follow(self, monitor: Monitor, shared: Model | None) -> None:
        self._shared, trend = shared, None if shared is None else monitor.lag.trend(shared.weights)
        if monitor.residuals or trend is not None or self._trend is not None:
            self._applied = None
        self._trend = trend
        while monitor.residuals:
            residuals, rows = monitor.residuals.popleft()
            self._correction.take_pooled(np.array(residuals), rows)

    def observe(
        self, features: Floats, labels: Labels, served: Callable[[Model | None], Model | None], cycle: int
    ) -> None:
        if self._fed_at is not None and cycle > self._fed_at:
            self._gap += 0.2 * (cycle - self._fed_at - self._gap)
        self._fed_at, self._applied = cycle, None
        if not 0 < len(labels) <= self._load or (model := served(self._shared)) is None:
            return self._correction.end_run()
        design = model.design(features)
        self._correction.take_own(design, model.weights @ design.T, labels)

    def tick(self, cycle: int) -> None:
        if self._fed_at is not None and cycle - self._fed_at > 5 * self._gap:
            self._correction.end_run()
            self._applied = None

    def _corrected(self, model: Model) -> Model:
        steps = [step for step in (self._trend, self._correction.step(model.weights)) if step is not None]
        return replace(model, weights=model.weights + sum(steps)) if steps else model
