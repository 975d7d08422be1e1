"""Whether the concept is moving: new rows then keep pulling the weights the way that they already move."""

from dataclasses import replace
from math import sqrt

import numpy as np

from peer.learning.model import Floats, Model
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.novelty import YOUNG

# Alarms alone would let the memory grow back between them. So they also set it sliding:
SLIDING = 0.7  # by this share of the way to a fixed length, for each nat,
SLIDING_LIFE = 12.0  # which wears off over so many of its lengths
PILE = 3.0  # times the alarm's evidence, which shows a memory that is far too long, as after a small jump


class LagDetector:
    def __init__(self, config: Config) -> None:
        self.overdue = 0.0  # the share of the model's rows that should have gone
        self._config = config
        self._total = 0.0
        self._sliding = 0.0  # old rows that go for each new one
        self._past: Floats | None = None  # the shared weights, averaged over the later part of their rows
        self._rows_since = 0.0  # that was last brought up to date
        self._square = self._rows = 0.0  # fading sums
        self._moving_for = 0.0  # rows, until the last alarm is forgotten

    def take(self, rows: float, pull: float, square: float, model_rows: float) -> None:
        self._rows_since += rows
        self._moving_for -= rows
        renewed = rows / max(model_rows, rows)
        self.overdue += self._sliding * renewed
        self._sliding *= 1 - renewed / SLIDING_LIFE
        if not square:
            return
        alarm, window = self._config.lag_alarm, model_rows if model_rows > rows else rows
        keep = window / (window + 1.5 * rows)
        self._square, self._rows = keep * self._square + square, keep * self._rows + rows
        # A CUSUM for a pull of two standard errors over as many rows as the model has.
        step = 2 * pull / sqrt(window * self._square / self._rows) - 2 * rows / window
        total = self._total + min(step, alarm / 3)
        if self._past is None or self._past.size > YOUNG * window:  # it cannot spare the rows for a pile
            total = min(total, 1.2 * alarm)
        if total > alarm:
            self._moving_for = 4 * window
        # After an alarm, less evidence will do. It turns into forgetting only as fast as new rows can show
        # the result, or the memory would overshoot. Evidence that piles up even so is spent at once.
        if self._moving_for > 0 and total > alarm / 2:
            spent = (total - alarm / 2) * (1.0 if total > PILE * alarm else min(1.0, 3 * rows / window))
            self.overdue += self._config.forgetting * spent
            self._sliding += (1 - self._sliding) * min(SLIDING * spent, 1.0)
            total -= spent
        self._total = total if total > 0 else 0.0

    def follow(self, weights: Floats, model_rows: float) -> None:
        if self._past is None or self._past.shape != weights.shape:
            self._past = weights
        elif self._rows_since:
            self._past = self._past + min(1.0, 2.5 * self._rows_since / (model_rows + 1)) * (
                weights - self._past
            )
        self._rows_since = 0.0

    def motion(self, model: Model, growing: bool = False) -> Model | None:
        """The unit vector along which the weights have been moving. A large cluster's are long `growing`."""
        weights = model.weights
        if self._past is None or self._past.shape != weights.shape:
            return None
        motion = weights - self._past
        # A classifier's weights grow as it gets surer, which says nothing of a lag.
        # Leaving that out leans towards an alarm, so it waits for one.
        if model.margin is None and (growing or self._moving_for > 0):
            motion -= weights * (np.vdot(motion, weights) / (np.vdot(weights, weights) + 1e-12))
        size = sqrt(np.vdot(motion, motion))
        return replace(model, weights=motion / size) if size > 1e-6 else None
