"""The part of a model's scores that its feature map gives, computed as fast as numpy allows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.schema.feature_map import FeatureMap

Array = NDArray[Any]

BLOCK_BYTES = 2**20  # of functions' values at a time, which then stay in the processor's cache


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
        step = BLOCK_BYTES // self._matrix[:, 0].nbytes // 16 * 16
        blocks = [self.of_block(inputs[:, at : at + step]) for at in range(0, inputs.shape[1] or 1, step)]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def of_block(self, inputs: Any) -> Array:
        """The same for a few rows, or (outputs,) for the inputs of one."""
        values = self._matrix.dot(inputs)
        values.clip(self._zero, self._one, values)
        for own, parents in self._levels:
            products = values[own]
            products *= values.take(parents, 0)
        return self._weights.dot(values)
