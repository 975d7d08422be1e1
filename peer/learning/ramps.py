"""Ramps that a search may choose from. Their knots are round numbers, so a chosen one shows no row."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from peer.schema.feature_map import FUNCTION, NO_PARENT, SLOTS, Array

MOST_KNOTS = 32  # of one input


class Ramps(NamedTuple):
    """clip(slopes . inputs + offset, 0, 1) for each, on the rows of a search's table of inputs."""

    slopes: Array  # (ramps, inputs)
    offsets: Array

    @classmethod
    def between(cls, directions: Array, lows: Array, highs: Array) -> "Ramps":
        """From 0 at `lows` to 1 at `highs`, either of which may be the greater."""
        return cls(directions / (highs - lows)[:, None], lows / (lows - highs))

    @classmethod
    def join(cls, parts: list["Ramps"]) -> "Ramps":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, places: Array | list[int]) -> "Ramps":
        return Ramps(self.slopes[places], self.offsets[places])

    def flipped(self, which: Array) -> "Ramps":
        """One less the ramp, for some."""
        return Ramps(
            np.where(which[:, None], -self.slopes, self.slopes),
            np.where(which, 1 - self.offsets, self.offsets),
        )

    def evaluate(self, table: Array) -> Array:
        values = self.slopes.astype(np.float32) @ table
        values += self.offsets.astype(np.float32)[:, None]
        return values.clip(0, 1, out=values)

    def as_functions(self, inputs: Array) -> Array:
        """`inputs` says which of the map's inputs each row of the table is."""
        functions = np.zeros(len(self.offsets), FUNCTION)
        slots = np.argsort(self.slopes == 0, axis=1, kind="stable")[:, :SLOTS]
        slopes = np.take_along_axis(self.slopes, slots, axis=1)
        functions["inputs"][:, : slots.shape[1]] = inputs[slots] * (slopes != 0)
        functions["slopes"][:, : slots.shape[1]] = slopes
        functions["offset"], functions["parent"] = self.offsets, NO_PARENT
        return functions


def knots(values: Array, crowd: int, most: int = MOST_KNOTS) -> Array:
    """Rising quantiles. Each is a value that `crowd` rows have, or the roundest number among so many."""
    ordered, reach = np.sort(values), (crowd + 1) // 2
    ranks = np.linspace(reach, len(ordered) - 1 - reach, min(8 * most, len(ordered) // crowd) + 1).astype(int)
    middle = ordered[ranks]
    common = ordered.searchsorted(middle, "right") - ordered.searchsorted(middle) >= crowd
    found = np.unique(np.where(common, middle, _roundest(ordered[ranks - reach], ordered[ranks + reach])))
    return found[np.unique(np.linspace(0, len(found) - 1, most + 1).round().astype(int))].astype(float)


def along(place: int, inputs: int, knots: Array, stride: int = 1) -> Ramps:
    """Ramps on one input, each over `stride` of the gaps between its knots."""
    lows, highs = (part[:: max(1, stride // 2)] for part in (knots[:-stride], knots[stride:]))
    return Ramps.between(np.eye(1, inputs, place).repeat(len(lows), axis=0), lows, highs)


def oblique(
    table: Array, chances: Array, count: int, crowd: int, rng: Generator
) -> tuple[Array, Array, Array]:
    """Random directions through a few inputs; a point on each, among the rows; and their spread along it."""
    inputs, rows = table.shape
    keys = np.log(chances * np.exp2(np.log2(table.var(axis=1) + 0.02).round())) + rng.gumbel(
        size=(count, inputs)
    )
    chosen = (-keys).argsort(axis=1).argsort(axis=1) < rng.integers(2, SLOTS + 1, (count, 1))
    directions = rng.normal(size=(count, inputs)) * chosen
    ordered, reach = np.sort(directions.astype(np.float32) @ table, axis=1), max(crowd // 2, rows // 40)
    ranks, each = rng.integers(reach, rows - reach, count), np.arange(count)
    points = _roundest(ordered[each, ranks - reach], ordered[each, ranks + reach])
    tail = max(crowd, rows // 10)
    spreads = (ordered[:, -tail] - ordered[:, tail]) / 2.56 + 0.05  # a bell curve's deciles are so far apart
    return directions, points, np.exp2(np.round(2 * np.log2(spreads)) / 2)


def _roundest(lows: Array, highs: Array) -> Array:
    """Between each low and high, a multiple of a power of two that is at least half of their distance."""
    steps = np.exp2(np.floor(np.log2(np.maximum(highs.astype(float) - lows, 2.0**-24))))
    return np.ceil(lows / steps) * steps
