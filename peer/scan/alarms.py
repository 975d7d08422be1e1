"""From an alarm of the CUSUM charts to a drift: the errors must have changed, and the rule be why."""

import numpy as np

from peer.drift import cusum
from peer.drift.comparison import Predictions
from peer.drift.ddm import SKIPPED
from peer.learning.dependence import correlation_time
from peer.learning.model import Floats
from peer.scan.associations import without_strays
from peer.scan.bayes import count, score
from peer.scan.buffer import HistoryBuffer
from peer.scan.confirm import Verdict, judge
from peer.scan.locate import locate
from peer.scan.noise import beyond_noise

SUSPECT = 7.0  # times the charts' threshold: the Bayes factor at which the errors have surely changed
EVIDENCE = 4.0  # nats that it was the rule that changed them, for a concept's first suspect
MIN_RUNS = 30  # of errors, before their usual length is known
CONTEXT, MIN_CONTEXT = 6, 2000  # an alarm's window has so many rows before the rise for each within it
REST = 8  # rows after a dismissed alarm in which no other is raised, at least


class AlarmCheck:
    """For a concept that begins at `start`, and whose rows before `earliest` are already scored."""

    def __init__(self, buffer: HistoryBuffer, start: int, earliest: int) -> None:
        self.armed_from = earliest
        self.first = earliest  # of the rows on which the last alarm was checked
        self._dismissed = 0.0  # changes in the errors that had some other cause
        self._buffer, self._start, self._earliest = buffer, start, earliest

    def check(self, alarm: int, since: int, statistics: Floats) -> Verdict | None:
        """The drift behind a rise from `since` to `alarm`. `statistics` are the concept's up to there."""
        stop, self.armed_from = alarm + 1, alarm + REST
        first = max(self._earliest, stop - self._buffer.reach, _window_start(self._start, since, alarm))
        self.first = first
        rows = self._buffer.rows(first, stop)
        within = count(*rows, len(statistics))
        scored = score(without_strays(statistics - within, within), *rows)
        split, bar = locate(*scored), np.log(SUSPECT * cusum.threshold(float(stop - self._start)))
        if split.evidence <= bar:
            return None
        usual, share = scored.correct[: split.row], 0.0  # of the evidence that is needed
        time = correlation_time(usual[usual != SKIPPED] * 1.0)  # errors that come in runs say less
        if split.evidence > bar * time and (time == 1 or split.row > MIN_RUNS * time):
            # The k-th suspect needs k squared times the odds, which bounds the chance of any false drift.
            needed = EVIDENCE + 2 * np.log1p(self._dismissed)
            predicted = Predictions(scored.predicted, split.bands, needed)
            window = self._buffer.window(first, stop)
            verdict = beyond_noise(window, judge(window, split.row, predicted), needed)
            share = verdict.evidence / needed
            if share > 1:
                return verdict._replace(row=first + verdict.row)
        # A near miss is soon tried again, and hardly counts against the next try.
        shortfall = 1 - max(share, 0)
        self._dismissed += shortfall
        self.armed_from += int(shortfall * (stop - first - split.row) / 2)
        return None


def _window_start(start: int, since: int, alarm: int) -> int:
    """Early enough to show the usual errors, yet leaving rows of the concept to learn from."""
    context = max(CONTEXT * (alarm - since), MIN_CONTEXT)
    return max(since - context, (start + since) // 2, start + (alarm - start) // 8)
