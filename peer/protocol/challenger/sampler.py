"""Which of a large site's rows one step is taken on."""

from dataclasses import replace
from math import log2
from typing import NamedTuple

from peer.learning.model import squash
from peer.privacy.gate import Gate
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.site_rows import Selection
from peer.schema.columns import Schema

MAP_ROWS = 100_000  # of a site's, past which a weighted sample teaches a feature map as much
ROUGH_ROWS = 200  # of the cluster's for each function, which will do while the map still grows,
FEWEST_ROWS = 10_000  # but at least so many of the site's
CHECK = 4  # times as many rows as a step was taken on, which show whether it overshoots


class Samples(NamedTuple):
    gradient: Selection  # the rows that set the fixed point
    solver: Selection | None  # those that the solver iterates over, if it cannot take them all
    check: Selection | None  # others, which set the length of its step


def rough_size(functions: int, share: float) -> int:
    """For a site with this share of the cluster's rows. Sizes double, so no two differ by only a few rows."""
    return MAP_ROWS >> max(int(log2(MAP_ROWS / max(ROUGH_ROWS * functions * share, FEWEST_ROWS))), 0)


class Sampler:
    def __init__(self, schema: Schema, gate: Gate, config: Config) -> None:
        self._schema, self._gate, self._config = schema, gate, config

    def for_step(self, rows: Selection, size: int, terms: int) -> Samples:
        """`size` is that of a feature map's sample, or 0 for a linear model, which counts every row."""
        cells, gradient = rows.cells(terms), self.for_gradient(rows, size) if size else rows
        most = max(self._config.solver_cells // (cells + self._schema.outputs), 4 * cells)
        if min(size or len(rows), len(rows)) <= most:
            return Samples(gradient, None, None)
        check = rows.sample(min(CHECK * most, size), salt=2) if size else None
        return Samples(gradient, rows.sample(most), check)

    def for_gradient(self, rows: Selection, size: int) -> Selection:
        """A weighted sample whose gradient may be published."""
        if (part := rows.sample(size)) is rows or size >= MAP_ROWS:
            return part
        weights = self._gate.unamplified(squash(part.features), ~self._schema.numeric, part.weights)
        return replace(part, new_weights=weights)
