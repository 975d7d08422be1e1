"""Addresses outside the view, through which a peer finds its way back to the others."""

from collections import deque
from collections.abc import Collection, Iterable
from random import Random

from peer.protocol.address import Address

KEPT = 24  # addresses of each sort


class Contacts:
    def __init__(self, seeds: Iterable[Address], random: Random) -> None:
        self.seeds = list(seeds)
        self.own: deque[Address] = deque(maxlen=KEPT)  # those that turned out to lead back here
        self.lost: deque[Address] = deque(maxlen=KEPT)  # the latest to expire from the view
        # An even sample of the peer's whole life, so that a long partition can't wash the other side out.
        self.met: list[Address] = []
        self._meetings = 0
        self._random = random

    def lose(self, addresses: Iterable[Address]) -> None:
        for address in addresses:
            if address not in self.lost:
                self.lost.append(address)

    def meet(self, address: Address) -> None:
        if address in self.met:
            return
        self._meetings += 1
        if len(self.met) < KEPT:
            self.met.append(address)
        elif (slot := self._random.randrange(self._meetings)) < KEPT:
            self.met[slot] = address

    def pick(self, in_view: Collection[Address]) -> list[Address]:
        """One address of each sort that has any outside the view, in random order."""
        picked: list[Address] = []
        for sort in (self.seeds, self.lost, self.met):
            if others := [a for a in sort if a not in in_view and a not in self.own and a not in picked]:
                picked.append(self._random.choice(others))
        self._random.shuffle(picked)
        return picked
