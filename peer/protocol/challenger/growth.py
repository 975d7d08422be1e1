"""The records by which a cluster agrees on its feature map."""

import struct
from dataclasses import dataclass

import numpy as np

from peer.learning.model import Floats
from peer.schema.feature_map import LINEAR, FeatureMap

MAX_VALUE = 1e15

_GROWTH = struct.Struct("<IIdd??")
_PROBE = struct.Struct("<Id")


@dataclass(frozen=True, slots=True)
class Growth:
    """The feature map of one concept under one scaler."""

    terms: tuple[int, int] = (-1, 0)
    passed_at: float = 0.0  # the rows that the cluster had at the latest trial that was clearly passed
    tried_at: float = 0.0  # and at any later one
    at_rest: bool = False  # whether it was at rest then
    on_trial: bool = False  # the latest generation, which the model does not have yet
    functions: FeatureMap = LINEAR

    @classmethod
    def unpack(cls, body: bytes, width: int) -> "Growth":
        concept, scaler, passed_at, tried_at, at_rest, on_trial = _GROWTH.unpack_from(body)
        functions = FeatureMap.unpack(body[_GROWTH.size :], width)
        if not all(0 <= rows < MAX_VALUE for rows in (passed_at, tried_at)) or (
            on_trial and not functions.size
        ):
            raise ValueError("not a feature map")
        return cls((concept, scaler), passed_at, tried_at, at_rest, on_trial, functions)

    def pack(self) -> bytes:
        head = _GROWTH.pack(*self.terms, self.passed_at, self.tried_at, self.at_rest, self.on_trial)
        return head + self.functions.pack()

    def is_due(self, rows: float, at_rest: bool) -> bool:
        """A trial that failed is repeated with twice the rows, and once the model has converged."""
        return rows >= 2 * self.tried_at or (at_rest and (not self.at_rest or rows > 1.2 * self.tried_at))

    @property
    def feature_map(self) -> FeatureMap:
        return self.functions.previous if self.on_trial else self.functions


@dataclass(frozen=True, slots=True)
class Probe:
    """A site's part in a trial: the gradients of two halves of its rows."""

    tag: int  # of the map on trial
    rows: float
    gradients: Floats

    @classmethod
    def unpack(cls, body: bytes) -> "Probe":
        tag, rows = _PROBE.unpack_from(body)
        gradients = np.frombuffer(body, "<f4", offset=_PROBE.size)
        if not (0 <= rows < MAX_VALUE and (np.abs(gradients) < MAX_VALUE).all()):
            raise ValueError("not a probe")
        return cls(tag, rows, gradients)

    def pack(self) -> bytes:
        return _PROBE.pack(self.tag, self.rows) + self.gradients.astype("<f4").tobytes()
