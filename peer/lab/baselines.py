"""The seven idealised baselines of the paper's Table I (Section VI-B).

A baseline's model is a function of the rows that a peer holds, so it is fitted only when it is scored.
Their messages are counted, but never lost or late.
"""

import time
from typing import Literal, NamedTuple

import numpy as np

from peer.lab.experiment import Experiment
from peer.learning.model import Floats, Labels, outputs_for
from peer.scenario import Faults, Rows, Scenario
from peer.scenario.refit import History, design_matrix, labels_of

CACHE = 100  # rows in a sample cache, and models in a model cache
MAX_CHUNK = 2_000  # of the rows of one cycle, a model is built from at most this many
MAX_VOTERS = 100  # in a larger network, this many stand for all
FLOAT_BYTES = 4


class Design(NamedTuple):
    cached: bool  # learn from the latest CACHE rows, and not only from the latest cycle's
    sharing: Literal["none", "broadcast", "gossip", "rows"]


BASELINES = {
    "local": Design(False, "none"),
    "cache-based": Design(True, "none"),
    "vote": Design(False, "broadcast"),
    "cached-vote": Design(True, "broadcast"),
    "vote-with-delay": Design(False, "gossip"),
    "cached-vote-with-delay": Design(True, "gossip"),
    "global": Design(False, "rows"),
}


class Baseline(Experiment):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self._cached, self._sharing = BASELINES[scenario.method]
        if scenario.network != Faults(churn=scenario.network.churn) or scenario.partition or scenario.epsilon:
            raise ValueError(f"{scenario.method} is idealised: it takes no drop, delay, partition or epsilon")
        self._rng = scenario.rng("baseline")
        self._design = design_matrix(self.workload.features)
        self._classes = len(self.workload.schema.classes)
        learners = 1 if self._sharing == "rows" else scenario.peers
        # Models in a cache are up to CACHE cycles old, and their rows must still be at hand.
        self._lags = CACHE if self._sharing == "gossip" else 1
        busiest = max(scenario.rate, scenario.bulk) * scenario.peers / learners
        self._history = History(
            learners, int(MAX_CHUNK + CACHE + self._lags * busiest), self._design, self._classes
        )
        # By recent cycle and learner: how many rows it had had in all, and in its latest chunk.
        self._ends = np.zeros((self._lags, learners), np.intp)
        self._chunks = np.zeros((self._lags, learners), np.intp)

    @property
    def bytes_sent(self) -> float:
        """Bare 32-bit numbers, with no envelope."""
        width = self._design.shape[1]
        return (
            self.messages
            * FLOAT_BYTES
            * width
            * (1 if self._sharing == "rows" else outputs_for(self._classes))
        )

    @property
    def voters(self) -> int:
        """How many models take part in a prediction."""
        return {"broadcast": self.scenario.peers, "gossip": CACHE}.get(self._sharing, 1)

    def time_fitting(self) -> float:
        """The CPU seconds that a cycle would take if every learner with a new row built its model."""
        learners = len(self._history.counts)
        timed = np.arange(min(learners, MAX_VOTERS))
        started = time.process_time()
        self._models(timed, 0)
        each = (time.process_time() - started) / len(timed)
        return each * min(learners, self.scenario.rate * self.scenario.peers)

    def _advance(self, rows: Rows) -> None:
        if self._sharing == "rows":
            rows = rows[self._rng.permutation(len(rows))]
            rows.peers[:] = 0
        self._history.add(rows.peers, rows.index, rows.labels)
        now, before = self.cycle % self._lags, (self.cycle - 1) % self._lags
        fresh = self._history.counts - self._ends[before]
        self._chunks[now] = np.where(fresh, fresh, self._chunks[before])  # with no new row, the model stays
        self._ends[now] = self._history.counts

        online = int(self.online.sum())
        sent = {
            "none": 0,
            "broadcast": online * (online - 1),
            "gossip": online,
            "rows": len(rows) * (online - 1),
        }
        self.messages += sent[self._sharing]

    def _error(self, peers: list[int], index: Labels, truth: Labels) -> float:
        rows, everyone = self._design[index], self.scenario.peers
        if self._sharing in ("none", "rows"):
            learners = np.array(peers) if self._sharing == "none" else np.arange(1)
            return float(np.mean(labels_of(rows @ self._models(learners, 0)[0]) != truth))
        if self._sharing == "broadcast":
            models, trained = self._models(self._rng.permutation(everyone)[:MAX_VOTERS], 0)
        else:
            # A cache holds a model from a random peer for each of the last cycles. All peers' caches are
            # alike in that, so one drawn afresh stands for them.
            lags = np.arange(max(1, min(CACHE, self.cycle)))
            models, trained = self._models(self._rng.integers(0, everyone, len(lags)), lags)
        votes = labels_of(rows @ models[trained])
        tallies = np.array([(votes == label).sum(axis=0) for label in range(self._classes)])
        return float(np.mean(tallies.argmax(axis=0) != truth))

    def _models(self, learners: Labels, lags: Labels | int) -> tuple[Floats, Labels]:
        """The models that `learners` built `lags` cycles ago, and which of them had any row."""
        then = (self.cycle - 1 - lags) % self._lags
        ends = self._ends[then, learners]
        sizes = CACHE if self._cached else np.minimum(self._chunks[then, learners], MAX_CHUNK)
        return self._history.fit(learners, sizes, ends), np.flatnonzero(ends)
