"""GoLF and AdaGoLF: models take random walks, and learn one row at each peer.

Hegedűs, Ormándi and Jelasity, "Gossip-based Learning under Drifting Concepts in Fully Distributed
Networks" (2012), Algorithms 1 and 2. docs/departures.md lists where this differs from the text.
"""

from math import isfinite

import numpy as np

from peer.learning.lifetime import draw_lifetime
from peer.learning.model import Floats, Labels, Model
from peer.learning.recent import RecentRows
from peer.learning.sgd import Learner
from peer.protocol.cluster import Cluster
from peer.protocol.method import Method, Payload, Provenance, Rejected

# A model as it travels: [weights, age, ttl]. Never changed once made.
Walk = Payload

PATIENCE = 10  # cycles with nothing to send, after which a peer sends its current model again
# At this bound, overflow takes models away about as fast as impatience adds them when each peer has one.
MAX_QUEUED = 6
MAX_AGE = 2**53
MAX_NORM = 1e15  # far above what learning reaches, and safe from overflow
# A model from a file walks at no less than this age: a younger one's steps would wipe it out.
SETTLED_AGE = 100_000


class GoLF(Method):
    """Algorithm 1 without the drift handler: models live for ever.

    A payload is `[walk, moves]`. `moves` is false for a copy that is only to be served, so that answering
    a newcomer does not add to the number of walks.
    """

    def __init__(self, cluster: Cluster, rng: np.random.Generator, printed: bool = False) -> None:
        self._rng = rng
        self._learner = Learner(cluster.schema.width, len(cluster.schema.classes), printed)
        self._rows = RecentRows(cluster.schema.width, rng)
        self._cycle = 0
        self._idle = 0
        self._served: tuple[Walk, Model] | None = None
        self._hold_next = False
        self._due: list[Walk]  # leave at the next tick
        self._held: list[Walk]  # leave at the one after
        self._restart(self._newborn())

    @property
    def model(self) -> Model | None:
        walk = self._serving()
        if not walk[1]:
            return None
        if self._served is None or self._served[0] is not walk:
            self._served = walk, Model(self._learner.unpack(walk[0]), walk[1], walk[2])
        return self._served[1]

    def first_needed(self, stored: int, withheld: list[int]) -> int:
        first = stored - len(self._rows)
        for number in reversed(withheld):
            if number < first:
                break
            first -= 1
        return first

    def observe(self, features: Floats, labels: Labels, provenance: Provenance | None = None) -> None:
        if provenance is not None and self._private_rows:
            shareable = provenance.numbers >= self._private_rows
            features, labels = features[shareable], labels[shareable]
        self._rows.add(features, labels, self._cycle)

    def tick(self, alone: bool) -> list[Payload]:
        self._cycle += 1
        if alone:
            self._restart(self._visit(self._current))
            return []
        leaving, self._due, self._held = self._due, self._held, []
        if leaving or self._due:
            self._idle = 0
        else:
            self._idle += 1
            if self._idle >= PATIENCE:
                leaving, self._idle = [self._current], 0
        return [*map(self._payload, leaving)] if leaving else []

    def receive(self, payload: Payload) -> None:
        if type(payload) is not list or len(payload) != 2 or type(payload[1]) is not bool:
            raise Rejected("malformed")
        self._check(payload[0])
        walk = self._visit(payload[0])
        if payload[1] and len(self._due) + len(self._held) < MAX_QUEUED:
            # Peers tick out of step, so the next tick is half a cycle away on average. Holding every
            # other model for one more gives the paper's one hop, and one message, per cycle.
            (self._held if self._hold_next else self._due).append(walk)
            self._hold_next = not self._hold_next

    def offer(self) -> Payload | None:
        return self._payload(self._current, moves=False) if self._current[1] else None

    def hand_over(self) -> list[Payload]:
        leaving, self._due, self._held = self._due + self._held, [], []
        return list(map(self._payload, leaving))

    def start_from(self, model: Model) -> None:
        weights = model.folded()
        if not np.abs(weights).max() < MAX_NORM / weights.size:
            raise ValueError("the model's weights are too large for this method")
        self._restart(self._walk(self._learner.pack(weights), max(model.age, SETTLED_AGE)))

    def snapshot(self) -> Payload:
        """The current model only: queued ones are handed over, or replaced after `PATIENCE` cycles."""
        return [self._current]

    def restore(self, snapshot: Payload) -> None:
        if type(snapshot) is not list or len(snapshot) != 1:
            raise Rejected("malformed")
        self._check(snapshot[0])
        self._restart(snapshot[0])

    def _restart(self, walk: Walk) -> None:
        self._current = walk
        self._due, self._held = [walk], []

    def _visit(self, walk: Walk) -> Walk:
        """ONRECEIVEMODEL. A peer with no row passes the model on as it came."""
        if examples := self._rows.draw(self._cycle):
            if walk[2] is not None and walk[1] >= walk[2]:
                walk = self._newborn()
            weights, wrong = self._learner.update(walk[0], walk[1] + 1, examples)
            walk = self._older(walk, weights, wrong)
        if walk[1]:
            self._current = walk
        return walk

    def _check(self, walk: Walk) -> None:
        if type(walk) is not list or len(walk) != 3:
            raise Rejected("malformed")
        weights, age, ttl = walk
        if not (
            type(weights) is bytes
            and len(weights) == self._learner.size
            and type(age) is int
            and 0 <= age < MAX_AGE
            and (ttl is None or (type(ttl) is int and ttl > 0))
        ):
            raise Rejected("malformed")
        if not (norm := self._learner.norm(weights)) <= MAX_NORM:
            raise Rejected("malformed" if isfinite(norm) else "non_finite")

    def _newborn(self) -> Walk:
        return self._walk(bytes(self._learner.size), 0)

    def _walk(self, weights: bytes, age: int) -> Walk:
        """A new walk."""
        return [weights, age, None]

    def _older(self, walk: Walk, weights: bytes, wrong: float) -> Walk:
        """The walk after one more step."""
        return [weights, walk[1] + 1, walk[2]]

    def _serving(self) -> Walk:
        return self._current

    def _payload(self, walk: Walk, moves: bool = True) -> Payload:
        return [walk, moves]


class AdaGoLF(GoLF):
    """GoLF with Algorithm 2: a model dies at a random age, so some are always young enough to adapt."""

    def _walk(self, weights: bytes, age: int) -> Walk:
        return [weights, age, age + draw_lifetime(self._rng)]
