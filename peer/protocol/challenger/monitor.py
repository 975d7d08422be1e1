"""What a peer makes of all sites' reports."""

from collections import deque

from peer.protocol.challenger.config import Config
from peer.protocol.challenger.gradual import LagDetector
from peer.protocol.challenger.report import SiteReport
from peer.protocol.challenger.sudden import JumpDetector


class Monitor:
    def __init__(self, config: Config, cycle: float) -> None:
        self.jump, self.lag = JumpDetector(config, cycle), LagDetector(config)
        self.model_rows = 0.0  # as last solved
        self.rows = 0.0  # reported, in all
        self.residuals: deque[tuple[tuple[float, ...], float]] = deque(maxlen=8)  # the latest, and their rows
        self._config = config
        self._errors = self._scored = 0.0  # fading sums

    def restart(self) -> None:
        """A new concept has begun."""
        self.jump.restart()
        self.lag = LagDetector(self._config)

    def take(self, site: int, stamp: float, report: SiteReport) -> None:
        onset_age, evidence, excused, error, rows, pull, square, residuals = report
        self.jump.take(stamp, site, evidence, stamp - onset_age, excused)
        self.lag.take(rows, pull, square, self.model_rows)
        if residuals:
            self.residuals.append((residuals, rows))
        self.rows += rows
        keep = 1 / (1 + rows / self._config.test_rows)
        self._errors, self._scored = keep * self._errors + error * rows, keep * self._scored + rows

    @property
    def error(self) -> float | None:
        """Of the shared model on the latest rows, before it learned them."""
        return min(max(self._errors / self._scored, 0.0), 1.0) if self._scored else None
