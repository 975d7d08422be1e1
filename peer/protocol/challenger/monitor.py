"""What a peer makes of all sites' reports: whether the concept has jumped, or is moving."""

import struct
from collections import deque
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from peer.learning.model import Floats
from peer.protocol.challenger.config import Config

_BODY = struct.Struct("<f2e3f")
HISTORY = 256  # reports
QUORUM = 10  # sites that speak for any larger cluster
ERROR_WINDOW = 400  # rows
import os

TREND = float(os.environ.get("TREND", 1.5))
EXT = float(os.environ.get("EXT", 1))


class SiteReport(NamedTuple):
    """How the shared model did on a site's latest rows, before it learned them."""

    onset_age: float  # seconds before the report by which the rule had changed, if it has
    evidence: float  # in nats, that it has
    error: float
    rows: float
    lag: float  # the sum of the rows' pulls along the model's motion,
    lag_square: float  # and of their squares; 0 if the rows say nothing of a lag
    residuals: tuple[float, ...] = ()  # their sums, for each output; none where they would show labels

    @classmethod
    def unpack(cls, body: bytes, outputs: int) -> "SiteReport":
        numbers = _BODY.unpack_from(body)
        residuals = struct.unpack(f"<{outputs}f", body[_BODY.size :]) if len(body) > _BODY.size else ()
        report = cls._make((*numbers, residuals))
        if not (
            sum(map(abs, numbers + residuals)) < 1e15
            and report.rows >= 1
            and min(report.onset_age, report.lag_square) >= 0
        ):
            raise ValueError("not a report")
        return report

    def pack(self) -> bytes:
        return _BODY.pack(*self[:-1]) + struct.pack(f"<{len(self.residuals)}f", *self.residuals)


