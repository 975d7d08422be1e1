"""Which contenders a peer holds, and how it comes to hold the same ones as the others."""

import numpy as np

from peer.learning.evidence import Layout
from peer.learning.model import Floats
from peer.protocol.challenger.board import Outcomes
from peer.protocol.challenger.contender import Contender
from peer.protocol.challenger.message import Message
from peer.protocol.challenger.referee import MIN_TRIAL, SERVING_LEAD, Referee, Verdict
from peer.protocol.challenger.study import Study

MAX_LOOK_BACK = 30  # cycles of rows that a newborn challenger is taught at once
# A champion whose slopes turn further than this cosine during a trial has met a new concept, even if
# it learns it as fast as the challenger.
TURNED = 0.7


class LineUp:
    """An epoch begins whenever a challenger is born, promoted or dismissed. Any peer may begin the next
    one, and peers that do so at once do the same thing, so no one needs to coordinate them."""

    def __init__(self, layout: Layout, study: Study) -> None:
        self.referee = Referee(layout.parameters)
        self.epoch = 0
        self.champion = Contender(layout, 0, 0.0)
        self.challenger: Contender | None = None
        self.serving = self.champion
        self.trial_cycles = self.look_back = 0
        self.drifts = 0
        self._layout = layout
        self._study = study
        self._slopes_before: Floats | None = None  # the champion's, when the trial opened

    @property
    def contenders(self) -> list[Contender]:
        return [self.champion] if self.challenger is None else [self.champion, self.challenger]

    def judge(self, news: Outcomes | None, cycle: int, peers: float, experience: float, rate: float) -> None:
        """Run one cycle: open a trial on an alarm, or close one on a verdict."""
        referee, challenger = self.referee, self.challenger
        referee.tilt.update(news.residuals if news else [])
        onset = None if news is None else referee.watch(news, cycle, self.serving is challenger)
        if challenger is None:
            if onset is not None:
                # No further: one cycle of the old concept would cost more than a few of the new would give.
                look_back = min(cycle - onset, MAX_LOOK_BACK)
                self._begin(self.epoch + 1, self.champion)
                self.open_trial(0, look_back, experience - look_back * rate, cycle, peers)
            return

        self.trial_cycles += 1
        if news is not None:
            referee.score_trial(news)
        fit = referee.lead > SERVING_LEAD and challenger.covers(self.champion)
        self.serving = challenger if fit else self.champion
        verdict = referee.verdict(self.trial_cycles, MIN_TRIAL if peers > 1 else 3, fit)
        if verdict is not None:
            self._begin(self.epoch + 1, challenger if verdict is Verdict.PROMOTE else self.champion)

    def open_trial(self, cycles: int, look_back: int, born: float, now: int, peers: float) -> None:
        self.trial_cycles, self.look_back = cycles, look_back
        self.challenger = Contender(self._layout, self.epoch, born)
        self._slopes_before = self.champion.slopes(past=True)
        self._study.catch_up(self.challenger, now - min(cycles + look_back, 2 * MAX_LOOK_BACK), peers)

    def merge(self, message: Message, share: float, cycle: int, peers: float) -> None:
        """Follow the message's line-up if it is later, and average the contenders that both hold."""
        number = message.champion_number
        if (number, message.epoch) > (self.champion.number, self.epoch):
            held = [contender for contender in self.contenders if contender.number == number]
            self._begin(message.epoch, held[0] if held else self._champion_of(message))
            if message.challenger is not None:
                self.open_trial(
                    message.trial_cycles, message.look_back, message.challenger_born, cycle, peers
                )
        for contender in self.contenders:
            if contender.number == number:
                contender.average(message.champion, share)
            elif contender.number == message.epoch and message.challenger is not None:
                contender.average(message.challenger, share)

    def adopt(self, message: Message) -> None:
        self._slopes_before = None
        self._begin(message.epoch, self._champion_of(message))
        if message.challenger is not None:
            self.challenger = Contender(self._layout, self.epoch, message.challenger_born, message.challenger)
            self.trial_cycles, self.look_back = message.trial_cycles, message.look_back

    def replace_champion(self, born: float, evidence: Floats) -> None:
        self.champion = self.serving = Contender(self._layout, self.champion.number, born, evidence)

    def transform(self, gain: Floats, offset: Floats) -> None:
        self._slopes_before = None
        for contender in self.contenders:
            contender.transform(gain, offset)

    def _champion_of(self, message: Message) -> Contender:
        return Contender(self._layout, message.champion_number, message.champion_born, message.champion)

    def _begin(self, epoch: int, champion: Contender) -> None:
        """Begin an epoch, so far with no challenger."""
        new = champion.number != self.champion.number
        if new:
            self.drifts += self.champion.rows > 0 and champion.number > self.champion.number
            self._study.stop_revising()
        elif self._slopes_before is not None and self.challenger and self.challenger.covers(champion):
            self.drifts += bool(np.vdot(self._slopes_before, champion.slopes(past=False)) < TURNED)
        self.referee.reset(new)
        self.epoch, self.champion, self.serving = epoch, champion, champion
        self.challenger = self._slopes_before = None
