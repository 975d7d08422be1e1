"""What a `Node` asks of a learning method. The node adds peers, views and the wire."""

from dataclasses import dataclass
from typing import Any, Protocol

from peer.learning.model import Floats, Labels, Model

# Plain msgpack values only: numbers, bytes, None and lists of them.
Payload = list[Any]


class Rejected(Exception):
    """A message is dropped. `reason` is the name it is counted under, such as "malformed"."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(slots=True)
class Report:
    """What a method knows about how learning goes; None where it keeps no such figure."""

    error: float | None = None  # recent test-then-train error over the whole network
    drifts: int = 0  # changes of concept that this peer has seen; rises once for each
    peers: int | None = None  # estimated size of the network
    waiting: int = 0  # rows taken in, and still to be learned
    skipped: int = 0  # rows left unlearned since the start, because too many were waiting


class Method(Protocol):
    """Built as `Method(cluster, rng)`, with a `numpy.random.Generator`."""

    @property
    def model(self) -> Model | None:
        """The model to predict with, or None until one has been trained."""

    @property
    def backlog(self) -> int:
        """How many of the latest rows `observe` must be given again after `restore`."""

    def observe(self, features: Floats, labels: Labels) -> None:
        """Take labelled rows, which stay here. Quick, whatever their number."""

    def tick(self, alone: bool) -> list[Payload]:
        """Run one cycle, and return payloads for a random peer each. If `alone`, none can be sent."""

    def receive(self, payload: Payload) -> None:
        """Take a payload from a peer, or raise `Rejected` and change nothing."""

    def offer(self) -> Payload | None:
        """A payload for a peer that asks because it is new, or hears from nobody."""

    def hand_over(self) -> list[Payload]:
        """Payloads that would be lost if this peer stopped now."""

    def start_from(self, model: Model) -> None:
        """Serve and spread `model` until rows teach a better one."""

    def report(self) -> Report: ...

    def snapshot(self) -> Payload: ...

    def restore(self, snapshot: Payload) -> None:
        """Resume from `snapshot`, or raise `Rejected`."""
