"""What a peer with many rows would have learned alone, so that joining costs it nothing.

Gossip takes cycles to spread a change, and gives each cycle's rows a weight that is right only on average.
Others' rows make up for both, unless this peer has much of the data, or enough to outrun gossip. Such a
peer follows a second course on its own rows. It is never sent, and only shapes the peer's predictions.
"""

from dataclasses import replace
from math import exp, sqrt
from random import Random

import numpy as np
from numpy.random import Generator

from peer.learning.evidence import Layout
from peer.learning.model import Floats, Labels
from peer.protocol.challenger.contender import Contender
from peer.protocol.challenger.course import Course
from peer.protocol.challenger.load import Variety, Volume
from peer.protocol.challenger.notebook import Notebook
from peer.protocol.challenger.study import Study
from peer.protocol.challenger.veil import PrivateVeil, Veil

KEEPING = 0.75  # of the volume that it takes to begin a course, to keep one
DOUBTFUL, LAPSED = 2, 10  # missed lessons, after which the course is not served, and is given up
MAX_SHARE = 0.9  # of the rows, that a blend takes for the peer's own
WORTH = 0.3  # in a blend, of a row that came by gossip
YOUNG = 10  # rows for each parameter, below which a shared model is too rough to start from
LEAD_MEMORY = 50  # rows


class Home:
    def __init__(
        self, layout: Layout, shared: Course, notebook: Notebook, veil: Veil, noise: Generator
    ) -> None:
        self._layout, self._shared, self._veil, self._noise = layout, shared, veil, noise
        self._study = Study(notebook, veil, noise, shared=False)
        self._volume: Volume | None = None
        self._own: tuple[Course, Variety] | None = None
        self._missed = 0.0
        # For an own and a shared contender: the first's lead in recent errors, and the rows they differed on.
        self._records: dict[tuple[Contender, Contender], tuple[float, float]] = {}

    def learn(
        self,
        exact: Floats,
        blurred: Floats,
        labels: Labels,
        wrong: list[np.ndarray],
        peers: float,
        cycle: int,
    ) -> None:
        """Take rows that the shared course has just learned, and where its contenders were `wrong`."""
        if isinstance(self._veil, PrivateVeil):
            return  # nothing could show that its rows are like the others'
        experience = self._shared.pace.experience
        self._volume = self._volume or Volume(experience, cycle - 1)
        self._volume.add(len(labels), experience, cycle)
        if not self._volume.heavy(peers, KEEPING if self._own else 1.0):
            self._own = None
            return
        course, variety = self._own = self._own or self._fork()
        variety.add(exact, labels)
        own = zip(course.lineup.contenders, course.learn(exact, blurred, labels, 1.0, 1), strict=True)
        keep, before, self._records = exp(-len(labels) / LEAD_MEMORY), self._records, {}
        for mine, my_errors in own:
            for theirs, their_errors in zip(self._shared.lineup.contenders, wrong, strict=True):
                lead, differed = before.get((mine, theirs), (0.0, 0.0))
                self._records[mine, theirs] = (
                    keep * lead + np.count_nonzero(their_errors) - np.count_nonzero(my_errors),
                    keep * differed + np.count_nonzero(their_errors != my_errors),
                )

    def tick(self, cycle: int) -> None:
        if self._own and self._volume:
            self._own[0].tick(cycle, 1.0)
            self._missed = self._volume.missed(self._shared.pace.experience, cycle)
            if self._missed > LAPSED:
                self.leave()

    def transform(self, gain: Floats, offset: Floats) -> None:
        if self._own:
            self._own[0].lineup.transform(gain, offset)
            self._own = self._own[0], Variety(self._layout.terms, self._layout.classes)
            self._records = {}

    def leave(self) -> None:
        """Go by the shared course alone, until the peer's rows call for its own again."""
        self._own = self._volume = None

    def serving(self) -> tuple[Contender, float]:
        """The model to predict with, and its tilt: the one clearly ahead on own rows, or a blend."""
        shared, variance = self._shared, self._veil.least_variance
        theirs = shared.lineup.serving
        if not (self._own and self._volume) or variance is None or self._missed > DOUBTFUL:
            return theirs, shared.tilt
        course, variety = self._own
        mine = course.lineup.serving
        record = self._records.get((mine, theirs))
        # Own rows can't show what the own model gets wrong about columns and classes that they lack.
        if record is None or not variety.matches(variance, self._layout.counts(theirs.steady)):
            return theirs, shared.tilt
        lead, differed = record
        if abs(lead) > 1 + 1.5 * sqrt(differed):
            return (mine, course.tilt) if lead > 0 else (theirs, shared.tilt)
        # By rows: here the shared evidence holds this peer's latest many times over, and looks too firm.
        share = min(self._volume.share, MAX_SHARE)
        own, other = share * (theirs.rows + 1), WORTH * (1 - share) * (mine.rows + 1)
        blend = (own * mine.steady + other * theirs.steady) / max(own, other)
        return Contender(self._layout, 0, 0.0, blend), course.tilt if share > 0.5 else shared.tilt

    def _fork(self) -> tuple[Course, Variety]:
        course = Course(self._layout, self._study, self._noise, Random(self._noise.bytes(8)))
        course.pace = replace(self._shared.pace, pooled_rows=0.0, pooled_momentum=0.0)
        if course.pace.experience > YOUNG * self._layout.parameters:
            course.lineup.replace_champion(0.0, self._shared.lineup.serving.steady)
        return course, Variety(self._layout.terms, self._layout.classes)
