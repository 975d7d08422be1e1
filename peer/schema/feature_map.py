"""Non-linear features, which all sites share: curves for numbers, and interactions between columns."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_FUNCTIONS = 2048
MAX_GENERATIONS = 64
MAX_FACTORS = 3  # ramps in one product
BLOCK_CELLS = 2**15  # of products at a time, whose copies then stay in the processor's cache
SLOTS = 4  # inputs that one ramp may combine
NO_PARENT = -1

FUNCTION = np.dtype(
    [
        ("inputs", "<u2", SLOTS),
        ("slopes", "<f4", SLOTS),  # 0 in a slot that is not used
        ("offset", "<f4"),
        ("parent", "<i2"),
        ("mean", "<f4"),
        ("generation", "u1"),
    ]
)


class FeatureMap:
    """Basis functions as in MARS (Friedman, 1991): each is a ramp, or a ramp times an earlier function.

    A ramp is clip(slopes . inputs + offset, 0, 1). Of a schema with `width` features, input i is the
    squashed feature i, and input width + i is 1 where that is missing. A model's weight multiplies a
    function less its `mean`. A map only grows, by a generation of functions at a time.
    """

    def __init__(self, functions: Array | None = None) -> None:
        self.functions = np.zeros(0, FUNCTION) if functions is None else functions
        self.size = len(self.functions)

    @classmethod
    def checked(cls, functions: Array, width: int) -> "FeatureMap":
        """Raises `ValueError`."""
        numbers = np.column_stack((functions["slopes"], functions["offset"], functions["mean"]))
        parents, generations = functions["parent"], functions["generation"].astype(int)
        if not (
            len(functions) <= MAX_FUNCTIONS
            and (functions["inputs"] < 2 * width).all()
            and (np.abs(numbers) < 1e15).all()
            and ((parents >= NO_PARENT) & (parents < np.arange(len(functions)))).all()
            and np.isin(np.diff(generations, prepend=0), (0, 1)).all()
            and (generations < MAX_GENERATIONS).all()
            and (cls(functions).factors <= MAX_FACTORS).all()
        ):
            raise ValueError("not a feature map")
        return cls(functions)

    @classmethod
    def unpack(cls, data: bytes, width: int) -> "FeatureMap":
        return cls.checked(np.frombuffer(data, FUNCTION), width) if data else LINEAR

    def pack(self) -> bytes:
        return self.functions.tobytes()

    def extended(self, generation: Array) -> "FeatureMap":
        functions = np.concatenate((self.functions, generation))
        functions["generation"][self.size :] = len(self.tags)
        return FeatureMap(functions)

    @cached_property
    def previous(self) -> "FeatureMap":
        """Without its latest generation."""
        return FeatureMap(self.functions[: self._ends[-2]]) if len(self._ends) > 1 else LINEAR

    def renumbered(self, features: Mapping[int, int], old_width: int, width: int) -> "FeatureMap":
        """For another schema, in which the features have other places. Those with none count as missing."""
        places = np.full(2 * old_width, -1)
        for old, new in features.items():
            places[[old, old_width + old]] = new, width + new
        functions = self.functions.copy()
        inputs = functions["inputs"]
        gone = places[inputs] < 0
        functions["offset"] += (functions["slopes"] * (gone & (inputs >= old_width))).sum(axis=1)
        functions["slopes"][gone] = 0
        functions["inputs"] = places[inputs].clip(0)
        return FeatureMap(functions)

    @cached_property
    def _ends(self) -> list[int]:
        return np.bincount(self.functions["generation"]).cumsum().tolist()

    @cached_property
    def tags(self) -> tuple[int, ...]:
        """For each generation, a checksum of the functions up to its end."""
        return tuple(crc32(self.functions[:end].tobytes()) for end in self._ends)

    def common(self, tags: Sequence[int]) -> int:
        """How many functions this map has in common with the one that has those tags."""
        shared = sum(own == other for own, other in zip(self.tags, tags, strict=False))
        return self._ends[shared - 1] if shared else 0

    @cached_property
    def factors(self) -> Array:
        """How many ramps each function is the product of."""
        counts: list[int] = []
        for parent in self.functions["parent"].tolist():
            counts.append(1 if parent == NO_PARENT else counts[parent] + 1)
        return np.array(counts, int)

    @cached_property
    def products(self) -> list[tuple[Array, Array]]:
        """The functions of two ramps and their parents, in the order of the parents; then those of three."""
        parents = self.functions["parent"].astype(np.intp)
        order = parents.argsort(kind="stable")
        levels = (order[self.factors[order] == count] for count in range(2, MAX_FACTORS + 1))
        return [(own, parents[own]) for own in levels if len(own)]

    @cached_property
    def lineage(self) -> Array:
        """(factors, functions): the rows of `padded` that each function is the product of."""
        parents = np.append(self.functions["parent"], NO_PARENT) % (self.size + 1)
        ramps = [np.arange(self.size)]
        for _ in self.products:
            ramps.append(parents[ramps[-1]])
        return np.array(ramps)

    @cached_property
    def used(self) -> Array:
        """The inputs that some ramp has, in order."""
        return np.unique(self.functions["inputs"][self.functions["slopes"] != 0]).astype(np.intp)

    @cached_property
    def padded(self) -> Array:
        """`matrix`, and last a ramp that is always 1."""
        matrix, functions = np.zeros((self.size + 1, len(self.used) + 1)), self.functions
        ramps, slots = functions["slopes"].nonzero()
        places = self.used.searchsorted(functions["inputs"][ramps, slots])
        np.add.at(matrix, (ramps, places), functions["slopes"][ramps, slots])
        matrix[:, -1] = np.append(functions["offset"], 1)
        return matrix

    @property
    def matrix(self) -> Array:
        """Each ramp's slopes on the inputs in `used`, and last its offset."""
        return self.padded[:-1]

    @cached_property
    def by_factors(self) -> tuple[Array, Array, list[tuple[slice, Array]]]:
        """An order in which each of `products` is one run; and `matrix` and `products` in that order."""
        order = np.concatenate([np.flatnonzero(self.factors == 1), *(own for own, _ in self.products)])
        places = order.argsort()
        runs = [
            (slice(places[own[0]], places[own[-1]] + 1), places[parents]) for own, parents in self.products
        ]
        return order, np.asfortranarray(self.matrix[order]), runs

    @cached_property
    def means(self) -> Array:
        return self.functions["mean"].astype(float)

    @cached_property
    def spreads(self) -> Array:
        """The standard deviation that each function is taken to have, given its mean."""
        means = self.means.clip(1 / 32, 31 / 32)
        return np.sqrt(means * (1 - means) / 2)

    def spliced(self, linear: Array, own: float | Array) -> Array:
        """A value for each term of a model, from those for its features and bias, and for the functions."""
        return (
            np.concatenate((linear[:-1], np.broadcast_to(own, self.size), linear[-1:]))
            if self.size
            else linear
        )

    @cached_property
    def _single_matrix(self) -> Array:
        return self.matrix.astype(np.float32)

    def evaluate(self, inputs: Array, out: Array | None = None) -> Array:
        """(functions, rows), from `take_inputs` of `used`, in its precision. `mean` is not taken off."""
        values = np.matmul(self._single_matrix if inputs.itemsize == 4 else self.matrix, inputs, out=out)
        values.clip(0, 1, out=values)
        step = max(BLOCK_CELLS // max(values.shape[1], 1), 1)
        for own, parents in self.products:
            for at in range(0, len(own), step):
                values[own[at : at + step]] *= values[parents[at : at + step]]
        return values


LINEAR = FeatureMap()


def take_inputs(inputs: Array, squashed: Array, scaled: Array, kind: Any = np.float32) -> Array:
    """(inputs + 1, rows): these rising inputs, and a row of ones. `scaled` has NaN for a missing cell."""
    width, taken = squashed.shape[1], np.ones((len(inputs) + 1, len(squashed)), kind)
    plain = int(inputs.searchsorted(width))
    taken[:plain] = squashed[:, inputs[:plain]].T
    if plain < len(inputs):
        taken[plain:-1] = np.isnan(scaled[:, inputs[plain:] - width].T)
    return taken


def resized(weights: Array, width: int, kept: int, size: int) -> Array:
    """Weights for a map of `size` functions, of which the first `kept` are as they were. The rest get 0."""
    if weights.shape[-1] == width + size + 1 and kept == size:
        return weights
    new = np.zeros((*weights.shape[:-1], width + size + 1))
    new[..., : width + kept], new[..., -1] = weights[..., : width + kept], weights[..., -1]
    return new
