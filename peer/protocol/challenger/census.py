"""About how many peers a cluster has, whether or not they have published anything."""

from math import exp, inf
from random import Random

from numpy import euler_gamma

CENSUS_BYTES = 32  # which count to 500,000
SPREAD = 24  # bits that are set for each factor of e in the peers; the standard error is then 17%
ROUND = 1000  # cycles after which the count starts anew, so that peers that have left drop out


class Census:
    """A Flajolet-Martin sketch: each peer sets one bit, the higher ones ever more rarely."""

    def __init__(self, site: int, cycle: float, linger: int) -> None:
        self.peers = 0.0
        self._own = self._bits = 1 << min(int(Random(site).expovariate(1 / SPREAD)), 8 * CENSUS_BYTES - 1)
        self._period, self._linger = ROUND * cycle, linger
        self._round = -inf
        self._calm = 0  # cycles since the bits changed

    def tick(self, clock: float) -> bytes | None:
        """The bits for this cycle's message: while they are news, and then now and again for newcomers."""
        self._follow(clock)
        self._calm += 1
        if self._calm > self._linger and self._calm % self._linger:
            return None
        return self._bits.to_bytes((self._bits.bit_length() + 7) // 8)

    def merge(self, data: bytes, clock: float) -> None:
        """`clock` is the sender's."""
        self._follow(clock)
        bits = self._bits | int.from_bytes(data)
        if bits != self._bits and clock // self._period == self._round:
            self._bits, self._calm = bits, 0
            self.peers = max(self.peers, self._count())

    def _follow(self, clock: float) -> None:
        if clock // self._period > self._round:
            self.peers = self._count()
            self._round, self._bits, self._calm = clock // self._period, self._own, 0

    def _count(self) -> float:
        return SPREAD * exp(self._bits.bit_count() / SPREAD - euler_gamma)
