"""A numeric target as classes, in which to look for changes: its quartiles over the whole history."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.data.batch import Coded
from peer.learning.model import Floats
from peer.schema.names import show

QUANTILES = (0.25, 0.5, 0.75)
MAX_VALUES = 100_000  # that the quartiles and the scale are taken from


class Quartiles(NamedTuple):
    name: str
    cuts: tuple[float, ...]  # fewer than three where values repeat

    @classmethod
    def of(cls, name: str, values: Floats) -> "Quartiles":
        # The highest value cuts nothing off, so the next highest stands in for it.
        highest = values[values < values.max()].max(initial=values.min())
        cuts = np.minimum(np.quantile(values, QUANTILES, method="lower"), highest)
        return cls(name, tuple(np.unique(cuts).tolist()))

    def coded(self, values: Floats) -> Coded:
        cuts = [f"{cut:.10g}" for cut in self.cuts]
        ranges = [f"up to {cuts[0]}", *map(" to ".join, pairwise(cuts)), f"over {cuts[-1]}"]
        names = [f"Q{index + 1} ({text})" for index, text in enumerate(ranges)]
        return Coded(np.where(np.isnan(values), -1, np.searchsorted(self.cuts, values)), names)


def sample_values(name: str, parts: Iterable[NDArray[Any]]) -> Floats:
    """Of a target that is given in parts, from evenly spaced rows."""
    kept, stride, seen = np.empty(0), 1, 0
    for cells in parts:
        kept, seen = np.append(kept, as_numbers(name, cells)[-seen % stride :: stride]), seen + len(cells)
        while len(kept) > MAX_VALUES:
            kept, stride = kept[::3], 3 * stride
    kept = kept[~np.isnan(kept)]
    if not len(kept):
        raise ValueError(f"column {show(name)} holds no numbers")
    return kept


def as_numbers(name: str, cells: NDArray[Any]) -> Floats:
    try:
        values = cells.astype(float)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"the target {show(name)} must be numbers, or be given as the label: {error}"
        ) from None
    if np.isinf(values).any():
        raise ValueError(f"the target {show(name)} holds a number that is not finite")
    return values
