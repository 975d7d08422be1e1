"""The model that a site would have had without the others."""

import asyncio

import numpy as np
from numpy.typing import NDArray

from peer.learning.fit import fit
from peer.learning.model import Floats, Labels, Model
from peer.learning.row_buffer import RowBuffer
from peer.schema.columns import Schema

CELLS = 1_000_000  # of the latest rows that it is fitted to,
FEWEST_ROWS, MOST_ROWS = 500, 20_000  # within these
GROWTH = 0.25  # it is fitted again when this share of those rows is new,
MIN_STEP = 8  # and at least this many
INLINE_CELLS = 5_000  # about a millisecond of fitting, which a thread would only slow down


class Alone:
    def __init__(self, schema: Schema) -> None:
        self.capacity = min(max(CELLS // schema.width, FEWEST_ROWS), MOST_ROWS)
        self._classes = len(schema.classes)
        self._rows = RowBuffer(
            4 * CELLS,
            features=np.dtype((np.float32, (schema.width,))),
            labels=np.float32 if schema.target else np.int16,
            numbers=np.int64,
            importances=np.float32,
        )
        self._model: Model | None = None
        self._changed = 0  # rows that have come or gone since the fit

    @property
    def features(self) -> Floats:
        return self._rows["features"][-self.capacity :]

    @property
    def room(self) -> int:
        """How many more rows the model may score before it is fitted again."""
        return max(MIN_STEP, int(GROWTH * self._model.age)) - self._changed if self._model else 0

    def add(self, features: Floats, labels: Labels, numbers: Labels, importances: Floats | None) -> None:
        rows = self._rows
        weights = 1.0 if importances is None else importances
        rows.append(len(labels), features=features, labels=labels, numbers=numbers, importances=weights)
        self._changed += len(labels)
        if len(rows) > 1.5 * self.capacity:
            rows.keep(np.arange(len(rows) - self.capacity, len(rows)))

    def expire(self, first: int) -> None:
        """Drop the rows of earlier concepts, as a lone peer would."""
        self._keep(self._rows["numbers"] >= first)

    def forget(self, numbers: Labels) -> None:
        self._keep(~np.isin(self._rows["numbers"], numbers))

    async def model(self) -> Model:
        if self._model is None or self.room <= 0:
            labels, weights = (
                self._rows[name][-self.capacity :].copy() for name in ("labels", "importances")
            )
            relative, self._changed = weights.astype(float) * (len(weights) / float(weights.sum() or 1)), 0
            rows = self.features.astype(float), labels, self._classes, relative
            small = rows[0].size * max(self._classes, 2) <= INLINE_CELLS
            self._model = fit(*rows) if small else await asyncio.to_thread(fit, *rows)
        return self._model

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        if not kept.all():
            self._changed += len(kept) - int(kept.sum())
            self._rows.keep(np.flatnonzero(kept))