class Monitor:
    def __init__(self, config: Config, cycle: float) -> None:
        self.overdue = 0.0  # the share of the rows that should have gone
        self.reporters: dict[int, tuple[float, float]] = {}  # by site: its latest report, and its usual gap
        self.rows = 0.0  # reported, in all
        self.residuals: deque[tuple[tuple[float, ...], float]] = deque(maxlen=8)  # the latest, and their rows
        self._config, self._cycle = config, cycle
        self._errors = self._scored = 0.0  # fading sums
        self.restart()

    def restart(self) -> None:
        """A new concept has begun."""
        self._reports: deque[tuple[float, int, float, float]] = deque(maxlen=HISTORY)
        self._suspicion = self._lag = self.overdue = 0.0
        self._past: Floats | None = None  # the shared weights, averaged over the last of their rows
        self._rows_since = 0.0
        self._pull = self._pulls = self._pull_rows = 0.0  # fading sums of pulls, their squares, and rows
        self._drifting_until = 0.0  # rows
        self._alert = False

    def take(self, site: int, stamp: float, report: SiteReport, model_rows: float) -> None:
        config = self._config
        onset_age, evidence, error, rows, lag, lag_square, residuals = report
        if residuals:
            self.residuals.append((residuals, rows))
        self.rows += rows
        last, gap = self.reporters.get(site) or (stamp, 0.0)
        self.reporters[site] = stamp, stamp - last if stamp - last > gap else 0.9 * gap
        self._reports.append((stamp, site, evidence, stamp - onset_age))
        if evidence > 0:
            self._suspicion = min(self._suspicion + evidence, 4 * config.alarm)
            self._alert |= self._suspicion >= config.vote * config.alarm
        elif self._suspicion:
            self._suspicion = max(self._suspicion + evidence, 0.0)

        keep = ERROR_WINDOW / (ERROR_WINDOW + rows)
        self._errors, self._scored = keep * self._errors + error * rows, keep * self._scored + rows
        self._rows_since += rows
        if lag_square:
            # A CUSUM for a pull of two standard errors over as many rows as the model has.
            window = model_rows if model_rows > rows else rows
            keep = window / (window + TREND * rows)
            self._pull, self._pulls = keep * self._pull + lag, keep * self._pulls + lag_square
            self._pull_rows = keep * self._pull_rows + rows
            step = 2 * lag / sqrt(window * self._pulls / self._pull_rows) - 2 * rows / window
            total = self._lag + min(step, config.lag_alarm / 2)
            if total > config.lag_alarm:
                self.overdue += config.forgetting * (total - config.lag_alarm)
                total, self._drifting_until = config.lag_alarm, self.rows + 2 * window
            self._lag = total if total > 0 else 0.0

    @property
    def error(self) -> float | None:
        return min(max(self._errors / self._scored, 0.0), 1.0) if self._scored else None

    def disregard(self, site: int) -> None:
        """An excluded site has no say, or its vote could pass for that of the only site with labels."""
        self.reporters.pop(site, None)
        self._reports = deque((report for report in self._reports if report[1] != site), HISTORY)

    def follow(self, weights: Floats, rows: float) -> None:
        if self._past is None or self._past.shape != weights.shape:
            self._past = weights
        self._past = self._past + min(1.0, 2.5 * self._rows_since / (rows + 1)) * (weights - self._past)
        self._rows_since = 0.0

    def motion(self, weights: Floats) -> Floats | None:
        """The unit vector along which the weights have been turning."""
        if self._past is None:
            return None
        motion = weights - self._past
        motion -= weights * (np.vdot(motion, weights) / (np.vdot(weights, weights) + 1e-12))
        size = sqrt(np.vdot(motion, motion))
        return motion / size if size > 1e-6 else None

    def trend(self, weights: Floats) -> Floats | None:
        """While the concept moves, the Newton step by which the latest rows are ahead of the weights."""
        if self.rows >= self._drifting_until or self._pull <= 0 or (motion := self.motion(weights)) is None:
            return None
        return motion * min(EXT * self._pull / self._pulls, 0.4 * sqrt(np.vdot(weights, weights)))

    def change(self, model_rows: float) -> tuple[float, tuple[int, ...]] | None:
        """If the sites that get labels agree that the concept has changed: by when, and some that saw it."""
        if not self._alert:
            return None
        self._alert = False
        config, reports = self._config, sorted(self._reports)
        # A false alarm costs more, and has more chances, the more rows there are.
        alarm = log(max(model_rows, 200)) + config.alarm_margin
        vote = config.vote * alarm
        sums: dict[int, float] = {}
        votes = uncapped = 0.0
        best = (0.0, 0, 0, 0.0)
        for at in range(len(reports) - 1, -1, -1):
            _, site, evidence, _ = reports[at]
            before = sums.get(site, 0.0)
            sums[site] = after = before + evidence
            votes += min(max(after, -vote), vote) - min(max(before, -vote), vote)
            uncapped += evidence
            if evidence > 0:
                best = max(best, (votes + 1e-6 * uncapped, at, len(sums), uncapped))
        votes, at, sites, uncapped = best
        if uncapped < alarm:
            return None
        active = self._active(reports[max(at - 1, 0)][0])
        if active > 1 and (votes < alarm or 2 * sites <= min(active, QUORUM)):
            return None
        # The earliest witnesses may be so by chance, and rows from before the change would be ruinous.
        # So the onset is the median of theirs, and no earlier than any in the run's first part.
        shares: dict[int, float] = {}
        onsets: dict[int, float] = {}
        floor = max((report[3] for report in reports[:at]), default=-inf)
        for _, site, evidence, onset in reports[at:]:
            if evidence > 0:
                shares[site] = min(shares.get(site, 0.0) + evidence, vote)
                onsets.setdefault(site, onset)
            if sum(shares.values()) < 0.4 * votes:
                floor = max(floor, onset)
        witnesses = sorted(onsets, key=onsets.__getitem__)
        so_far = np.cumsum([shares[site] for site in witnesses])
        median = onsets[witnesses[int(so_far.searchsorted(0.49 * so_far[-1]))]]
        return max(median, floor), tuple(witnesses[:QUORUM])

    def _active(self, time: float) -> int:
        """How many sites were getting labels at that time, or have since."""
        patience = self._config.patience * self._cycle
        return sum(last + max(patience, 4 * gap) >= time for last, gap in self.reporters.values())
