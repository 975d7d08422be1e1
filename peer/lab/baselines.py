"""The seven idealised baselines of the paper's Table I (Section VI-B).

A baseline's model is a function of the rows that peers hold, so it is fitted only when it is scored.
Their messages are counted, but never lost or late.
"""

import time
from typing import Literal, NamedTuple

import numpy as np

from peer.lab.learners import Learners
from peer.learning.model import Floats, Labels, outputs_for
from peer.scenario import Faults, Rows, Scenario
from peer.scenario.refit import RowWindows, design_matrix, fit_many, labels_of

CACHE = 100  # rows in a sample cache, and models in a model cache
MAX_CHUNK = 1_000  # of a peer's rows in one cycle, at most this many are learned from
MAX_POOLED = 5_000  # and of all peers' rows, this many
MAX_VOTERS = 100  # in a larger network, this many stand for all
FLOAT_BYTES = 4


class Design(NamedTuple):
    cached: bool  # learn from the latest CACHE rows, and not only from the latest chunk: one cycle's rows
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


class Baseline(Learners):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self._cached, self._sharing = BASELINES[scenario.method]
        if scenario.network != Faults(churn=scenario.network.churn) or scenario.partition or scenario.epsilon:
            raise ValueError(f"{scenario.method} is idealised: it takes no drop, delay, partition or epsilon")
        if self.workload.schema.target:
            raise ValueError(f"a target needs the challenger method; {scenario.method} learns classes only")
        self._rng = scenario.rng("baseline")
        self._design = design_matrix(self.workload.features)
        self._classes = len(self.workload.schema.classes)
        # Models in a cache are up to CACHE cycles old, and their rows must still be at hand.
        self._lags = CACHE if self._sharing == "gossip" else 1
        depth = MAX_CHUNK + CACHE + int(self._lags * scenario.rate)
        self._history = RowWindows(scenario.peers, depth, self._design, self._classes)
        # By recent cycle and peer: how many rows it had had in all, and in its latest chunk.
        self._ends = np.zeros((self._lags, scenario.peers), np.intp)
        self._chunks = np.zeros((self._lags, scenario.peers), np.intp)

    @property
    def bytes_sent(self) -> float:
        """Bare 32-bit numbers, with no envelope."""
        vectors = 1 if self._sharing == "rows" else outputs_for(self._classes)
        return self.messages * vectors * self._design.shape[1] * FLOAT_BYTES

    @property
    def voters(self) -> int:
        """How many models take part in a prediction."""
        return {"broadcast": self.scenario.peers, "gossip": CACHE}.get(self._sharing, 1)

    def time_fitting(self) -> float:
        """The CPU seconds that a cycle would take if every model with a new row were built."""
        peers, rate, started = self.scenario.peers, self.scenario.rate, time.process_time()
        if self._sharing == "rows":
            self._pooled_model()
            return (time.process_time() - started) * min(1, rate * peers)
        timed = np.arange(min(peers, MAX_VOTERS))
        self._models(timed, 0)
        return (time.process_time() - started) / len(timed) * min(1, rate) * peers

    def _advance(self, rows: Rows) -> None:
        self._history.add(rows.peers, rows.index, rows.labels)
        now, before = self.cycle % self._lags, (self.cycle - 1) % self._lags
        fresh = np.minimum(self._history.counts - self._ends[before], MAX_CHUNK)
        self._chunks[now] = np.where(fresh, fresh, self._chunks[before])  # with no new row, the chunk stays
        self._ends[now] = self._history.counts

        online = int(self.online.sum())
        everyone = online - 1
        sent = {"none": 0, "broadcast": online * everyone, "gossip": online, "rows": len(rows) * everyone}
        self.messages += sent[self._sharing]

    def _error(self, peers: list[int], index: Labels, truth: Labels) -> float:
        rows, everyone = self._design[index], self.scenario.peers
        if self._sharing in ("none", "rows"):
            models = self._models(np.array(peers), 0)[0] if self._sharing == "none" else self._pooled_model()
            return float(np.mean(labels_of(rows @ models) != truth))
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

    def _models(self, peers: Labels, lags: Labels | int) -> tuple[Floats, Labels]:
        """The models that `peers` built `lags` cycles ago, and which of them had any row."""
        then = (self.cycle - 1 - lags) % self._lags
        ends = self._ends[then, peers]
        sizes = CACHE if self._cached else self._chunks[then, peers]
        return self._history.fit(peers, sizes, ends), np.flatnonzero(ends)

    def _pooled_model(self) -> Floats:
        """One model from the latest chunk of every peer."""
        peers = self._rng.permutation(self.scenario.peers)[:MAX_POOLED]
        rows, labels = self._history.rows(peers, np.minimum(self._chunks[0, peers], MAX_POOLED // len(peers)))
        return fit_many(rows.reshape(1, labels.size, -1), labels.reshape(1, -1), self._classes)
