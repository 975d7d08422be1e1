"""Whether a run of a site's rows conflicts with the shared model, beside the site's earlier rows."""

from dataclasses import replace
from enum import Enum, auto

import msgspec
import numpy as np

from peer.drift import conflict
from peer.drift.conflict import MIN_REFERENCE, Reference, Scored
from peer.drift.joint_fit import one_model_fits
from peer.learning.dependence import repeats
from peer.learning.model import Floats, Labels
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.novelty import are_counters, is_worse_than_like_rows, share_a_value
from peer.protocol.challenger.site_rows import Selection, SiteRows

Runs = list[tuple[int, int]]

LONGEST_HOLIDAY = 4.5 * 86_400  # seconds, as at Easter


class Chart(msgspec.Struct, array_like=True):
    """A CUSUM chart that looks for the start of a run of conflicting rows or, in one, for its end."""

    total: float = 0.0
    mark: int = 0  # the number of the row at which the total last left zero
    run: int | None = None  # that of the first row of the run that is going on
    released: bool = False  # the operator has overruled that run
    spared: bool = False  # it may be a holiday of all sites, so its rows are shared

    @property
    def holds(self) -> bool:
        return self.run is not None and not (self.released or self.spared)


class Conflict(Enum):
    """Whether some rows conflict with the model."""

    NO = auto()
    DOUBTFUL = auto()  # they do, but they share a value such as a weekday, and so may be a holiday's
    YES = auto()


def score(rows: Selection, reference: Reference) -> Scored:
    return reference.score(rows.features, rows.labels, rows.relative_weights)


class RunTest:
    def __init__(self, rows: SiteRows, config: Config) -> None:
        self._rows, self._config = rows, config

    def judge(self, start: int, end: int, reference: Reference, before: int | None = None) -> Conflict:
        """Beside the rows before the number `before`, or else `start`."""
        past, shares = self._rows.select(0, start if before is None else before), reference.shares
        suspects, earlier = self._sides(start, end, past, reference)
        if not conflict.has_lost_use(suspects, earlier, shares):
            return Conflict.NO
        moved = self.without_counters(conflict.excusing_features(suspects, earlier), end)
        if moved.any():
            sample = score(past.sample(self._config.test_rows), reference)
            if not is_worse_than_like_rows(suspects, sample, moved, shares):
                return Conflict.NO
        if one_model_fits(suspects, earlier, shares):
            return Conflict.NO
        return Conflict.DOUBTFUL if moved.any() else Conflict.YES

    def may_be_holiday(self, chart: Chart, end: int, reference: Reference) -> bool:
        """Whether the chart's run, of rows before `end`, may yet prove to be one."""
        rows = self._rows
        run, past = rows.select(chart.run or 0, end, held=True), rows.select(0, chart.run or 0)
        if chart.released or not len(run):
            return False
        third = min(max(len(run) // 3, 2 * MIN_REFERENCE), len(run))
        # Its first third shares a weekday for four days, also in rows that are replayed without their times.
        if np.ptp(rows.times(run.places)) < LONGEST_HOLIDAY and 2 * len(run) < len(past):
            sides = self._sides(run.numbers[0], run.numbers[third - 1] + 1, past, reference)
            moved = self.without_counters(conflict.excusing_features(*sides), end)
            if moved.any() and share_a_value(*sides, moved):
                return True
        # A chart is slow to see a run's end. Ordinary days must not make a holiday seem too long.
        return chart.spared and (
            chart.total > 0 or self.judge(run.numbers[-third], end, reference, chart.run) is Conflict.NO
        )

    def recheck(self, runs: Runs, reference: Reference) -> Runs:
        """Those of these runs that conflict with the model as it is now."""
        reference = self.discounted(reference, runs[0][0], self._rows.bookmark.screened)
        return [run for run in runs if self.judge(*run, reference) is not Conflict.NO]

    def is_foreign(self, end: int, reference: Reference) -> bool:
        """Whether all the rows before `end` conflict. They may have been shared before there was a model."""
        reference = self.discounted(reference, end, end)
        rows = score(self._rows.select(0, end).sample(self._config.test_rows), reference)
        ratios = conflict.evidence(rows, reference.shares) / reference.repeats
        suspect = float(ratios @ rows.weights) > self._config.alarm and reference.is_of_use(rows)
        return suspect and self.judge(0, end, reference) is Conflict.YES

    def blame(self, run: tuple[int, int], reference: Reference) -> Floats:
        rows = self._rows.select(*run, held=True)[-self._config.test_rows :]
        return conflict.blame(score(rows, reference), reference.model)

    def discounted(self, reference: Reference, start: int, end: int) -> Reference:
        """For rows that depend on their neighbours as much as those before the number `start` do.

        A change would make the suspects, from there to `end`, seem alike. They count only if the earlier
        rows are worth so few that the model may know them by heart.
        """
        model, loss, earlier = reference.model, reference.loss, self._rows.select(0, start)

        def among(rows: Selection) -> float:
            rows = rows[-2 * self._config.test_rows :]
            return repeats(model, loss, rows.features, loss.targets(rows.labels))

        found = among(earlier)
        if len(earlier) < found * self._config.test_rows / 4:
            found = max(found, among(self._rows.select(0, end, held=True)))
        return replace(reference, repeats=found)

    def without_counters(self, moved: Labels, end: int) -> Labels:
        """A counter always moves, so it explains nothing."""
        if not moved.any():
            return moved
        rows = self._rows.select(0, end, held=True)
        times = self._rows.times(rows.places)
        # The later half of the time, since the first may hold a backfill that came all at once.
        later = rows[times >= (times.min() + times.max()) / 2].thinned(self._config.test_rows)
        kept = moved.copy()
        kept[moved] = ~are_counters(later.features[:, moved], self._rows.times(later.places))
        return kept

    def _sides(self, start: int, end: int, past: Selection, reference: Reference) -> tuple[Scored, Scored]:
        """Samples of these rows and of the last `past` ones, so that a sorted file changes by degrees."""
        size = self._config.test_rows
        suspects, earlier = self._rows.select(start, end, held=True), past[-max(8 * size, end - start) :]
        return score(suspects.sample(size), reference), score(earlier.sample(size), reference)
