"""What a peer with many rows would have learned alone, so that joining costs it nothing.

Gossip takes cycles to spread a change, and gives each cycle's rows a weight that is right only on average.
Others' rows make up for both, unless this peer has much of the data, or enough to outrun gossip. Such a
peer follows a second course on its own rows. It is never sent, and only shapes the peer's predictions.
"""

from dataclasses import dataclass, replace
from math import exp, sqrt
from random import Random

import numpy as np
from numpy.random import Generator

from peer.learning.evidence import Layout
from peer.learning.model import Floats, Labels
from peer.protocol.challenger.contender import Contender
from peer.protocol.challenger.course import Course
from peer.protocol.challenger.study import Study

# A peer needs its own course if it has this many rows a cycle,
MANY_ROWS = 8
# or this share of the network's rows, which is also this many times the mean.
LARGE_SHARE, ABOVE_MEAN = 0.15, 1.5
KEEPING = 0.75  # of each, to keep a course once it has one
MAX_SHARE = 0.9  # of the rows, that a blend takes for the peer's own
WORTH = 0.3  # in a blend, of a row that came by gossip

# In the peer's own rows.
FEWEST_ROWS, LOAD_MEMORY = 50, 200
LEAD_MEMORY = 50
LAPSE = 10  # usual gaps between its rows, after which a peer no longer knows which model is right


@dataclass(slots=True)
class Load:
    """A peer's recent lessons, and the rows, network's rows and cycles that they came with."""

    experience: float  # the network's rows, at the last lesson
    cycle: int
    lessons: float = 0.0
    rows: float = 0.0
    network: float = 0.0
    cycles: float = 0.0

    def add(self, rows: int, experience: float, cycle: int) -> None:
        keep = max(exp(-rows / LOAD_MEMORY), 0.95)
        self.lessons = keep * self.lessons + 1
        self.rows = keep * self.rows + rows
        self.network = keep * self.network + experience - self.experience
        self.cycles = keep * self.cycles + cycle - self.cycle
        self.experience, self.cycle = experience, cycle

    @property
    def share(self) -> float:
        return self.rows / max(self.network, 1.0)

    def heavy(self, peers: float, bar: float) -> bool:
        if peers == 1 or self.rows < FEWEST_ROWS:
            return False
        large = self.share > bar * max(LARGE_SHARE, ABOVE_MEAN / peers)
        return large or self.rows > bar * MANY_ROWS * self.cycles

    def lapsed(self, experience: float, cycle: int) -> bool:
        """Whether the network has gone on, and this peer's rows have not."""
        gaps = LAPSE / self.lessons
        return cycle - self.cycle > gaps * self.cycles and experience - self.experience > LAPSE / self.share


class Home:
    def __init__(self, layout: Layout, study: Study, noise: Generator) -> None:
        self._layout, self._study, self._noise = layout, study, noise
        self._course: Course | None = None
        self._load: Load | None = None
        # For an own and a shared contender: the first's lead in recent errors, and the rows they differed on.
        self._records: dict[tuple[Contender, Contender], tuple[float, float]] = {}

    def learn(
        self,
        rows: tuple[Floats, Floats, Labels],
        shared: Course,
        wrong: list[np.ndarray],
        peers: float,
        cycle: int,
    ) -> None:
        """Take rows that the `shared` course has just learned, and where its contenders were `wrong`."""
        count = len(rows[2])
        if self._load is None:
            self._load = Load(shared.pace.experience, cycle - 1)
        self._load.add(count, shared.pace.experience, cycle)
        if not self._load.heavy(peers, 1.0 if self._course is None else KEEPING):
            self._course = None
            return
        if self._course is None:
            self._course = self._fork(shared)
        own = zip(self._course.lineup.contenders, self._course.learn(*rows, 1.0, 1), strict=True)
        keep, before, self._records = exp(-count / LEAD_MEMORY), self._records, {}
        for mine, my_errors in own:
            for theirs, their_errors in zip(shared.lineup.contenders, wrong, strict=True):
                lead, differed = before.get((mine, theirs), (0.0, 0.0))
                self._records[mine, theirs] = (
                    keep * lead + np.count_nonzero(their_errors) - np.count_nonzero(my_errors),
                    keep * differed + np.count_nonzero(their_errors != my_errors),
                )

    def tick(self, shared: Course, cycle: int) -> None:
        if self._course is None or self._load is None:
            return
        if self._load.lapsed(shared.pace.experience, cycle):
            self.leave()
        else:
            self._course.tick(cycle, 1.0)

    def leave(self) -> None:
        """Go by the shared course alone, until the peer's rows call for its own again."""
        self._course = self._load = None

    def serving(self, shared: Course) -> tuple[Contender, float]:
        """The model to predict with, and its tilt: the one clearly ahead on own rows, or a blend."""
        theirs = shared.lineup.serving
        if self._course is None or self._load is None or not self._course.lineup.serving.mirrors(theirs):
            return theirs, shared.tilt
        mine = self._course.lineup.serving
        lead, differed = self._records.get((mine, theirs), (0.0, 0.0))
        if abs(lead) > 1 + 1.5 * sqrt(differed):
            return (mine, self._course.tilt) if lead > 0 else (theirs, shared.tilt)
        # By rows: here the shared evidence holds this peer's latest many times over, and looks too firm.
        share = min(self._load.share, MAX_SHARE)
        own, other = share * (theirs.rows + 1), WORTH * (1 - share) * (mine.rows + 1)
        blend = (own * mine.steady + other * theirs.steady) / max(own, other)
        return Contender(self._layout, 0, 0.0, blend), self._course.tilt if share > 0.5 else shared.tilt

    def _fork(self, shared: Course) -> Course:
        course = Course(self._layout, self._study, self._noise, Random(self._noise.bytes(8)))
        course.pace = replace(shared.pace, pooled_rows=0.0, pooled_momentum=0.0)
        course.lineup.replace_champion(0.0, shared.lineup.serving.steady)
        return course
