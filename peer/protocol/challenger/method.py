"""Champion and challenger: which models a peer holds, and how it agrees on them with the others."""

from math import log2
from random import Random

import msgspec
import numpy as np
from numpy.random import Generator

from peer.learning.evidence import layout_for
from peer.learning.local_privacy import LocalPrivacy
from peer.learning.model import Floats, Labels, Model, to_labels
from peer.learning.rescaling import Frame
from peer.protocol.challenger.backlog import Backlog
from peer.protocol.challenger.board import Board
from peer.protocol.challenger.census import Census
from peer.protocol.challenger.contender import Contender
from peer.protocol.challenger.message import Message
from peer.protocol.challenger.notebook import Notebook
from peer.protocol.challenger.pace import Pace
from peer.protocol.challenger.referee import MIN_TRIAL, SERVING_LEAD, Referee, Verdict
from peer.protocol.challenger.study import Study
from peer.protocol.challenger.veil import BlurVeil, PrivateVeil, Veil
from peer.protocol.cluster import Cluster
from peer.protocol.method import Payload, Rejected, Report

# In cycles.
DEAF = 30  # without a message, before a peer counts itself alone
IDLE = 15  # without a new row anywhere, before the network revises
MAX_LOOK_BACK = 30  # of rows that a newborn challenger is taught at once
MAX_GATHERING = 8  # that rows wait for others to be learned with

BUSY = 25  # peers that learn in each cycle: enough to keep the board fresh
REVISION_GROWTH = 0.3  # the share of new rows in the champion that calls for a revision


