"""Newscast's view: the freshest entries that a peer has heard of (Jelasity et al., 2007)."""

from collections.abc import Iterable
from operator import itemgetter

from peer.protocol.address import Address
from peer.protocol.packet import Entry

# In cycles. A cluster smaller than the view would otherwise keep its dead for ever.
MAX_AGE = 40

_issued = itemgetter(0)


class View:
    def __init__(self, size: int, cycle: float) -> None:
        self.entries: list[Entry] = []  # freshest first, one for each identity
        self.moved: tuple[Entry, Entry] | None = None  # the latest identity to change address
        self._by_identity: dict[int, Entry] = {}
        self._size = size
        self._cycle = cycle

    def __len__(self) -> int:
        return len(self.entries)

    def merge(self, entries: Iterable[Entry]) -> None:
        known = self._by_identity
        for entry in entries:
            held = known.get(entry[1])
            if held is None:
                known[entry[1]] = entry
            elif held[0] <= entry[0]:
                known[entry[1]] = entry
                if held[2] != entry[2]:
                    self.moved = (held, entry)
        self.entries = ranked = sorted(known.values(), key=_issued, reverse=True)
        for entry in ranked[self._size :]:
            del known[entry[1]]
        del ranked[self._size :]

    def expire(self, now: float) -> list[Address]:
        """Drop the entries that are too old, and return their addresses, oldest first."""
        entries, gone = self.entries, []
        while entries and now - entries[-1][0] > MAX_AGE * self._cycle:
            gone.append(self._by_identity.pop(entries.pop()[1])[2])
        return gone

    def members(self, now: float) -> list[tuple[int, Address, float]]:
        """Identity, address and age in cycles, freshest first."""
        return [(identity, address, (now - at) / self._cycle) for at, identity, address, _ in self.entries]
