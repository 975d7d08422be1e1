"""A weighted sample of rows that keeps the rare classes whole."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import Floats

Array = NDArray[Any]


def sample(labels: Array, weights: Array, numbers: Array, size: int) -> tuple[Array, Floats]:
    """The places of about `size` of these rows, and their weights, which add up as the rows' did."""
    if len(labels) <= size:
        return np.arange(len(labels)), weights
    return thin(sampling_rates(np.bincount(labels, weights).astype(float), size)[labels], weights, numbers)


def sampling_rates(totals: Floats, size: float) -> Floats:
    """For each class, the share of its `totals` rows to keep, so that the largest give up most."""
    ordered = np.sort(totals)
    quota = ((size - ordered.cumsum() + ordered) / np.arange(len(totals), 0, -1)).max()
    return np.minimum(1.0, quota / np.maximum(totals, 1e-9))


def thin(rates: Floats, weights: Array, numbers: Array) -> tuple[Array, Floats]:
    """A row's lot follows from its number, so a sample of a sample is the one that all rows would give."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(31)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    kept = np.flatnonzero(mixed < rates * 2.0**64)
    return kept, np.maximum(weights[kept], 1 / rates[kept])
