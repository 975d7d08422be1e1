"""The model that every method serves: logistic regression for classes, and least squares for a target."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.learning.readout import Readout
from peer.learning.sparse import Matrix, Sparse, dense_part, with_dense
from peer.schema.feature_map import LINEAR, FeatureMap, resized, take_inputs

Floats = NDArray[np.float64]
Labels = NDArray[Any]  # indices, as of classes; or a target's standardised values

# Features count in full up to this many standard deviations, and by their logarithm beyond,
LINEAR_RANGE = 4.0
# up to this value, which 400 standard deviations reach.
LIMIT = 10.0

COVERAGE = 0.9  # the share of a target's values that lie within the model's intervals


def squash(values: Matrix) -> Matrix:
    """Bound what an outlier can do, and put missing (NaN) cells at the centre."""
    if isinstance(values, Sparse):
        return replace(values, dense=squash(values.dense))
    near = np.abs(values) <= LINEAR_RANGE  # false for NaN too
    if np.count_nonzero(near) == values.size:
        return values
    far = np.flatnonzero(~near)
    cells = values.take(far)
    size = np.minimum(LINEAR_RANGE + np.log1p(np.abs(cells) - LINEAR_RANGE), LIMIT)
    squashed = values.copy()
    squashed.put(far, np.copysign(np.fmax(size, 0.0), cells))
    return squashed


def unsquash(values: Floats) -> Floats:
    size = np.abs(values)
    inner = np.minimum(size, LINEAR_RANGE)
    return np.copysign(inner + np.expm1(size - inner), values)


def outputs_for(classes: int) -> int:
    """Rows of a weight matrix: two classes share one, which scores the second class. A target has one."""
    return 1 if classes <= 2 else classes


def to_probabilities(scores: Floats) -> Floats:
    """Turn (rows, outputs) scores into (rows, classes) probabilities."""
    if scores.shape[1] == 1:
        # Each class from its own odds: one less the other's chance would lose the digits of a small one.
        odds = np.exp(np.minimum(scores, 700 if scores.itemsize == 8 else 80))  # short of overflow
        total = 1 + odds
        return np.concatenate((1 / total, odds / total), axis=1)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def to_labels(scores: Floats) -> Labels:
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


@dataclass(slots=True)
class Model:
    """Weights over a schema's features. Never changed once served, so any thread may read it."""

    weights: Floats  # (outputs, terms): for each feature, each of the map's functions, and last the bias
    age: int = 0  # rows learned
    ttl: int | None = None  # the age at which it must make way; None for never
    # A correction to the schema's scaling, for columns that have moved since `init`. Both or neither.
    center: Floats | None = None
    scale: Floats | None = None
    margin: float | None = None  # half the width of a target's intervals; None for classes
    feature_map: FeatureMap = LINEAR
    _version: str = field(default="", init=False, repr=False, compare=False)

    @property
    def version(self) -> str:
        """Equal for two models exactly when they give the same answers."""
        if not self._version:
            margin = None if self.margin is None else np.array(self.margin)
            parts = (self.weights, self.center, self.scale, margin)
            content = b"".join(part.astype("<f8").tobytes() for part in parts if part is not None)
            self._version = blake2b(content + self.feature_map.pack(), digest_size=8).hexdigest()
        return self._version

    @property
    def width(self) -> int:
        """How many features it takes."""
        return self.weights.shape[1] - self.feature_map.size - 1

    @property
    def linear(self) -> "Model":
        """The part without the map's functions."""
        return self.on(LINEAR)

    def on(self, feature_map: FeatureMap) -> "Model":
        """With the weights of the functions that the two maps have in common, and 0 for the others."""
        if feature_map is self.feature_map:
            return self
        kept = feature_map.common(self.feature_map.tags)
        weights = resized(self.weights, self.width, kept, feature_map.size)
        return replace(self, weights=weights, feature_map=feature_map)

    @property
    def unit(self) -> float:
        """The change of score that counts as one of log-odds: the scale of a logistic residual."""
        return 1.0 if self.margin is None else self.margin / log((1 + COVERAGE) / (1 - COVERAGE))

    def same_inputs(self, other: "Model") -> bool:
        """Whether the two models' weights mean the same."""
        if self.feature_map.tags != other.feature_map.tags:
            return False
        if self.center is None or self.scale is None or other.center is None or other.scale is None:
            return self.scale is other.scale
        return np.array_equal(self.scale, other.scale) and np.array_equal(self.center, other.center)

    def is_near(self, other: "Model", distance: float) -> bool:
        """`distance` is relative to the size of the other's weights."""
        if not self.same_inputs(other):
            return False
        step = self.weights - other.weights
        return bool(np.vdot(step, step) <= distance**2 * np.vdot(other.weights, other.weights))

    def scaled(self, features: Matrix) -> Matrix:
        if self.center is None or self.scale is None:
            return features
        if isinstance(features, Sparse):
            moved, places = (self.center != 0) | (self.scale != 1), features.places
            if moved.sum() == moved[places].sum():  # a scaler leaves categories as they are
                return with_dense(features, (features.dense - self.center[places]) / self.scale[places])
        return (np.asarray(features) - self.center) / self.scale

    def scores(self, features: Matrix) -> Floats:
        scaled, feature_map, width = self.scaled(features), self.feature_map, features.shape[1]
        values = squash(scaled)
        scores = values @ self.weights[:, :width].T + self.weights[:, -1]
        if feature_map.size:
            inputs = take_inputs(feature_map.used, values, scaled, features.dtype)
            readout = Readout(feature_map, self.weights[:, width:-1], features.dtype)
            scores += readout.of_rows(inputs).T + readout.offsets
        return scores

    def design(self, features: Matrix) -> Matrix:
        """What the weights multiply: a row for each row of features, ending in the bias's 1."""
        scaled, feature_map = self.scaled(features), self.feature_map
        width = dense_part(scaled).shape[1]
        shape = len(features), width + feature_map.size + 1
        design = np.empty(shape, np.float32, "F" if feature_map.size else "C")
        design[:, :width], design[:, -1] = squash(dense_part(scaled)), 1
        if feature_map.size:
            inputs = take_inputs(feature_map.used, with_dense(scaled, design[:, :width]), scaled)
            values = feature_map.evaluate(inputs, design.T[width:-1])
            values -= feature_map.functions["mean"][:, None]
        return with_dense(scaled, design)

    def folded(self) -> Floats:
        """A linear model's weights that need no `center` and `scale`: the same, but for squashing."""
        weights = self.weights.copy()
        if self.center is not None and self.scale is not None:
            weights[:, :-1] /= self.scale
            weights[:, -1] -= weights[:, :-1] @ self.center
        return weights

    def probabilities(self, features: Floats) -> Floats:
        return to_probabilities(self.scores(features))

    def predict(self, features: Floats) -> Labels:
        """Each row's class, or its standardised value."""
        scores = self.scores(features)
        return to_labels(scores) if self.margin is None else scores[:, 0]
