"""GoLF and AdaGoLF: models take random walks, and learn one row at each peer.

Hegedűs, Ormándi and Jelasity, "Gossip-based Learning under Drifting Concepts in Fully Distributed
Networks" (2012), Algorithms 1 and 2. docs/departures.md lists where this differs from the text.
"""

from math import isfinite
from typing import TYPE_CHECKING

import numpy as np

from peer.learning.lifetime import draw_lifetime
from peer.learning.model import Floats, Labels, Model, outputs_for
from peer.learning.recent import RecentRows
from peer.learning.sgd import Update, coded_update
from peer.protocol.method import Payload, Rejected, Report

if TYPE_CHECKING:
    from peer.protocol.cluster import Cluster

PATIENCE = 10  # cycles with nothing to send, after which a peer sends its current model again
# At this bound, overflow takes models away about as fast as impatience adds them when each peer has one.
MAX_QUEUED = 8
MAX_AGE = 2**53
MAX_SQUARED_NORM = 1e30  # far above what learning reaches, and far below what float32 can hold
# A model from a file walks at no less than this age: a younger one's steps would wipe it out.
SETTLED_AGE = 100_000
WIRE_FLOAT = np.dtype("<f4")


class GoLF:
    """Algorithm 1 without the drift handler: models live for ever.

    A walk is `[weights, age, ttl]`. A payload is `[walk, moves]`, where `moves` is false for a copy that
    is only to be served, so that answering a newcomer does not add to the number of walks.
    """

    def __init__(self, cluster: "Cluster", rng: np.random.Generator, update: Update = coded_update) -> None:
        self._rng = rng
        self._update = update
        self._shape = (outputs_for(len(cluster.schema.classes)), cluster.schema.width + 1)
        self._size = self._shape[0] * self._shape[1] * WIRE_FLOAT.itemsize
        self._rows = RecentRows(cluster.schema.width, rng)
        self._cycle = 0
        self._idle = 0
        self._model: Model | None = None
        self._current = self._pack(self._newborn())
        self._due = [self._current]  # leave at the next tick
        self._held: list[Payload] = []  # leave at the one after
        self._hold_next = False

    @property
    def model(self) -> Model | None:
        return self._model

    @property
    def backlog(self) -> int:
        return len(self._rows)

    def observe(self, features: Floats, labels: Labels) -> None:
        self._rows.add(features, labels, self._cycle)

    def tick(self, alone: bool) -> list[Payload]:
        self._cycle += 1
        if alone:
            self._due, self._held = [self._visit(self._current)], []
            return []
        leaving, self._due, self._held = self._due, self._held, []
        if leaving or self._due:
            self._idle = 0
        else:
            self._idle += 1
            if self._idle >= PATIENCE:
                leaving, self._idle = [self._current], 0
        return [self._payload(walk, True) for walk in leaving]

    def receive(self, payload: Payload) -> None:
        if type(payload) is not list or len(payload) != 2 or type(payload[1]) is not bool:
            raise Rejected("malformed")
        walk = self._visit(payload[0])
        if payload[1] and len(self._due) + len(self._held) < MAX_QUEUED:
            # Peers tick out of step, so the next tick is half a cycle away on average. Holding every
            # other model for one more gives the paper's one hop, and one message, per cycle.
            (self._held if self._hold_next else self._due).append(walk)
            self._hold_next = not self._hold_next

    def offer(self) -> Payload | None:
        return None if self._model is None else self._payload(self._current, False)

    def hand_over(self) -> list[Payload]:
        leaving, self._due, self._held = self._due + self._held, [], []
        return [self._payload(walk, True) for walk in leaving]

    def start_from(self, model: Model) -> None:
        weights = model.weights.copy()
        if model.center is not None and model.scale is not None:
            weights[:, :-1] /= model.scale
            weights[:, -1] -= weights[:, :-1] @ model.center
        age, lifetime = max(model.age, SETTLED_AGE), self._lifetime()
        self._model = Model(weights, age, None if lifetime is None else age + lifetime)
        self._current = self._pack(self._model)
        self._due, self._held = [self._current], []

    def report(self) -> Report:
        return Report()

    def snapshot(self) -> Payload:
        """The current model only: queued ones are handed over, or replaced after `PATIENCE` cycles."""
        return [self._current]

    def restore(self, snapshot: Payload) -> None:
        if type(snapshot) is not list or len(snapshot) != 1:
            raise Rejected("malformed")
        model = self._unpack(snapshot[0])
        self._model = model if model.age else None
        self._current = snapshot[0]
        self._due, self._held = [self._current], []

    def _lifetime(self) -> int | None:
        return None

    def _newborn(self) -> Model:
        return Model(np.zeros(self._shape), 0, self._lifetime())

    def _visit(self, walk: Payload) -> Payload:
        """ONRECEIVEMODEL. A peer with no row passes the model on as it came."""
        model = self._unpack(walk)
        row = self._rows.draw(self._cycle)
        if row is not None:
            if model.ttl is not None and model.age >= model.ttl:
                model = self._newborn()
            model.age += 1
            wrong = self._update(model.weights, model.age, row[0], row[1])
            walk = self._scored(model, walk, wrong)
        if model.age:
            self._model, self._current = model, walk
        return walk

    def _scored(self, model: Model, before: Payload, wrong: bool) -> Payload:
        """The walk after an update. MinAdaGoLF keeps count of `wrong`."""
        return self._pack(model)

    def _payload(self, walk: Payload, moves: bool) -> Payload:
        return [walk, moves]

    def _pack(self, model: Model) -> Payload:
        return [model.weights.astype(WIRE_FLOAT).tobytes(), model.age, model.ttl]

    def _unpack(self, walk: Payload) -> Model:
        if type(walk) is not list or len(walk) != 3:
            raise Rejected("malformed")
        data, age, ttl = walk
        if not (
            type(data) is bytes
            and len(data) == self._size
            and type(age) is int
            and 0 <= age < MAX_AGE
            and (ttl is None or (type(ttl) is int and ttl > 0))
        ):
            raise Rejected("malformed")
        weights = np.frombuffer(data, WIRE_FLOAT).astype(np.float64)
        squared_norm = weights.dot(weights)
        if not squared_norm <= MAX_SQUARED_NORM:
            raise Rejected("malformed" if isfinite(squared_norm) else "non_finite")
        return Model(weights.reshape(self._shape), age, ttl)


class AdaGoLF(GoLF):
    """GoLF with Algorithm 2: a model dies at a random age, so some are always young enough to adapt."""

    def _lifetime(self) -> int | None:
        return draw_lifetime(self._rng)