class Challenger:
    """An epoch begins whenever a challenger is born, promoted or dismissed. Any peer may begin the next
    one, and peers that do so at once do the same thing, so no one needs to coordinate them."""

    def __init__(self, cluster: Cluster, rng: Generator) -> None:
        schema, classes = cluster.schema, len(cluster.schema.classes)
        self._layout = layout = layout_for(schema.width, classes)
        # Noise has a generator of its own, whose output no message shows.
        noise, notebook = Generator(np.random.Philox(key=int.from_bytes(rng.bytes(16)))), Notebook(layout)
        self._secret = rng.bytes(16)
        self._privacy = (
            None if cluster.epsilon is None else LocalPrivacy(cluster.epsilon, schema.width, classes)
        )
        self._veil: Veil = BlurVeil(schema, notebook, noise)
        self._pace = Pace()
        if self._privacy is not None:
            self._veil = PrivateVeil(self._privacy, schema.width)
            self._pace.lengthen(1 + self._privacy.variance)
        self._study = Study(notebook, self._veil, noise)
        self._backlog = Backlog(layout)
        self._board = Board(Random(rng.bytes(8)))
        self._census = Census(rng)
        self._referee = Referee(layout.parameters)

        self._epoch = 0
        self._champion = Contender(layout, 0, 0.0)
        self._challenger: Contender | None = None
        self._trial_cycles = self._look_back = 0
        self._revised_at = 0.0  # the experience at the last revision
        self._must_revise = self._learned_alone = self._serving_challenger = False

        self._cycle = self._heard_at = self._news_at = self._learned_at = 0
        self._merged = 1  # states in this cycle's average, the peer's own included
        self._rate = 0.0
        self._drifts = 0
        self._model: Model | None = None

    @property
    def model(self) -> Model | None:
        if self._model is None and self._champion.rows > 0:
            contender = self._challenger if self._challenger and self._serving_challenger else self._champion
            weights = self._veil.for_serving(contender.weights)
            age = max(1, round(self._pace.total - contender.born))
            if contender is self._champion:
                weights[:, -1] += self._referee.tilt.value
                ttl = age + round(self._pace.memory(self._layout.parameters))
            else:
                ttl = age + self._referee.ttl
            frame = self._veil.frame
            self._model = Model(weights, age, ttl, frame.center, frame.scale)
        return self._model

    @property
    def backlog(self) -> int:
        return self._backlog.observed - min(self._backlog.bookmark())

    def observe(self, features: Floats, labels: Labels) -> None:
        if not len(labels):
            return
        if self._privacy is not None:
            secret = int.from_bytes(self._secret)
            features, labels = self._privacy.release(features, labels, secret, self._backlog.observed)
        self._backlog.add(features, labels)

    def tick(self, alone: bool) -> list[Payload]:
        self._cycle += 1
        self._merged = 1
        self._model = None
        cut_off = alone or self._cycle - self._heard_at > DEAF
        self._census.tick(self._cycle, cut_off)
        peers = self._census.peers

        if self._backlog.waiting and self._time_to_learn(peers):
            self._learned_at = self._cycle
            self._learn(peers)
            self._learned_alone |= peers == 1
        self._study.revise(self._champion, peers)
        self._age(peers)
        self._judge(peers)
        if frame := self._veil.look_around(self._layout.counts(self._champion.steady), self._pace, peers):
            self._move_to(frame)
        self._consider_revision()
        return [] if alone else [self._message(whole=False).pack(self._layout)]

    def receive(self, payload: Payload) -> None:
        message = Message.unpack(payload, self._layout, self._veil.frame)
        self._heard_at = self._cycle
        self._census.merge(message.heights)
        if self._learned_alone:  # what it learned from its own rows alone may not suit the others'
            self._learned_alone, self._must_revise = False, True

        lead = self._pace.lead_over(message.pace, self._census.peers)
        if lead > 0 or message.frame is None:
            return  # the sender will catch up from someone; or its frame comes with its next message
        if lead < 0:
            self._adopt(message, message.frame)
            return
        if message.frame_key > self._veil.frame.key:
            self._move_to(message.frame)
        self._merged += 1
        share = 1 / self._merged
        self._pace.average(message.pace, share)
        self._board.merge(message.slots)
        if message.frame_key == self._veil.frame.key:
            self._merge(message, share)
        if message.revised_at > self._revised_at:
            self._revise(message.revised_at)

    def offer(self) -> Payload | None:
        return self._message(whole=True).pack(self._layout)

    def hand_over(self) -> list[Payload]:
        return [self._message(whole=True).pack(self._layout)]  # with the rows since the last message

    def start_from(self, model: Model) -> None:
        rows = min(max(model.age, 5 * self._layout.parameters), self._pace.memory(self._layout.parameters))
        evidence = self._layout.assume(self._veil.from_serving(model), rows)
        self._champion = Contender(self._layout, self._champion.number, self._pace.experience, evidence)
        self._pace.experience += rows
        self._revised_at = self._pace.experience
        self._model = None

    def report(self) -> Report:
        error = self._referee.error
        estimate = error.errors / error.outcomes if error.outcomes else None
        return Report(estimate, self._drifts, round(self._census.peers))

    def snapshot(self) -> Payload:
        return [self.offer(), self._backlog.bookmark(), self._drifts, self._secret]

    def restore(self, snapshot: Payload) -> None:
        try:
            payload, bookmark, drifts, secret = msgspec.convert(
                snapshot, tuple[Payload, list[int], int, bytes]
            )
        except msgspec.ValidationError:
            raise Rejected("malformed") from None
        message = Message.unpack(payload, self._layout, self._veil.frame)
        if message.frame is None or len(bookmark) != self._layout.classes or len(secret) != 16:
            raise Rejected("malformed")
        self._adopt(message, message.frame)
        self._backlog.resume(bookmark)
        self._drifts, self._secret = drifts, secret

    def _contenders(self) -> list[Contender]:
        return [self._champion] if self._challenger is None else [self._champion, self._challenger]

    def _time_to_learn(self, peers: float) -> bool:
        if self._cycle < 2 * log2(peers):  # the census is still rising, so rows would weigh too little
            return not self._learned_at
        # In a busy network, others' rows keep the board and the models fresh while a few of ours gather.
        every = min(self._rate / BUSY, peers / BUSY, 2 + self._contenders()[-1].cycles / 4, MAX_GATHERING)
        return self._cycle + 1 > self._learned_at + every

    def _learn(self, peers: float) -> None:
        features, labels = self._backlog.take()
        scores, residuals = self._study.learn(
            features, labels, self._contenders(), self._pace, peers, self._cycle
        )
        scores[0] += self._referee.tilt.value
        wrong = [to_labels(each) != labels for each in scores]
        self._board.post(self._epoch, wrong, residuals, peers)
        if len(labels) >= 8 and wrong[0].mean() > 0.5:
            self._must_revise = True  # rows of a new kind: the old ones were never told apart from them

    def _age(self, peers: float) -> None:
        pace = self._pace
        self._rate += 0.05 * (pace.rate - self._rate)
        rate = self._rate if peers > 8 else max(self._rate, pace.rate)
        # A young model's weights move for want of rows, not because it lags.
        forget = pace.tick(self._layout.parameters, self._champion.rows, adapt=self._champion.cycles > 30)
        for contender in self._contenders():
            contender.tick(forget, peers, rate)

    def _judge(self, peers: float) -> None:
        referee, challenger = self._referee, self._challenger
        news = self._board.news(self._epoch)
        referee.tilt.update(news.residuals if news else [])
        onset = None
        if news is not None:
            self._news_at = self._cycle
            onset = referee.watch(news, self._cycle, self._serving_challenger)
        if challenger is None:
            if onset is not None:
                # Outcomes are a few cycles old when they are read.
                look_back = min(self._cycle - onset + round(log2(peers) / 2), MAX_LOOK_BACK)
                self._open_trial(self._epoch + 1, 0, look_back, self._pace.total - look_back * self._rate)
            return

        self._trial_cycles += 1
        if news is not None:
            referee.score_trial(news)
        fit = self._serving_challenger = referee.lead > SERVING_LEAD and challenger.covers(self._champion)
        verdict = referee.verdict(self._trial_cycles, MIN_TRIAL if peers > 1 else 3, fit)
        if verdict is not None:
            self._line_up(self._epoch + 1, challenger if verdict is Verdict.PROMOTE else self._champion)

    def _line_up(self, epoch: int, champion: Contender) -> None:
        """Begin an epoch, so far with no challenger."""
        new = champion.number != self._champion.number
        if new:
            self._drifts += self._champion.rows > 0 and champion.number > self._champion.number
            self._study.stop_revising()
        self._referee.reset(new)
        self._epoch, self._champion = epoch, champion
        self._challenger, self._serving_challenger, self._model = None, False, None

    def _open_trial(self, epoch: int, cycles: int, look_back: int, born: float) -> Contender:
        self._line_up(epoch, self._champion)
        self._trial_cycles, self._look_back = cycles, look_back
        self._challenger = Contender(self._layout, epoch, born)
        since = self._cycle - min(cycles + look_back, 2 * MAX_LOOK_BACK)
        self._study.catch_up(self._challenger, since, self._census.peers)
        self._backlog.slow_down()
        return self._challenger

    def _merge(self, message: Message, share: float) -> None:
        number = message.champion_number
        if (number, message.epoch) > (self._champion.number, self._epoch):
            held = [contender for contender in self._contenders() if contender.number == number]
            champion = (
                held[0] if held else Contender(self._layout, number, message.champion_born, message.champion)
            )
            self._line_up(message.epoch, champion)
            if message.challenger is not None:
                self._open_trial(
                    message.epoch, message.trial_cycles, message.look_back, message.challenger_born
                )
        for contender in self._contenders():
            if contender.number == number:
                contender.average(message.champion, share)
            elif contender.number == message.epoch and message.challenger is not None:
                contender.average(message.challenger, share)
        if message.survey is not None:
            self._veil.survey.average(message.survey, share)

    def _adopt(self, message: Message, frame: Frame) -> None:
        """Give up this peer's models for the message's, which have learned far more."""
        self._pace = message.pace
        if frame.key != self._veil.frame.key:
            self._move_to(frame)
        champion = Contender(self._layout, message.champion_number, message.champion_born, message.champion)
        self._line_up(message.epoch, champion)
        if message.challenger is not None:
            self._challenger = Contender(
                self._layout, message.epoch, message.challenger_born, message.challenger
            )
            self._trial_cycles, self._look_back = message.trial_cycles, message.look_back
        if message.survey is not None:
            self._veil.survey.average(message.survey, 1.0)
        self._board.slots[:] = message.slots
        self._revised_at = message.revised_at
        self._must_revise |= len(self._study.notebook.select(contender=champion.number)) > 0

    def _move_to(self, frame: Frame) -> None:
        before = self._veil.frame
        self._veil.move_to(frame, self._pace, self._census.peers)
        gain, offset = before.change_to(self._veil.frame, self._layout.terms - 1)
        for contender in self._contenders():
            contender.transform(gain, offset)
        self._must_revise, self._model = True, None

    def _consider_revision(self) -> None:
        if self._cycle - self._news_at < IDLE:
            return
        total = self._pace.total
        enough = max(REVISION_GROWTH * self._champion.rows, self._layout.terms) + self._census.peers / 4
        grown = total - self._revised_at > enough
        if grown or self._must_revise:
            self._revise(max(total, self._revised_at + 1))

    def _revise(self, at: float) -> None:
        self._revised_at, self._must_revise = at, False
        self._study.plan_revision(self._champion, self._pace, self._census.peers)

    def _message(self, whole: bool) -> Message:
        veil, challenger = self._veil, self._challenger
        with_survey = veil.survey.due
        with_frame = True
        if self._layout.wide and veil.frame.packed:
            with_survey = with_survey and not whole and self._cycle % 8 < 4
            with_frame = not with_survey
        return Message(
            *(self._epoch, self._champion.number, veil.frame.key, self._trial_cycles, self._look_back),
            *(self._pace, self._champion.born, challenger.born if challenger else 0.0, self._revised_at),
            *(self._census.heights, self._board.slots),
            *(self._champion.evidence, challenger.evidence if challenger else None),
            veil.frame if with_frame else None,
            veil.survey.sums if with_survey else None,
        )
