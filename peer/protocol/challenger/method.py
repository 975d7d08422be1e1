"""One peer's cycle under the default method, and what it does with a message."""

from math import log2
from random import Random

import msgspec
import numpy as np
from numpy.random import Generator

from peer.learning.evidence import layout_for
from peer.learning.model import Floats, Labels, Model
from peer.learning.rescaling import Frame
from peer.privacy.local import LocalPrivacy
from peer.protocol.challenger.backlog import Backlog
from peer.protocol.challenger.census import Census
from peer.protocol.challenger.course import Course
from peer.protocol.challenger.home import Home
from peer.protocol.challenger.message import Message
from peer.protocol.challenger.notebook import Notebook
from peer.protocol.challenger.study import Study
from peer.protocol.challenger.veil import BlurVeil, PrivateVeil, Veil
from peer.protocol.cluster import Cluster
from peer.protocol.method import Payload, Rejected, Report

# In cycles.
DEAF = 30  # without a message, before a peer counts itself alone
IDLE = 15  # without a new row anywhere, before the network revises
SETTLED_GATHERING, MAX_GATHERING = 4, 8  # that rows wait for others to be learned with

FEW_ROWS = 8  # that are worth gathering
BUSY = 25  # peers that learn in each cycle: enough to keep the board fresh
REVISION_GROWTH = 0.3  # the share of new rows in the champion that calls for a revision

Snapshot = tuple[Payload, list[int], int, bytes, tuple[bool, bool, bool], bytes]


