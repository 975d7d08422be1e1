"""Reference learners with the peers' own kind of model, which has curves and interactions."""

import numpy as np

from peer.learning.lone_learner import LoneLearner
from peer.learning.model import Floats, Labels
from peer.scenario.workload import Rows, Workload

MAP_CELLS = 2**23  # 400 functions for 20,000 rows


class RichLearners:
    """One for each followed peer, and last the central one. Each is told when the concept changes."""

    def __init__(self, workload: Workload, followed: int) -> None:
        self._workload, self._central = workload, followed
        self._learners = [LoneLearner(workload.schema, MAP_CELLS) for _ in range(followed + 1)]
        self._cycle = self._concept = 0

    def observe(self, rows: Rows, places: Labels) -> None:
        """Call once for each cycle. `places` says which learner each row is for, or -1 for none."""
        concept = len(self._workload.drifts(self._cycle))
        for learner in self._learners if concept != self._concept else ():
            learner.expire(concept)
        self._cycle, self._concept = self._cycle + 1, concept
        for place, own in self._shares(places):
            features, concepts = self._workload.features[rows.index[own]], np.full(len(own), concept)
            self._learners[place].add(features, rows.labels[own], concepts, None)

    def scores(self, place: int, index: Labels) -> Floats:
        return self._learners[place].fitted().scores(self._workload.features[index])

    def foresee(self, index: Labels, places: Labels) -> Floats:
        """(2, rows, outputs): each row's scores from its own learner, if it has one, and the central one."""
        scores = np.zeros((2, len(index), self._workload.schema.outputs))
        for place, own in self._shares(places):
            scores[int(place == self._central), own] = self.scores(place, index[own])
        return scores

    def _shares(self, places: Labels) -> list[tuple[int, Labels]]:
        shares = [(place, np.flatnonzero(places == place)) for place in set(places.tolist()) - {-1}]
        return [*shares, (self._central, np.arange(len(places)))] if len(places) else []
