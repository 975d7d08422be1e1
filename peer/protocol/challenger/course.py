"""A champion and its challengers through time: how they learn new rows, age, and are judged."""

from random import Random

import numpy as np
from numpy.random import Generator

from peer.learning.evidence import Layout
from peer.learning.model import Floats, Labels, to_labels
from peer.protocol.challenger.board import Board
from peer.protocol.challenger.lineup import LineUp
from peer.protocol.challenger.pace import Pace
from peer.protocol.challenger.study import Study

MATURE = 30  # cycles, before which a model's weights move for want of rows, not because it lags
SLIGHT = 0.04  # a share of the champion's rows


class Course:
    """`peers` is how many share it by gossip."""

    def __init__(self, layout: Layout, study: Study, noise: Generator, random: Random) -> None:
        self.pace = Pace()
        self.board = Board(random)
        self.lineup = LineUp(layout, study)
        self.rate = 0.0  # rows per cycle, smoothed
        self.news_at = 0  # the cycle of the last new outcome
        self._parameters = layout.parameters
        self._noise = noise

    def learn(
        self, exact: Floats, blurred: Floats, labels: Labels, peers: float, cycles: int
    ) -> list[np.ndarray]:
        """Test and teach the rows of the last `cycles`. Returns each contender's errors, champion first."""
        lineup, contenders = self.lineup, self.lineup.contenders
        judged = [contender.judge(exact, blurred, labels, self._noise) for contender in contenders]
        for contender, (_, taught) in zip(contenders, judged, strict=True):
            contender.learn(blurred, labels, taught, peers)
        scores, taught = judged[0]
        if not taught.blank:
            self.pace.pooled_momentum += peers * lineup.champion.momentum(blurred, taught)
        self.pace.pooled_rows += peers * len(labels)
        scores += lineup.referee.tilt.value
        wrong = [to_labels(each) != labels for each, _ in judged]
        self.board.post(lineup.epoch, wrong, taught.residual, max(peers / cycles, 1.0))
        return wrong

    def tick(self, cycle: int, peers: float) -> None:
        pace, lineup = self.pace, self.lineup
        self.rate += 0.05 * (pace.rate - self.rate)
        rate = self.rate if peers > 8 else max(self.rate, pace.rate)
        # A champion that has met a new concept lags at any memory, and its heir would inherit a short one.
        adapt = lineup.champion.cycles > MATURE and lineup.serving is lineup.champion
        forget = pace.tick(self._parameters, lineup.champion.rows, adapt)
        for contender in lineup.contenders:
            contender.tick(forget, peers, rate)
        if (news := self.board.news(lineup.epoch)) is not None:
            self.news_at = cycle
        lineup.judge(news, cycle, peers, pace.total, self.rate)

    def can_wait(self, rows: float) -> bool:
        """Whether so many new rows, over the whole network, are unlikely to matter at once."""
        lineup = self.lineup
        return lineup.challenger is None and rows < SLIGHT * lineup.champion.rows and lineup.referee.calm

    @property
    def tilt(self) -> float:
        """What to add to the serving model's bias."""
        lineup = self.lineup
        return lineup.referee.tilt.value if lineup.serving is lineup.champion else 0.0