class Challenger:
    def __init__(self, cluster: Cluster, rng: Generator) -> None:
        schema, classes = cluster.schema, len(cluster.schema.classes)
        self._layout = layout = layout_for(schema.width, classes)
        # Noise has a generator of its own, whose output no message shows.
        noise = Generator(np.random.Philox(key=int.from_bytes(rng.bytes(16))))
        self._notebook = notebook = Notebook(layout)
        self._secret = rng.bytes(16)
        self._privacy = (
            None if cluster.epsilon is None else LocalPrivacy(cluster.epsilon, schema.width, classes)
        )
        self._veil: Veil = (
            BlurVeil(schema, notebook, noise)
            if self._privacy is None
            else PrivateVeil(self._privacy, schema.width)
        )
        self._study = Study(notebook, self._veil, noise, shared=True)
        self._backlog = Backlog(layout)
        self._course = Course(layout, self._study, noise, Random(rng.bytes(8)))
        if self._privacy is not None:
            self._course.pace.lengthen(1 + self._privacy.variance)
        self._lineup = self._course.lineup
        self._home = Home(layout, self._course, notebook, self._veil, noise)
        self._census = Census(rng)

        self._revised_at = 0.0  # the experience at the last revision
        self._must_revise = self._learned_alone = self._met = self._leaving = False
        self._cycle = self._heard_at = self._learned_at = self._slowed_in = 0
        self._merged = 1  # states in this cycle's average, the peer's own included
        self._model: Model | None = None

    @property
    def model(self) -> Model | None:
        lineup, pace = self._lineup, self._course.pace
        if self._model is None and lineup.champion.rows > 0:
            serving, tilt = self._home.serving()
            weights = self._veil.for_serving(serving.weights)
            weights[:, -1] += tilt
            age = max(1, round(pace.total - lineup.serving.born))
            on_trial = lineup.serving is lineup.challenger
            ttl = age + (lineup.referee.ttl if on_trial else round(pace.memory(self._layout.parameters)))
            frame = self._veil.frame
            self._model = Model(serving.confidence * weights, age, ttl, frame.center, frame.scale)
        return self._model

    @property
    def backlog(self) -> int:
        return self._backlog.observed - min(self._backlog.bookmark())

    def observe(self, features: Floats, labels: Labels) -> None:
        if not len(labels):
            return
        if self._privacy is not None:
            features, labels = self._privacy.release(features, labels, self._secret, self._backlog.observed)
        self._backlog.add(features, labels)

    def tick(self, alone: bool) -> list[Payload]:
        self._cycle += 1
        self._merged = 1
        self._model = None
        cut_off = alone or self._cycle - self._heard_at > DEAF
        self._census.tick(self._cycle, cut_off)
        peers = self._census.peers

        if self._backlog.waiting and self._time_to_learn(peers):
            self._learn(peers)
            self._learned_at = self._cycle
            self._learned_alone |= peers == 1
        self._study.revise(self._lineup.champion, peers)
        self._course.tick(self._cycle, peers)
        self._home.tick(self._cycle)
        if frame := self._veil.look_around(
            self._layout.counts(self._lineup.champion.steady), self._course.pace, peers
        ):
            self._move_to(frame)
        self._consider_revision()
        return [] if alone else [self._message(whole=False).pack(self._layout)]

    def receive(self, payload: Payload) -> None:
        message = Message.unpack(payload, self._layout, self._veil.frame)
        self._heard_at, self._model = self._cycle, None
        stranger, self._met = not self._met, True
        self._census.merge(message.heights)
        if self._learned_alone:  # what it learned from its own rows alone may not suit the others'
            self._learned_alone, self._must_revise = False, True

        lead = self._course.pace.lead_over(message.pace, self._census.peers)
        if lead > 0 or message.frame is None:
            return  # the sender will catch up from someone; or its frame comes with its next message
        if lead < 0:
            drifts = self._lineup.drifts
            if stranger:  # its rows are news to the cluster, and the cluster's past is no drift that it saw
                self._notebook.renew(message.pace.total, message.champion_number)
            self._adopt(message, message.frame)
            self._lineup.drifts = drifts if stranger else self._lineup.drifts
            return
        if message.frame_key > self._veil.frame.key:
            self._move_to(message.frame)
        self._merged += 1
        share = 1 / self._merged
        self._course.pace.average(message.pace, share)
        self._course.board.merge(message.board)
        if message.frame_key == self._veil.frame.key:
            self._lineup.merge(message, share, self._cycle, self._census.peers)
            if message.survey is not None:
                self._veil.survey.average(message.survey, share)
        if message.revised_at > self._revised_at:
            self._revise(message.revised_at)

    def offer(self) -> Payload | None:
        return self._message(whole=True).pack(self._layout)

    def hand_over(self) -> list[Payload]:
        self._leaving = True
        return [self._message(whole=True).pack(self._layout)]  # with the rows since the last message

    def start_from(self, model: Model) -> None:
        pace, parameters = self._course.pace, self._layout.parameters
        rows = min(max(model.age, 5 * parameters), pace.memory(parameters))
        evidence = self._layout.assume(self._veil.from_serving(model), rows)
        self._lineup.replace_champion(pace.experience, evidence)
        pace.experience += rows
        self._revised_at = pace.experience
        self._model = None

    def report(self) -> Report:
        error = self._lineup.referee.error
        estimate = error.errors / error.outcomes if error.outcomes else None
        backlog = self._backlog
        return Report(
            estimate, self._lineup.drifts, round(self._census.peers), backlog.waiting, backlog.skipped
        )

    def snapshot(self) -> Payload:
        # The notebook is large, so it is saved only at the end. After a crash, its rows are not revised.
        notebook = self._notebook.pack() if self._leaving else b""
        unrevised = self._must_revise or self._study.revising
        flags = [self._met, self._learned_alone, unrevised]
        return [self.offer(), self._backlog.bookmark(), self._lineup.drifts, self._secret, flags, notebook]

    def restore(self, snapshot: Payload) -> None:
        try:
            payload, bookmark, drifts, secret, flags, notebook = msgspec.convert(snapshot, Snapshot)
            message = Message.unpack(payload, self._layout, self._veil.frame)
            if message.frame is None or len(bookmark) != self._layout.classes or len(secret) != 16:
                raise ValueError("incomplete")
            self._adopt(message, message.frame)
            self._notebook.unpack(notebook)
        except (ValueError, msgspec.ValidationError):
            raise Rejected("malformed") from None
        self._backlog.resume(bookmark)
        self._lineup.drifts, self._secret = drifts, secret
        self._met, self._learned_alone, self._must_revise = flags

    def _time_to_learn(self, peers: float) -> bool:
        if self._cycle < 2 * log2(peers):  # the census is still rising, so rows would weigh too little
            return not self._learned_at
        # In a busy network, others' rows keep the board and the models fresh while a few of ours gather.
        every = min(
            self._course.rate / BUSY, peers / BUSY, 2 + self._lineup.contenders[-1].cycles / 4, MAX_GATHERING
        )
        # A lesson costs about the same for one row as for a few, and a settled model can wait for them.
        waiting = self._backlog.waiting
        if peers > 1 and waiting < FEW_ROWS and self._course.can_wait(waiting * peers):
            every = max(every, SETTLED_GATHERING)
        return self._cycle + 1 > self._learned_at + every

    def _learn(self, peers: float) -> None:
        if self._lineup.challenger is not None and self._lineup.epoch != self._slowed_in:
            self._slowed_in = self._lineup.epoch
            self._backlog.slow_down()  # or a load could be over before the trial is
        features, labels = self._backlog.take()
        exact = self._veil.scale(features)
        blurred = self._veil.hide(exact, labels, peers)
        gathered = min(self._cycle - self._learned_at, MAX_GATHERING)
        wrong = self._course.learn(exact, blurred, labels, peers, gathered)
        stamp = self._cycle, self._course.pace.total, self._lineup.contenders[-1].number
        self._notebook.write(features, blurred, labels, stamp)
        self._home.learn(exact, blurred, labels, wrong, peers, self._cycle)
        if len(labels) >= 8 and wrong[0].mean() > 0.5:
            self._must_revise = True  # rows of a new kind: the old ones were never told apart from them

    def _adopt(self, message: Message, frame: Frame) -> None:
        """Give up this peer's models for the message's, which have learned far more."""
        self._course.pace = message.pace
        if frame.key != self._veil.frame.key:
            self._move_to(frame)
        self._lineup.adopt(message)
        if message.survey is not None:
            self._veil.survey.average(message.survey, 1.0)
        self._course.board.packed = message.board
        self._revised_at = message.revised_at
        self._must_revise |= len(self._notebook.select(contender=message.champion_number)) > 0

    def _move_to(self, frame: Frame) -> None:
        before = self._veil.frame
        self._veil.move_to(frame, self._course.pace, self._census.peers)
        change = before.change_to(self._veil.frame, self._layout.terms - 1)
        self._lineup.transform(*change)
        self._home.transform(*change)
        self._must_revise = True

    def _consider_revision(self) -> None:
        if self._cycle - self._course.news_at < IDLE:
            return
        total = self._course.pace.total
        enough = (
            max(REVISION_GROWTH * self._lineup.champion.rows, self._layout.terms) + self._census.peers / 4
        )
        grown = total - self._revised_at > enough
        if grown or self._must_revise:
            self._revise(max(total, self._revised_at + 1))

    def _revise(self, at: float) -> None:
        self._revised_at, self._must_revise = at, False
        self._home.leave()
        self._study.plan_revision(self._lineup.champion, self._course.pace, self._census.peers)

    def _message(self, whole: bool) -> Message:
        veil, lineup, challenger = self._veil, self._lineup, self._lineup.challenger
        with_survey = veil.survey.due
        with_frame = True
        if self._layout.wide and veil.frame.packed:
            with_survey = with_survey and not whole and self._cycle % 8 < 4
            with_frame = not with_survey
        return Message(
            *(lineup.epoch, lineup.champion.number, veil.frame.key, lineup.trial_cycles, lineup.look_back),
            self._course.pace,
            *(lineup.champion.born, challenger.born if challenger else 0.0, self._revised_at),
            *(self._census.heights, self._course.board.packed),
            *(lineup.champion.evidence, challenger.evidence if challenger else None),
            veil.frame if with_frame else None,
            veil.survey.sums if with_survey else None,
        )
