"""The ways to break a running testbed. Each returns a sentence that says what it did."""

import math
import random
from typing import Annotated, Protocol

import msgspec

from peer.scenario import Workload
from peer.testbed.shared import PeerSlot, SharedControls

KILL_SHARE = 0.25


class Controlled(Protocol):
    """What controls act on."""

    shared: SharedControls
    workload: Workload
    cycle: int


class Control(msgspec.Struct, forbid_unknown_fields=True):
    @property
    def name(self) -> str:
        return next(name for name, kind in CONTROLS.items() if kind is type(self))

    def apply(self, experiment: Controlled) -> str:
        raise NotImplementedError


class CauseDrift(Control):
    def apply(self, experiment: Controlled) -> str:
        experiment.workload.cause_drift(experiment.cycle)
        experiment.shared.header.drifts += 1
        return "the concept changed"


class Drop(Control):
    share: Annotated[float, msgspec.Meta(ge=0, le=1)]

    def apply(self, experiment: Controlled) -> str:
        experiment.shared.faults = msgspec.structs.replace(experiment.shared.faults, drop=self.share)
        return f"dropping {self.share:.0%} of messages"


class Delay(Control):
    most: Annotated[float, msgspec.Meta(ge=0, le=1000)]  # cycles

    def apply(self, experiment: Controlled) -> str:
        least = min(1.0, self.most)
        experiment.shared.faults = msgspec.structs.replace(experiment.shared.faults, delay=(least, self.most))
        return f"delaying messages by {least:g} to {self.most:g} cycles" if self.most else "no more delay"


class Kill(Control):
    peers: list[int] | None = None  # by default, a quarter of those alive

    def apply(self, experiment: Controlled) -> str:
        slots = [slot for slot in _slots(experiment, self.peers) if not slot.killed]
        if self.peers is None:
            slots = random.sample(slots, math.ceil(KILL_SHARE * len(slots)))
        for slot in slots:
            slot.killed = True
        return f"killed {_count(slots)} with SIGKILL"


class Revive(Control):
    peers: list[int] | None = None  # by default, all

    def apply(self, experiment: Controlled) -> str:
        slots = [slot for slot in _slots(experiment, self.peers) if slot.killed]
        for slot in slots:
            slot.killed = False
        return f"restarted {_count(slots)} from saved state"


class Partition(Control):
    def apply(self, experiment: Controlled) -> str:
        slots = _slots(experiment, None)
        for slot in slots[len(slots) // 2 :]:
            slot.side = 1
        experiment.shared.header.split = True
        return "split the network in two"


class Heal(Control):
    def apply(self, experiment: Controlled) -> str:
        experiment.shared.heal()
        return "healed the network"


CONTROLS: dict[str, type[Control]] = {
    "drift": CauseDrift,
    "drop": Drop,
    "delay": Delay,
    "kill": Kill,
    "revive": Revive,
    "split": Partition,
    "heal": Heal,
}


def _slots(experiment: Controlled, peers: list[int] | None) -> list[PeerSlot]:
    present = experiment.shared.present()
    if peers is None:
        return list(present.values())
    if unknown := set(peers) - present.keys():
        raise ValueError(f"there is no peer {min(unknown)}")
    return [present[index] for index in set(peers)]


def _count(slots: list[PeerSlot]) -> str:
    return "1 peer" if len(slots) == 1 else f"{len(slots):,} peers"
