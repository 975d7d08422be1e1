"""The one gate between a site's rows and what it sends. docs/privacy.md says what gets through."""

from hashlib import blake2b
from math import exp, inf, log2, sqrt
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from peer.learning.loss import Array
from peer.learning.model import COVERAGE, Floats, Labels
from peer.learning.sparse import Matrix
from peer.privacy.local import LocalPrivacy
from peer.schema.columns import Schema

CLIP = 1.5  # times a typical row's length; a longer row counts for less
NOISE_FLOOR = 0.55  # hides one row's rare category, where no other row would
NOISE_PER_FEATURE = 0.175  # variance: a row shows along every feature, so more features need more noise
CROWD = 0.9  # rows per feature that hide each other as well as half of that noise does
RARE_NOISE = 4.5  # more variance for each feature, as a row of a rare class pulls hard and has few like it
RARE_SHARE = 0.07  # that fades on this scale of the class's share,
RARE_CROWD = 8.0  # and on this one of its rows in a group
REFIT_NOISE = 0.3  # as a share, drawn afresh for each fit: it hides how the gradient moves between fits
COUNT_NOISE = 2.0  # times as much, on the number of rows of each class
STATISTIC_NOISE = 0.25  # on a sum to which each row adds about 1
MAX_WEIGHT = 4.0  # times the mean: a row that counts for more would stand out from the noise
# For a feature map's functions, enough noise to hide a row would drown what they learn. Other rows hide it:
MAP_CROWD = 0.5  # for each function, so many change at a time,
FEWEST_ROWS = 100  # and at least so many
MAP_ROWS = 0.8  # for each function that it fits, a site has so many
MAP_NOISE = 0.05  # which keeps sums from being exact
HARD_SHARE = 0.25  # of rows that are hard, below which rows that come slowly get more noise:
STEP_NOISE = 0.45  # up to this, which hides one in the step between two summaries,
WHOLE_NOISE = 0.125  # or up to this times the root of the functions, which hides it in any one summary

# How many rows changed, the seed of the noise that covers them, and the `minority` then.
Block = tuple[int, int, float]


class Arrival(NamedTuple):
    """How a site's rows came. Slow ones came under `FEWEST_ROWS` to a request."""

    slow: bool  # whether the latest did
    slow_share: float  # of all that count


