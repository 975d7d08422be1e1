"""Go over a peer's earlier rows again: for a newborn challenger, and when the network is idle."""

from math import log2

import numpy as np
from numpy.random import Generator

from peer.learning.model import Labels
from peer.protocol.challenger.contender import Contender
from peer.protocol.challenger.notebook import Notebook
from peer.protocol.challenger.pace import Pace
from peer.protocol.challenger.veil import Veil

PASSES = 12  # over the notebook, in one revision
PASS_WEIGHT = 0.5  # of a row, in each
# Each lesson says a little about the exact row. After this many, revision scores the blurred row instead.
MAX_LOOKS = 24


class Study:
    """The notebook records which of the `shared` contenders hold a row, and no others."""

    def __init__(self, notebook: Notebook, veil: Veil, rng: Generator, shared: bool) -> None:
        self._shared = shared
        self._notebook = notebook
        self._veil = veil
        self._rng = rng
        self._revision: list[Labels] = []  # the places to go over in each cycle to come, last first
        self._due_rows = 0.0  # that the champion should hold, if other peers have as many as this one

    def catch_up(self, newborn: Contender, since: float, peers: float) -> None:
        """Teach a newborn the rows since a cycle. Its scores are all zero, so they give nothing away."""
        places = self._notebook.select(cycle=since)
        if len(places):
            blurred, labels = self._notebook.blurred[places], self._notebook.labels[places]
            _, taught = newborn.judge(blurred, blurred, labels, self._rng)
            newborn.learn(blurred, labels, taught, peers)
            if self._shared:
                self._notebook.credit(places, newborn.number)

    def plan_revision(self, champion: Contender, pace: Pace, peers: float) -> None:
        """Spread a few passes over the rows that the champion still remembers across the next cycles.

        A lesson is only as good as the model that judged the row, and a load's first rows met a poor one.
        """
        parameters = champion.layout.parameters
        remembered = 1.5 * pace.memory(parameters)
        places = self._notebook.select(experience=pace.total - remembered, contender=champion.number)
        self._due_rows = min(max(peers * len(places), 3 * parameters), remembered)
        span = int(2 + 2 * log2(peers))  # cycles: long enough for one pass to spread before the next
        self._revision = []
        for _ in range(PASSES if len(places) else 0):
            parts = np.array_split(self._rng.permutation(places), span)
            self._revision += [parts[part] for part in self._rng.permutation(span)]

    def revise(self, champion: Contender, peers: float) -> None:
        """Learn a few rows again, in place of as much older evidence."""
        if not self._revision or not len(places := self._revision.pop()):
            return
        notebook = self._notebook
        blurred, labels = notebook.blurred[places], notebook.labels[places]
        unspent = notebook.looks[places] < MAX_LOOKS
        scored = np.where(unspent[:, None], self._veil.scale(notebook.features[places]), blurred)
        _, taught = champion.judge(scored, blurred, labels, self._rng)
        notebook.looks[places] += taught.residual.any(axis=1)
        times = PASS_WEIGHT * peers
        champion.learn(blurred, labels, taught, times)
        # Thin evidence is left to grow: peers that learned apart have each counted their rows only once.
        if champion.rows > self._due_rows:
            champion.evidence *= champion.rows / (champion.rows + times * len(places))

    @property
    def revising(self) -> bool:
        return bool(self._revision)

    def stop_revising(self) -> None:
        self._revision = []
