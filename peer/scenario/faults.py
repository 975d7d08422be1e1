"""Lost and late messages, and peers that come and go (AdaGoLF, Section VI-E)."""

from random import Random

import msgspec
import numpy as np
from numpy.typing import NDArray

# Lognormal online periods, in cycles: 168 on average.
SESSION_LOG_MEAN = 5.0
SESSION_LOG_DEVIATION = 0.5


class Faults(msgspec.Struct, frozen=True):
    drop: float = 0.0  # the share of messages lost
    delay: tuple[float, float] = (0.0, 0.0)  # uniform, in cycles
    churn: float = 0.0  # the share of peers offline at any moment

    def transit(self, random: Random) -> float | None:
        """How many cycles one message takes, or None if it is lost."""
        return None if random.random() < self.drop else random.uniform(*self.delay)


FAULTS = {
    "none": Faults(),
    "af-mild": Faults(drop=0.2, delay=(1.0, 2.0), churn=0.1),
    "af-hard": Faults(drop=0.5, delay=(1.0, 10.0), churn=0.1),
}


class Churn:
    """Which peers are online. The share offline holds from the first cycle on."""

    def __init__(self, peers: int, share: float, rng: np.random.Generator) -> None:
        self._rng = rng
        self._absence = share / (1.0 - share)  # of an online period's length
        self._online = rng.random(peers) >= share
        self._until = np.full(peers, np.inf)
        if share:
            # Cycle 0 falls anywhere in a period, and in a long one more likely than in a short one.
            lengthening = np.exp(SESSION_LOG_DEVIATION**2)
            self._until = self._periods(self._online) * lengthening * rng.random(peers)

    def online(self, cycle: float) -> NDArray[np.bool_]:
        """Ask in order of time."""
        while len(due := np.flatnonzero(self._until <= cycle)):
            self._online[due] = ~self._online[due]
            self._until[due] += self._periods(self._online[due])
        return self._online.copy()

    def _periods(self, online: NDArray[np.bool_]) -> NDArray[np.float64]:
        lengths = self._rng.lognormal(SESSION_LOG_MEAN, SESSION_LOG_DEVIATION, len(online))
        return np.where(online, lengths, lengths * self._absence)
