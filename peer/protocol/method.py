"""What a `Node` asks of a learning method. The node adds peers, views and the wire."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
    waiting: int = 0  # rows taken in, and still to be shared
    held: int = 0  # rows kept out of the shared model, since they conflict with it
    held_columns: tuple[str, ...] = ()  # those most at fault
    witnesses: tuple[int, ...] = ()  # some of the sites that saw the latest drift
    refusing: bool = False  # the shared model is clearly worse on this site's rows than an earlier one


@dataclass(frozen=True, slots=True)
class Site:
    """A site as the cluster's records show it."""

    id: int
    name: str | None
    rows: int  # in its summary
    held: int
    age: float  # seconds since it last published anything
    excluded: bool


@dataclass(slots=True)
class Provenance:
    """Where some labelled rows stand in a site's store."""

    numbers: Labels  # rising, from the site's first row on
    times: Floats  # when each happened, on the node's clock
    ends: list[int]  # for each stored batch, the number that follows its last row
    weights: Floats | None = None  # how many rows each stands for in a sample, if not one
    importances: Floats | None = None  # the cells of the schema's weight column
    requests: Labels | None = None  # how many rows came with each, if not just these


@dataclass(frozen=True, slots=True)
class Job:
    """Work that a method hands out. `compute` may run on any thread, and `finish` then takes its result."""

    compute: Callable[[], Any]
    finish: Callable[[Any], None]
    cells: int  # a rough measure of the work


class Method(ABC):
    """Built as `Method(cluster, rng)`, with a `numpy.random.Generator`."""

    now = 0.0  # seconds; the node keeps it current
    name: str | None = None  # the site's, for other sites to list
    _private_rows = 0

    @property
    @abstractmethod
    def model(self) -> Model | None:
        """The model to predict with, or None until one has been trained."""

    @property
    def shared_model(self) -> Model | None:
        """The cluster's model, with nothing of this site's own added."""
        return self.model

    @property
    def eager(self) -> bool:
        """Whether rows and messages may bring a job that should not wait for the next cycle."""
        return False

    @property
    def due(self) -> bool:
        """Whether to look for jobs and events in this cycle."""
        return True

    @property
    def first_current(self) -> int:
        """The rows before this number are known to be of an earlier concept."""
        return 0

    @abstractmethod
    def first_needed(self, stored: int, withheld: list[int]) -> int:
        """The number from which `observe` must be given rows again after `restore`.

        It has been given the first `stored` rows, but for those with the `withheld` numbers.
        """

    def identify(self, site: int, secret: bytes, private_rows: int) -> None:
        """Called first. `secret` seeds noise, and the site's first `private_rows` must never be shared."""
        self._private_rows = private_rows

    @abstractmethod
    def observe(self, features: Floats, labels: Labels, provenance: Provenance | None = None) -> None:
        """Take labelled rows, which stay here. Quick, whatever their number."""

    @abstractmethod
    def tick(self, alone: bool) -> list[Payload]:
        """Run one cycle, and return payloads for a random peer each. If `alone`, none can be sent."""

    @abstractmethod
    def receive(self, payload: Payload) -> Payload | None:
        """Take a payload from a peer and return any reply, or raise `Rejected` and change nothing."""

    @abstractmethod
    def offer(self) -> Payload | None:
        """A payload for a peer that asks because it is new, or hears from nobody."""

    def job(self) -> Job | None:
        """The next piece of work. The caller finishes it before asking again."""
        return None

    def news(self) -> Payload | None:
        """A payload that should not wait for the next cycle, for every peer in view."""
        return None

    def release(self) -> int:
        """Share the rows that are held after all, and say how many there were."""
        return 0

    def forget(self, numbers: Labels) -> None:
        """Unlearn the rows with these numbers, which the store no longer has."""
        raise ValueError("only the challenger method can unlearn rows")

    def sites(self) -> list[Site]:
        return []

    def exclude(self, site: int, excluded: bool) -> None:
        """Take a site's summary out of the shared model at every peer, or put it back."""
        raise ValueError("only the challenger method tells sites apart")

    def hand_over(self) -> list[Payload]:
        """Payloads that would be lost if this peer stopped now."""
        return []

    @abstractmethod
    def start_from(self, model: Model) -> None:
        """Serve and spread `model` until rows teach a better one."""

    def report(self) -> Report:
        return Report()

    @abstractmethod
    def snapshot(self) -> Payload: ...

    @abstractmethod
    def restore(self, snapshot: Payload) -> None:
        """Resume from `snapshot`, or raise `Rejected`."""