class Gate:
    """Rows pass in groups of `min_rows` or more, clipped, and under noise.

    With `epsilon`, each row is randomised on its own instead of the noise. With `min_rows` 1 and no
    `epsilon`, nothing is hidden.
    """

    def __init__(self, schema: Schema, min_rows: int, epsilon: float | None, rng: Generator) -> None:
        self.min_rows = min_rows
        self.local = None if epsilon is None else LocalPrivacy(epsilon, schema.width, len(schema.classes))
        self.adds_noise = min_rows > 1 and epsilon is None
        self.secret = b""
        # Noise has a generator of its own, whose output no message shows.
        self._rng = Generator(np.random.Philox(key=int.from_bytes(rng.bytes(16))))

    def group_starts(self, start: int, end: int) -> range:
        """The groups that a request which ends at row number `end` completes. The last one runs to `end`.

        Groups follow from the store alone, so not even a crash can make two summaries differ by less.
        """
        return range(start, end - self.min_rows + 1, self.min_rows)

    def clip(self, values: Array, length: float) -> Array:
        """Row weights that bound each gradient. They ignore the label, so probabilities stay calibrated."""
        if not self.adds_noise:
            return np.ones(len(values), values.dtype)
        return np.minimum(1, CLIP * length / np.sqrt(np.einsum("ij,ij->i", values, values) + 1))

    def trim(self, weights: Array) -> Array:
        """A weight column, with no cell above what `min_rows` rows have, so that one cannot set its mean."""
        if not self.adds_noise or not len(positive := weights[weights > 0]):
            return weights
        rank = min(self.min_rows, len(positive))
        return np.minimum(weights, np.partition(positive, -rank)[-rank])

    def limit(self, weights: Array) -> Array:
        """Row weights, as multiples of their mean, that keep each gradient bounded."""
        return np.minimum(weights, MAX_WEIGHT) if self.adds_noise else weights

    def unamplified(self, values: Matrix, is_flag: Array, weights: Array) -> Array:
        """A sample's weights, but 1 for a row with a category that few others have: noise hides no more."""
        if not self.adds_noise or not is_flag.any():
            return weights
        rare = is_flag & ((np.ones((1, len(values))) @ values)[0] < self.min_rows)
        return np.where((values @ rare[:, None].astype(float))[:, 0] > 0, np.float32(1), weights)

    def coverage(self, rows: int) -> float:
        """The level of the quantile that gives a margin, so that it is of no known row."""
        return self.statistics([COVERAGE * rows])[0] / rows

    def coarsen(self, size: float, steps: int) -> float:
        """Rounded to one of so many steps in each doubling."""
        return 2 ** (round(steps * log2(size)) / steps) if self.adds_noise and size else size

    def functions(self, rows: float) -> float:
        """How many of a map's functions so many rows may be fitted to."""
        return inf if not self.adds_noise else rows / MAP_ROWS if rows >= FEWEST_ROWS else 0.0

    def crowd(self, functions: int) -> int:
        """How many rows must change at a time in a fit to so many functions."""
        wide = self.adds_noise and functions > 0
        return max(self.min_rows, FEWEST_ROWS, round(MAP_CROWD * functions)) if wide else self.min_rows

    def jitter(self, block: Block, change: int, functions: int, rows: int) -> Array | None:
        """Random row weights that move the gradient as much as the rows that `change` lacks of a crowd."""
        if not functions or (lacking := self.crowd(functions) - change) <= 0:
            return None
        signs = self._generator(block, b"jitter").choice((-1.0, 1.0), rows)
        return (1 + sqrt(min(lacking / rows, 1.0)) * signs).astype(np.float32)

    def exposure(self, pulls: Array, weights: Array) -> float:
        """From 0 to 1, as ever fewer rows are hard enough to hide each other. `pulls` is (outputs, rows)."""
        squares = np.square(pulls, dtype=float).sum(axis=0)
        hard = (squares @ weights) ** 2 / (np.square(squares) @ weights * weights.sum() + 1e-30)  # by Kish
        return round(4 * max(1 - float(hard) / HARD_SHARE, 0)) / 4

    def map_spread(self, functions: int, exposure: float, arrival: Arrival) -> float:
        """The standard deviation of the further noise on so many functions."""
        if not self.adds_noise:
            return 0.0
        size = max(STEP_NOISE * arrival.slow, WHOLE_NOISE * sqrt(functions) * arrival.slow_share)
        return self.coarsen(exposure * size, 4) if size > MAP_NOISE else 0.0

    def map_noise(self, block: Block, shape: tuple[int, int], spread: float) -> Floats:
        """(outputs, functions), to add to their gradient. At one `spread`, a function keeps its noise."""
        if not self.adds_noise:
            return np.zeros(shape)
        return (MAP_NOISE + spread) * self._generator(block, b"map%a" % spread).standard_normal(shape[::-1]).T

    def probe(self, halves: Floats, rows: int, exposure: float, arrival: Arrival) -> Floats:
        """The gradients of two halves of these rows, under more noise the fewer rows a term has."""
        if not self.adds_noise:
            return halves
        terms = halves.shape[-1]
        lacking = max(1 - rows / 2 / (MAP_CROWD * terms), 0.0)
        spread = max(lacking * NOISE_FLOOR, self.map_spread(terms, exposure, arrival))
        return halves + (MAP_NOISE + spread) * self._rng.standard_normal(halves.shape)

    def minority(self, counts: Floats, noise: float) -> float:
        """The least share of rows that are not of the commonest class. `noise` is in those of other sites."""
        if not self.adds_noise:
            return 1.0
        others = counts.sum() - counts.max() + COUNT_NOISE * (self._rng.standard_normal() - sqrt(1 + noise))
        return self.coarsen(float(np.clip(others / max(counts.sum(), 1.0), 0, 1)), 2)

    def cover(
        self, blocks: list[Block], changed: int, name: object, minority: float = 1.0, slow: bool = True
    ) -> list[Block]:
        """The blocks after `changed` rows came or went. `name` tells the new set of rows from all others.

        This is the binary mechanism (Chan, Shi and Song, 2011). A block keeps its noise, so summaries
        cannot be averaged, and blocks of like size merge, so noise grows only with their logarithm.
        Only `slow` rows get noise for a rare class.
        """
        # A class may have seemed rare only because its rows had not yet come.
        blocks = [
            (rows, seed, minority if minority > max(RARE_SHARE, 2 * then) else then)
            for rows, seed, then in blocks
        ]
        if not changed:
            return blocks
        while blocks and blocks[-1][0] < 2 * changed:
            changed += blocks.pop()[0]
        seed = blake2b(repr((name, changed)).encode(), key=self.secret, digest_size=8).digest()
        return [*blocks, (changed, int.from_bytes(seed), minority if slow else 1.0)]

    def noise(self, blocks: list[Block], length: float, count: int) -> tuple[Floats, float]:
        """`count` numbers to add to a gradient of rows of this `length`, and their variance."""
        noise, total, features = np.zeros(count), 0.0, length**2
        if not self.adds_noise:
            return noise, total
        for block in blocks:
            rows, _, minority = block
            usual = NOISE_FLOOR**2 + NOISE_PER_FEATURE * features / (1 + rows / (CROWD * features))
            noise += sqrt(usual) * self._generator(block, b"").standard_normal(count)
            total += usual
            rare = RARE_NOISE * features * exp(-minority / RARE_SHARE - rows * minority / RARE_CROWD)
            if rare > usual / 100:
                # A draw of its own: the same one at two sizes, before and after a crash, could be solved for.
                noise += sqrt(rare) * self._generator(block, b"%a" % minority).standard_normal(count)
                total += rare
        return noise + REFIT_NOISE * sqrt(usual) * self._rng.standard_normal(count), total

    def _generator(self, block: Block, purpose: bytes) -> Generator:
        key = blake2b(block[1].to_bytes(8) + purpose, key=self.secret, digest_size=16).digest()
        return Generator(np.random.Philox(key=int.from_bytes(key)))

    def statistics(self, sums: list[float]) -> list[float]:
        if not self.adds_noise:
            return sums
        return (sums + STATISTIC_NOISE * self._rng.standard_normal(len(sums))).tolist()

    def randomise(self, features: Floats, labels: Labels, numbers: Labels) -> tuple[Floats, Labels]:
        assert self.local is not None
        return self.local.release(features, labels, self.secret, numbers)
