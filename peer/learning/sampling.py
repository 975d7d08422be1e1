"""A weighted sample of rows that keeps the rare classes whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import Floats

Array = NDArray[Any]


BLOCK = 16_384  # rows at a time, which then stay in the processor's cache


def sample(
    labels: Array, weights: Array, numbers: Array, size: int, places: Array | None = None, salt: int = 0
) -> tuple[Array, Array]:
    """The places of about `size` of the rows at `places`, and weights that add up as those rows' did.

    A row's lot follows from its number and `salt`, so a sample of a sample is the one that all would give.
    """
    places = np.arange(len(labels), dtype=np.int32) if places is None else places
    if len(places) <= size:
        return places, weights[places]
    rates = sampling_rates(class_totals(labels, weights, places), size)

    def drawn(block: Array) -> Array:
        # A row that stands for many has passed the unsalted lot already. In any other, it must win for all.
        chances = rates.take(labels.take(block)) * (weights.take(block) if salt else 1)
        return block[lots(numbers.take(block), salt) < chances]

    kept = np.concatenate(list(map(drawn, _blocks(places))))
    return kept, np.maximum(weights[kept], 1 / rates[labels[kept]]).astype(weights.dtype)


def resample(weights: Array, count: int) -> Array:
    """So many places, each as often as its weight says (systematic resampling)."""
    so_far = weights.cumsum(dtype=float)
    return so_far.searchsorted((np.arange(count) + 0.5) * so_far[-1] / count)


def class_totals(labels: Array, weights: Array, places: Array, classes: int = 0) -> Floats:
    """The weight of each class among the rows at `places`."""
    totals = np.zeros(classes)
    for block in _blocks(places):
        found = np.bincount(labels.take(block), weights.take(block), len(totals)).astype(float)
        found[: len(totals)] += totals
        totals = found
    return totals


def _blocks(places: Array) -> Iterator[Array]:
    return (places[at : at + BLOCK].astype(np.intp) for at in range(0, len(places), BLOCK))


def sampling_rates(totals: Floats, size: float) -> Floats:
    """For each class, the share of its `totals` rows to keep, so that the largest give up most."""
    ordered = np.sort(totals)
    quota = ((size - ordered.cumsum() + ordered) / np.arange(len(totals), 0, -1)).max()
    return np.minimum(1.0, quota / np.maximum(totals, 1e-9))


def lots(numbers: Array, salt: int) -> Floats:
    """Uniform between 0 and 1."""
    mixed = (numbers.astype(np.uint64) + np.uint64(salt << 32 & 2**64 - 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(31)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    return mixed * 2.0**-64
