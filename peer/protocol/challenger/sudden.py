"""Whether the concept has jumped: a likelihood-ratio test on all sites' reports, in which sites vote."""

from collections import deque
from itertools import islice
from math import inf, log
from typing import NamedTuple

import numpy as np

from peer.protocol.challenger.config import Config

SILENCE = 4  # times a site's usual gap between reports, after which it may have stopped


class Testimony(NamedTuple):
    stamp: float
    site: int
    evidence: float
    onset: float


class JumpDetector:
    def __init__(self, config: Config, cycle: float) -> None:
        self.reporters: dict[int, tuple[float, float]] = {}  # by site: its latest report, and its usual gap
        self._config, self._cycle = config, cycle
        self._reports: deque[tuple[float, int, float, float]] = deque(maxlen=4 * config.digest)
        self._strains: dict[int, float] = {}  # by site: a short CUSUM of its evidence, excused or not
        self._suspicion = 0.0  # a plain CUSUM, which says when the full test is worth running
        self.alert = False  # it is, since the latest test

    def restart(self) -> None:
        self._reports.clear()
        self._strains.clear()
        self._suspicion, self.alert = 0.0, False

    def count_in(self, site: int, stamp: float) -> None:
        """A site whose rows began the model gets labels too, though it had no model to report on."""
        self.reporters.setdefault(site, (stamp, 0.0))

    def disregard(self, site: int) -> None:
        """An excluded site has no say, or its vote could pass for that of the only site with labels."""
        self.reporters.pop(site, None)
        self._strains.pop(site, None)
        self._reports = deque((report for report in self._reports if report[1] != site), self._reports.maxlen)

    def take(self, stamp: float, site: int, evidence: float, onset: float, excused: bool) -> None:
        strain = self._strains.pop(site, 0.0) + evidence  # so that the latest come last
        self._strains[site] = min(max(strain, 0.0), self._config.alarm / 2)
        evidence = min(evidence, 0.0) if excused else evidence
        last, gap = self.reporters.get(site) or (stamp, 0.0)
        self.reporters[site] = stamp, stamp - last if stamp - last > gap else 0.9 * gap
        self._reports.append((stamp, site, evidence, onset))
        if evidence > 0:
            self._suspicion = min(self._suspicion + evidence, 4 * self._config.alarm)
            self.alert |= self._suspicion >= self._config.vote * self._config.alarm
        elif self._suspicion:
            self._suspicion = max(self._suspicion + evidence, 0.0)

    def others_agree(self, site: int, now: float) -> bool:
        """Whether the model holds at half or more of the sites that report, if it fails at this one."""
        own_gap, strained = self.reporters.get(site, (now, 0.0))[1], [True]
        for other, strain in islice(reversed(self._strains.items()), self._config.quorum):
            last, gap = self.reporters.get(other, (-inf, 0.0))
            if other != site and now - last <= SILENCE * max(gap, own_gap, self._cycle):
                strained.append(strain > self._config.alarm / 4)
        return 2 * sum(strained) <= len(strained)

    def change(self, model_rows: float) -> tuple[float, tuple[int, ...]] | None:
        """If the sites that get labels agree that the concept has changed: by when, and some that saw it."""
        if not self.alert:
            return None
        self.alert = False
        config, reports = self._config, [*map(Testimony._make, sorted(self._reports))]
        # A false alarm costs more, and has more chances, the more rows there are.
        alarm = log(max(model_rows, config.test_rows / 2)) + config.alarm_margin
        votes, start = _likeliest_start(reports, config.vote * alarm)
        earlier, run = reports[:start], reports[start:]
        if sum(report.evidence for report in run) < alarm:
            return None
        active = self._active(earlier)
        heard = len({report.site for report in run})
        if active > 1 and (votes < alarm or 2 * heard <= min(active, config.quorum)):
            return None
        onset, witnesses = _onset(earlier, run, config.vote * alarm, votes)
        return onset, witnesses[: config.quorum]

    def _active(self, earlier: list[Testimony]) -> int:
        """How many sites get labels: all but those that were silent while others streamed."""
        if len(earlier) < self._config.quorum:
            return len(self.reporters)
        patience, streamed = self._config.patience * self._cycle, earlier[-self._config.quorum].stamp
        return sum(last + max(patience, SILENCE * gap) >= streamed for last, gap in self.reporters.values())


def _likeliest_start(reports: list[Testimony], vote: float) -> tuple[float, int]:
    """The most evidence that any run of the latest reports has, with `vote` at most from each site."""
    sums: dict[int, float] = {}
    votes, best = 0.0, (0.0, 0)
    for at in range(len(reports) - 1, -1, -1):
        _, site, evidence, _ = reports[at]
        before = sums.get(site, 0.0)
        sums[site] = after = before + evidence
        votes += min(max(after, -vote), vote) - min(max(before, -vote), vote)
        votes += 1e-6 * evidence  # to break ties
        if evidence > 0:
            best = max(best, (votes, at))
    return best


def _onset(
    earlier: list[Testimony], run: list[Testimony], vote: float, votes: float
) -> tuple[float, tuple[int, ...]]:
    """The first witnesses may be so by chance, and rows from before the change would be ruinous.

    So this is the median of the witnesses' onsets, and no earlier than any in the run's first part.
    """
    shares: dict[int, float] = {}
    onsets: dict[int, float] = {}
    floor = max((report.onset for report in earlier), default=-inf)
    for _, site, evidence, onset in run:
        if evidence > 0:
            shares[site] = min(shares.get(site, 0.0) + evidence, vote)
            onsets.setdefault(site, onset)
        if sum(shares.values()) < 0.4 * votes:
            floor = max(floor, onset)
    witnesses = sorted(onsets, key=onsets.__getitem__)
    so_far = np.cumsum([shares[site] for site in witnesses])
    median = witnesses[int(so_far.searchsorted(0.49 * so_far[-1]))]
    # Late labels tell of a time before that of their site's last report, so the reports' order says nothing.
    late = any(report.site == median and report.onset > onsets[median] for report in earlier)
    return onsets[median] if late else max(onsets[median], floor), tuple(witnesses)
