"""What a peer does with its own rows. Exact rows never leave this module, except as rounded lessons."""

from math import log2

import numpy as np
from numpy.random import Generator

from peer.learning.blur import MOST_ROWS, Blur, spread_under_blur
from peer.learning.evidence import Layout
from peer.learning.frame import Frame
from peer.learning.model import Floats, Labels, to_labels
from peer.learning.schema import Schema
from peer.protocol.challenger.board import SLOTS, Board
from peer.protocol.challenger.contender import Contender
from peer.protocol.challenger.notebook import Notebook
from peer.protocol.challenger.pace import Pace
from peer.protocol.challenger.survey import MEMORY, Survey, better_frame

PASSES = 12  # over the notebook, in one revision
PASS_WEIGHT = 0.5  # of a row, in each
# Each lesson says a little about the exact row. After this many, revision repeats the last one.
MAX_LOOKS = 24
THIN = 3  # rows for each parameter


class Study:
    """With `private`, rows arrive randomised already: they need no blur, and keep the schema's scaling."""

    def __init__(self, schema: Schema, layout: Layout, rng: Generator, private: bool) -> None:
        self.frame = Frame()
        self.survey = Survey(schema.width)
        self.notebook = Notebook(layout)
        self._layout = layout
        self._numeric = schema.numeric
        self._rng = rng
        self._blur = None if private else Blur(schema.numeric, rng)
        self._spread: Floats | None = None
        self._blur_due = 0
        self._revision: list[Labels] = []  # the places to go over in each cycle to come, last first

    def learn(
        self,
        features: Floats,
        labels: Labels,
        contenders: list[Contender],
        pace: Pace,
        peers: float,
        cycle: int,
    ) -> list[tuple[Floats, Floats]]:
        """Teach new rows to each contender, champion first. Returns their scores and residuals."""
        champion = contenders[0]
        exact = self._exact(features)
        blurred = exact.copy()
        if self._blur is not None:
            held = self.notebook.written
            if held + len(labels) >= self._blur_due:
                self._blur.fit(self._spread, np.concatenate((self._latest_rows(), exact[:, :-1])))
                self._blur_due = held + len(labels) + min(held // 4, MOST_ROWS)
            blurred[:, :-1] += self._blur.noise(len(labels))
            self.survey.add(blurred, peers)
        results = []
        for contender in contenders:
            scores, taught = contender.judge(exact, blurred, labels, self._rng)
            results.append((scores, taught.residual))
            contender.count(labels, peers)
            if not taught.blank:
                if contender is champion:
                    pace.pooled_momentum += peers * champion.momentum(blurred, taught)
                contender.learn(blurred, taught.precision, contender.shift(blurred, taught), peers)
        pace.pooled_rows += peers * len(labels)
        self.notebook.write(features, blurred, labels, (cycle, pace.total, contenders[-1].number))
        return results

    def catch_up(self, newborn: Contender, since: float, peers: float) -> None:
        """Teach a newborn the rows since a cycle. Its scores are all zero, so they give nothing away."""
        places = self.notebook.select(cycle=since)
        if len(places):
            blurred, labels = self.notebook.blurred[places], self.notebook.labels[places]
            _, taught = newborn.judge(blurred, blurred, labels, self._rng)
            newborn.learn(blurred, taught.precision, taught.pull, peers)
            newborn.count(labels, peers)
            self.notebook.credit(places, newborn.number)

    def plan_revision(self, champion: Contender, pace: Pace, peers: float) -> None:
        """Spread a few passes over the rows that the champion still remembers across the next cycles."""
        oldest = pace.total - 2 * pace.memory(self._layout.parameters)
        places = self.notebook.select(experience=oldest, contender=champion.number)
        span = int(2 + 2 * log2(peers))  # cycles: long enough for one pass to spread before the next
        self._revision = []
        for _ in range(PASSES if len(places) else 0):
            parts = np.array_split(self._rng.permutation(places), span)
            self._revision += [parts[part] for part in self._rng.permutation(span)]

    def revise(self, champion: Contender, peers: float) -> None:
        """Learn a few rows again, in place of as much older evidence."""
        if not self._revision or not len(places := self._revision.pop()):
            return
        notebook = self.notebook
        fresh = places[notebook.looks[places] < MAX_LOOKS]
        if len(fresh):
            blurred = notebook.blurred[fresh]
            exact = self._exact(notebook.features[fresh])
            _, taught = champion.judge(exact, blurred, notebook.labels[fresh], self._rng)
            notebook.lessons[fresh, 0] = taught.precision
            notebook.lessons[fresh, 1] = champion.shift(blurred, taught)
            notebook.looks[fresh] += taught.residual.any(axis=1)
        times, lessons = PASS_WEIGHT * peers, notebook.lessons[places]
        champion.learn(notebook.blurred[places], lessons[:, 0], lessons[:, 1], times)
        champion.count(notebook.labels[places], times)
        # Thin evidence is left to grow: peers that learned apart have each counted their rows only once.
        if champion.rows > THIN * self._layout.parameters:
            champion.evidence *= champion.rows / (champion.rows + times * len(places))

    def stop_revising(self) -> None:
        self._revision = []

    def look_around(self, pace: Pace, peers: float) -> Frame | None:
        """Run the survey's cycle. Returns a better frame, if the columns call for one."""
        if self._blur is None or (moments := self.survey.tick(peers, pace.rate)) is None:
            return None
        mean, variance = moments
        if self._spread is None:
            self._blur_due = 0
        self._spread = spread_under_blur(variance)
        return better_frame(self.frame, mean, self._spread, self._numeric, self._latest_rows)

    def move_to(self, frame: Frame, pace: Pace, peers: float) -> None:
        """Change frame. Columns that move are blurred afresh, since the old blur had the wrong size."""
        width = len(self._numeric)
        moved = np.not_equal(self.frame.arrays(width), frame.arrays(width)).any(axis=0)
        self.frame, self.survey, self._spread = frame, Survey(width), None
        notebook = self.notebook
        places = notebook.latest(notebook.capacity)
        if self._blur is None or not len(places):
            return
        self._blur.fit(None, self._latest_rows())
        self._blur_due = 0
        blurred = frame.apply(notebook.features[places]) + self._blur.noise(len(places))
        notebook.blurred[np.ix_(places, np.flatnonzero(moved))] = blurred[:, moved]
        recent = notebook.select(experience=pace.total - MEMORY)
        self.survey.add(notebook.blurred[recent], peers)

    def _latest_rows(self) -> Floats:
        return self.frame.apply(self.notebook.features[self.notebook.latest(MOST_ROWS)])

    def _exact(self, features: Floats) -> Floats:
        rows = np.ones((len(features), self._layout.terms))
        rows[:, :-1] = features if self._blur is None else self.frame.apply(features)
        return rows


def post_outcomes(
    board: Board, epoch: int, results: list[tuple[Floats, Floats]], labels: Labels, tilt: float, peers: float
) -> None:
    """Post the last few rows' outcomes. A fixed share of the board each keeps any one peer from filling it."""
    count = min(len(labels), max(1, int(SLOTS / peers)))
    labels = labels[-count:]
    scores, residuals = results[0]
    champion = (to_labels(scores[-count:] + tilt) != labels).tolist()
    challenger = (to_labels(results[1][0][-count:]) != labels).tolist() if len(results) > 1 else champion
    board.post(
        epoch, champion, challenger, residuals[-count:, 0].tolist() if scores.shape[1] == 1 else [0.0] * count
    )
