"""The part of a model's scores that its feature map gives, computed as fast as numpy allows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.schema.feature_map import FeatureMap

Array = NDArray[Any]

BLOCK_BYTES = 2**19  # of functions' values at a time, which then stay in the processor's cache


class Readout:
    """Weighted sums of the functions, less their means. `weights` is (outputs, functions).

    It works in the precision of its inputs. Served rows are float64: a steep ramp magnifies float32's
    rounding, so that a row alone and in a batch would get answers that differ.
    """

    def __init__(self, feature_map: FeatureMap, weights: Array, kind: Any = float) -> None:
        order, matrix, self._levels = feature_map.by_factors
        self._matrix, self._weights = matrix.astype(kind, copy=False), weights[:, order].astype(kind)
        self._zero, self._one = np.zeros((), kind), np.ones((), kind)
        self.offsets: Array = -(weights @ feature_map.means)  # to add to what the methods give

    def of_rows(self, inputs: Array) -> Array:
        """(outputs, rows), from `take_inputs`."""
        size, rows = len(self._matrix), inputs.shape[1]
        step = BLOCK_BYTES // (size * inputs.itemsize) // 8 * 8
        sums, space = np.empty((len(self._weights), rows)), np.empty(size * min(step, rows), inputs.dtype)
        for at in range(0, rows, step):
            block = inputs[:, at : at + step]
            values = np.matmul(self._matrix, block, out=space[: size * block.shape[1]].reshape(size, -1))
            sums[:, at : at + step] = self._summed(values)
        return sums

    def of_row(self, inputs: list[float]) -> list[float]:
        return self._summed(self._matrix.dot(inputs)).tolist()

    def _summed(self, values: Array) -> Array:
        """From the ramps before they are clipped, which it overwrites."""
        values.clip(self._zero, self._one, values)
        for own, parents in self._levels:
            products = values[own]
            products *= values.take(parents, 0, mode="clip")  # the mode spares a check of bounds
        return self._weights.dot(values)
