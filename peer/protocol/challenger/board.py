"""The network's latest test-then-train outcomes, each seen at most once by each peer.

Averaged error rates would be dominated by a peer's own last rows. Instead a peer posts an outcome in a
slot, with the slot's next version; gossip keeps the later version; and whatever has changed on the board
is a fair sample of the network's rows, a few cycles old.
"""

from random import Random
from struct import Struct
from typing import NamedTuple

import numpy as np

from peer.learning.lesson import STEPS

SLOTS = 32
_SLOTS = Struct(f"<{SLOTS}I")
# A slot's bits, from the top: 18 of version, 6 that break ties, 4 of residual, 2 of epoch, 2 of errors.
VERSION_SHIFT = 14


class Outcomes(NamedTuple):
    champion_errors: int
    challenger_errors: int
    residuals: list[float]  # the champion's, one for each outcome; zero with more than two classes


class Board:
    def __init__(self, random: Random) -> None:
        self._random = random
        self.packed = self._read = bytes(_SLOTS.size)

    def post(self, epoch: int, wrong: list[np.ndarray], residuals: np.ndarray, posters: float) -> None:
        """Post whether each contender erred on some rows: a fair share of the slots, or more for a load."""
        rows = len(residuals)
        count = max(1, int(SLOTS / posters), SLOTS // 2 if rows >= SLOTS // 2 else 0)
        step = max(rows // count, 1)
        some = slice(max(rows - 1 - step * (count - 1), 0), None, step)
        champion, challenger = wrong[0][some].tolist(), wrong[-1][some].tolist()
        binary = residuals[some, 0].tolist() if residuals.shape[1] == 1 else [0.0] * len(champion)
        slots, bits = list(_SLOTS.unpack(self.packed)), self._random.getrandbits
        slot = bits(5)
        for first, second, residual in zip(champion, challenger, binary, strict=True):
            slot = (slot + 1) % SLOTS
            version = (slots[slot] >> VERSION_SHIFT) + 1
            outcome = int(STEPS * (residual + 1)) << 4 | epoch % 4 << 2 | second << 1 | first
            slots[slot] = (version << VERSION_SHIFT | bits(6) << 8 | outcome) & 0xFFFFFFFF
        self.packed = _SLOTS.pack(*slots)

    def merge(self, packed: bytes) -> None:
        if packed != self.packed:
            # The sign of the difference orders versions across their wrapping round.
            self.packed = _SLOTS.pack(
                *[
                    theirs if 0 < (theirs - own) & 0xFFFFFFFF < 2**31 else own
                    for own, theirs in zip(_SLOTS.unpack(self.packed), _SLOTS.unpack(packed), strict=True)
                ]
            )

    def news(self, epoch: int) -> Outcomes | None:
        """The outcomes of this epoch among those not read before; None if there was nothing to read."""
        if self.packed == self._read:
            return None
        slots, read, self._read = _SLOTS.unpack(self.packed), _SLOTS.unpack(self._read), self.packed
        first = second = 0
        residuals = []
        for slot, before in zip(slots, read, strict=True):
            if slot != before and slot >> 2 & 3 == epoch % 4:
                first += slot & 1
                second += slot >> 1 & 1
                residuals.append(min(slot >> 4 & 15, 2 * STEPS) / STEPS - 1)
        return Outcomes(first, second, residuals)
