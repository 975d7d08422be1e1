"""Memory that a testbed's processes share: the faults in force, and a slot for each peer.

It is a mapped file, so containers that share a volume share it too, and a fault takes effect on a
thousand peers with no message sent. No field needs a lock: where two processes write one, either may win.
"""

import ctypes
import mmap
import time
from enum import IntEnum
from pathlib import Path

from peer.scenario.faults import Faults

VERSION = 1


class Absence(IntEnum):
    """What churn has done to a peer."""

    NONE = 0
    OFFLINE = 1  # running, but cut off
    KILLED = 2


class PeerSlot(ctypes.Structure):
    _fields_ = (
        # Set by the experiment.
        ("killed", ctypes.c_bool),  # on a user's order; the launcher sets it too, after a crash
        ("absence", ctypes.c_uint8),
        ("side", ctypes.c_uint8),  # of a partition
        # Set by the launcher.
        ("lease", ctypes.c_double),  # Unix time until which a launcher looks after this slot
        # Set by the peer. The launcher clears the first three when it ends.
        ("pid", ctypes.c_int64),  # 0 unless it is answering
        ("gossip", ctypes.c_char * 48),
        ("http", ctypes.c_char * 48),
        ("sent", ctypes.c_uint64),
        ("cut", ctypes.c_uint64),  # of those sent: stopped by a partition, or by being offline
        ("dropped", ctypes.c_uint64),  # of the rest: lost at random
        ("passed", ctypes.c_uint64),  # of the rest: let through, after any delay
        ("delay", ctypes.c_double),  # cycles, summed over those passed
    )

    @property
    def wanted(self) -> bool:
        return not self.killed and self.absence != Absence.KILLED

    @property
    def online(self) -> bool:
        return bool(self.pid) and not self.killed and not self.absence and self.lease > time.time()

    @property
    def state(self) -> str:
        if not self.wanted:
            return "killed"
        return "starting" if not self.pid else "offline" if self.absence else "online"

    @property
    def url(self) -> str:
        return f"http://{self.http.decode()}"

    def vacate(self) -> None:
        self.pid, self.gossip, self.http = 0, b"", b""


class _ControlsHeader(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("drifts", ctypes.c_uint32),  # caused on demand; kept, so that a restart resumes the concept
        ("split", ctypes.c_bool),
        ("drop", ctypes.c_double),
        ("least_delay", ctypes.c_double),
        ("most_delay", ctypes.c_double),
    )


_HEADER_BYTES, _SLOT_BYTES = ctypes.sizeof(_ControlsHeader), ctypes.sizeof(PeerSlot)


class SharedControls:
    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        self.header = _ControlsHeader.from_buffer(self._memory)
        if self.header.version != VERSION:
            raise ValueError(f"{path} is from another version of driftpeer; delete it")
        starts = range(_HEADER_BYTES, len(self._memory), _SLOT_BYTES)
        self.slots = [PeerSlot.from_buffer(self._memory, start) for start in starts]

    @classmethod
    def create(cls, path: Path, peers: int, lease: float) -> "SharedControls":
        path.write_bytes(bytes(_ControlsHeader(version=VERSION)) + bytes(PeerSlot(lease=lease)) * peers)
        return cls(path)

    @property
    def faults(self) -> Faults:
        header = self.header
        return Faults(header.drop, (header.least_delay, header.most_delay))

    @faults.setter
    def faults(self, faults: Faults) -> None:
        self.header.drop = faults.drop
        self.header.least_delay, self.header.most_delay = faults.delay

    def present(self) -> dict[int, PeerSlot]:
        """The slots that a launcher looks after, by number."""
        now = time.time()
        return {index: slot for index, slot in enumerate(self.slots) if slot.lease > now}

    def find(self, gossip: str) -> int | None:
        """The number of the slot with this gossip address."""
        at = self._memory.find(gossip.encode() + b"\0", 0)
        return None if at < 0 else (at - _HEADER_BYTES) // _SLOT_BYTES

    def total(self, counter: str) -> float:
        return sum(getattr(slot, counter) for slot in self.slots)

    def heal(self) -> None:
        self.header.split = False
        for slot in self.slots:
            slot.side = 0
