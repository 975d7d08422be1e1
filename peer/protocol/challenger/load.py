"""How a peer's recent rows compare with the network's: how many they are, and how alike."""

from math import exp

import numpy as np

from peer.learning.model import Floats, Labels

# A peer could learn by itself as fast as by gossip if it has this many rows a cycle,
MANY_ROWS = 8
# or this share of the network's rows, which is also this many times the mean.
LARGE_SHARE, ABOVE_MEAN = 0.15, 1.5

FEWEST_ROWS, MEMORY = 50, 200
SPREAD_MEMORY = 2000  # rows: a column that is mostly zero has its variance in a few
ALIKE = 0.5  # of the network's variance in each feature, and of its share of each class
SLACK = 4  # cycles, for which rows may just be gathering


def _kept(rows: int, memory: int = MEMORY) -> float:
    return max(exp(-rows / memory), 0.95)


class Volume:
    """A peer's recent lessons, and the rows, network's rows and cycles that they came with."""

    def __init__(self, experience: float, cycle: int) -> None:
        self._experience, self._cycle = experience, cycle  # at the last lesson
        self._lessons = self._rows = self._network = self._cycles = 0.0

    def add(self, rows: int, experience: float, cycle: int) -> None:
        keep = _kept(rows)
        self._lessons = keep * self._lessons + 1
        self._rows = keep * self._rows + rows
        self._network = keep * self._network + experience - self._experience
        self._cycles = keep * self._cycles + cycle - self._cycle
        self._experience, self._cycle = experience, cycle

    @property
    def share(self) -> float:
        return self._rows / max(self._network, 1.0)

    def heavy(self, peers: float, bar: float) -> bool:
        """`bar` scales what it takes."""
        if peers == 1 or self._rows < FEWEST_ROWS:
            return False
        large = self.share > bar * max(LARGE_SHARE, ABOVE_MEAN / peers)
        return large or self._rows > bar * MANY_ROWS * self._cycles

    def missed(self, experience: float, cycle: int) -> float:
        """How many of its usual lessons the peer has gone without, while the network went on."""
        by_time = (cycle - self._cycle - SLACK) * self._lessons / self._cycles
        return min(by_time, (experience - self._experience) * self.share)


class Variety:
    """The spread and classes of a peer's recent exact rows. None of it leaves the peer."""

    def __init__(self, terms: int, classes: int) -> None:
        self._sums, self._squares, self._counts = np.zeros(terms), np.zeros(terms), np.zeros(classes)

    def add(self, exact: Floats, labels: Labels) -> None:
        keep = _kept(len(labels), SPREAD_MEMORY)
        self._sums = keep * self._sums + exact.sum(axis=0)
        self._squares = keep * self._squares + (exact * exact).sum(axis=0)
        self._counts = _kept(len(labels)) * self._counts + np.bincount(labels, minlength=len(self._counts))

    def matches(self, variance: Floats, counts: Floats) -> bool:
        """Whether they show all that rows with at least this variance, and these classes, would."""
        rows = self._sums[-1]
        own = self._squares[:-1] / rows - (self._sums[:-1] / rows) ** 2
        classes = (self._counts + 1) * counts.sum() >= ALIKE * counts * self._counts.sum()
        return bool((own >= ALIKE * variance).all() and classes.all())
