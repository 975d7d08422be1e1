"""One learner with no other to agree with, which fits the peers' kind of model to its latest rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from peer.learning.capacity import FIRST_GENERATION, capacity
from peer.learning.fit import fit
from peer.learning.model import Floats, Labels, Model
from peer.learning.rich import fit_rich
from peer.learning.row_buffer import RowBuffer
from peer.learning.sparse import Layout, Matrix
from peer.schema.columns import Schema

CELLS = 1_000_000  # of the latest rows that it is fitted to,
FEWEST_ROWS, MOST_ROWS = 500, 20_000  # within these
GROWTH = 0.25  # it is fitted again when this share of those rows is new,
MIN_STEP = 8  # and at least this many


class LoneLearner:
    """`map_cells` bounds rows times functions, and so a fit's time and memory. With 0 the model is linear."""

    def __init__(self, schema: Schema, map_cells: int) -> None:
        self._layout = Layout(schema)
        self.capacity = min(max(CELLS // self._layout.cells, FEWEST_ROWS), MOST_ROWS)
        self._classes, self._map_cells = len(schema.classes), map_cells
        self._rows = RowBuffer(
            4 * CELLS,
            features=np.dtype((np.float32, (self._layout.cells,))),
            labels=np.float32 if schema.target else np.int16,
            numbers=np.int64,
            importances=np.float32,
        )
        self._model: Model | None = None
        self._changed = 0  # rows that have come or gone since the fit

    @property
    def features(self) -> Matrix:
        return self._layout.unpack(self._rows["features"][-self.capacity :])

    @property
    def room(self) -> int:
        """How many more rows the model may score before it is fitted again."""
        return max(MIN_STEP, int(GROWTH * self._model.age)) - self._changed if self._model else 0

    def add(self, features: Floats, labels: Labels, numbers: Labels, importances: Floats | None) -> None:
        rows, features = self._rows, self._layout.pack(features)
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

    def fitted(self) -> Model:
        if self._model is None or self.room <= 0:
            self._model = self._next_fit()()
        return self._model

    def _next_fit(self) -> Callable[[], Model]:
        """It has its own copy of the rows, so any thread may run it."""
        labels, weights = (self._rows[name][-self.capacity :].copy() for name in ("labels", "importances"))
        relative, self._changed = weights.astype(float) * (len(weights) / float(weights.sum() or 1)), 0
        rows = self.features.astype(float), labels, self._classes, relative
        if not self._grows_map():
            return partial(fit, *rows)
        return partial(fit_rich, *rows, self._map_cells // len(labels))

    def _grows_map(self) -> bool:
        return self._map_cells > 0 and capacity(len(self.features), self._classes) >= FIRST_GENERATION

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        if not kept.all():
            self._changed += len(kept) - int(kept.sum())
            self._rows.keep(np.flatnonzero(kept))
