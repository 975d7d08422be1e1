"""What the simulator and the baselines share: cycles, rows, churn and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from peer.learning.model import Floats, Labels
from peer.scenario import Churn, Rows, Scenario, Workload

SCORED_PEERS = 100  # as in the paper (Section VI-D)


class Learners(ABC):
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.workload = Workload(scenario)
        self.cycle = 0  # cycles done
        self.online = np.ones(scenario.peers, np.bool_)
        self.offline: set[int] = set()  # peers held offline, besides those that churn takes
        self.messages = 0
        # For a table in order: honest peers' rows, and how many they got wrong before learning them.
        self.tested = 0
        self.mistakes = 0.0
        # If set, it is given the outputs of each model that is scored, and the right answers.
        self.on_scored: Callable[[Floats, Labels], None] | None = None
        self._churn = Churn(scenario.peers, scenario.network.churn, scenario.rng("churn"))
        self._scoring = scenario.rng("scoring")

    @property
    @abstractmethod
    def bytes_sent(self) -> float: ...

    @abstractmethod
    def _advance(self, rows: Rows) -> None:
        """Learn `rows`, and run the cycle."""

    @abstractmethod
    def _error(self, peers: list[int], index: Labels, truth: Labels) -> float:
        """The mean error of `peers` on these rows of the workload."""

    def step(self) -> Rows:
        """Run one cycle, and return the rows that arrived. Those for an offline peer are lost."""
        self.online[: self.scenario.peers] = self._churn.online(self.cycle)
        self.online[self.scenario.peers :] = True
        rows = self.workload.rows(self.cycle)
        if self.offline:
            self.online[list(self.offline)] = False
        if not self.online.all():
            rows = rows[self.online[rows.peers]]
        if self.workload.in_order:
            for peer, part in rows.by_peer():
                if peer < self.workload.honest:
                    count = part.stop - part.start
                    self.mistakes += count * self._error([peer], rows.index[part], rows.truth[part])
                    self.tested += count
        self._advance(rows)
        self.cycle += 1
        return rows

    def run(self, cycles: int) -> None:
        for _ in range(cycles):
            self.step()

    def error(self, peers: Sequence[int] | None = None, sample: int = SCORED_PEERS) -> float:
        """The mean test error of `peers` now: by default, of a sample of the honest ones that are online.

        For a table in order, which has no test set, it is the test-then-train error so far.
        """
        if self.workload.in_order:
            return self.mistakes / max(self.tested, 1)
        if peers is None:
            honest = self.online[: self.workload.honest]
            chosen = np.flatnonzero(honest) if honest.any() else np.arange(len(honest))
            if len(chosen) > sample:
                chosen = self._scoring.choice(chosen, sample, replace=False)
            peers = chosen.tolist()
        truth = self.workload.test_labels(max(self.cycle - 1, 0))
        return self._error(list(peers), self.workload.test_index, truth)
