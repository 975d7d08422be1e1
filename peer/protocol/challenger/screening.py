"""A site tests its new rows on the shared model before it shares them, and holds those that conflict."""

from dataclasses import dataclass

import msgspec
import numpy as np

from peer.drift import conflict
from peer.drift.conflict import MIN_REFERENCE, Reference, Scored
from peer.learning.model import Floats, Model
from peer.learning.sampling import resample
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.novelty import (
    EXPLAINS_ERRORS,
    EXPLAINS_PULL,
    Novelty,
    novelty_of,
)
from peer.protocol.challenger.pulls import calibration, class_means, excess_pull, pulls_along
from peer.protocol.challenger.runs import Chart, Conflict, Runs, RunTest, score
from peer.protocol.challenger.site_rows import Selection, SiteRows


@dataclass(slots=True)
class Screening:
    chart: Chart
    held: Runs
    evidence: float  # in nats, that the rule has changed
    excused: bool  # whether something else may explain that evidence, so that it is no vote for a drift
    onset: float  # the time by which it had
    rows: float
    errors: float
    lag: tuple[float, float]  # the sum of the rows' pulls along the model's motion, and of their squares
    residuals: Floats  # summed over the rows
    ordered: bool  # whether classes have taken over or gone, as in a file that is sorted by its labels


class Screener:
    def __init__(self, rows: SiteRows, config: Config) -> None:
        self._rows, self._config, self._test = rows, config, RunTest(rows, config)

    def screen(
        self, end: int, chart: Chart, reference: Reference, motion: Model | None, others_agree: bool
    ) -> Screening:
        """Test the unscreened rows before the number `end`. `motion` is the way that the weights move.

        A doubtful run is held only while `others_agree` with the model: a holiday would strain them too.
        Else it is spared. Either way, it is a vote for a drift once it is too long for a holiday.
        """
        rows, config, shares = self._rows, self._config, reference.shares
        start = rows.bookmark.screened
        unsuspected = chart.run if chart.run is not None else chart.mark if chart.total > 0 else start
        reference = self._test.discounted(reference, unsuspected, end)
        held = [run for run in rows.bookmark.held if run[0] != chart.run]
        new, earlier = (
            rows.select(start, end, held=True),
            rows.select(0, start if chart.run is None else chart.run),
        )
        first, labels = int(new.places[0]), new.strata
        starts = rows.group_starts(first, first + len(new))
        ratios, pulls, errors, residuals = [], [], 0.0, np.zeros(len(reference.model.weights))
        for block in new.blocks(reference.model.width):
            scored = score(block, reference)
            ratios.append(conflict.evidence(scored, shares))
            errors += np.count_nonzero(scored.wrong)
            residuals += scored.residuals.sum(axis=0)
            pulls.append(pulls_along(motion, block, scored))
        ratio, pull = np.concatenate(ratios), np.concatenate(pulls)

        # Only a change counts: not how this site has always differed, nor a model still converging.
        # The sample is drawn afresh each time, or its error would add up over the reports.
        sample = earlier.sample(config.test_rows, salt=start)
        past = score(sample, reference)
        if not reference.is_of_use(max(past, scored, key=len)):
            ratio = np.minimum(ratio, 0)
        novelty, balance = Novelty(0), np.zeros(len(past))
        if len(earlier) >= MIN_REFERENCE:
            usual = class_means(np.exp(conflict.evidence(past, shares)), past.labels, len(shares))
            ratio -= np.log(usual.clip(1))[labels]
            novelty, balance = self._compare_inputs(new, end, sample, past, reference)
        if reference.repeats > 1 and not scored.is_wild:  # wild rows are no chance, however alike they are
            ratio /= reference.repeats
        if reference.known.sum() < 2:
            novelty |= Novelty.RULE
        if not start:
            novelty |= Novelty.SITE
        lag, variance = excess_pull(pull, labels, pulls_along(motion, sample, past), past.labels, balance)

        by_group, chart = np.add.reduceat(ratio, starts), msgspec.structs.replace(chart)
        spared_run = chart.run if chart.spared else None
        numbers = np.append(new.all_numbers[first + starts], end).tolist()
        cleared = self._follow(chart, by_group.tolist(), numbers, held, reference, others_agree)

        # The mean of the likelihood ratios for a change at each group is itself one.
        tails = by_group[::-1].cumsum()[::-1]
        best = int(tails.argmax())
        evidence = float(tails[best] + np.log(np.exp(tails - tails[best]).mean()))
        excused = cleared or bool(novelty & EXPLAINS_ERRORS)
        if chart.run is not None:
            evidence, excused = 0.0, self._test.may_be_holiday(chart, end, reference)
            best = 0 if chart.run <= start else numbers.index(chart.run)
            # The last site to leave a holiday finds that the others agree, but so do its own new rows.
            chart.spared = excused and (not others_agree or (chart.spared and bool(tails[0] < 0)))
            held += [(chart.run, end)] * chart.holds
        since = spared_run if spared_run is not None and spared_run == chart.run else numbers[best]
        onset = self._end_of_group(since, end)
        quiet = novelty & EXPLAINS_PULL or chart.run is not None or len(held) > len(rows.bookmark.held)
        return Screening(
            chart,
            held,
            evidence,
            excused,
            onset,
            len(new),
            errors,
            (0.0, 0.0) if quiet else (lag / reference.repeats, variance / reference.repeats),
            residuals * (chart.run is None),
            Novelty.CLASSES in novelty,
        )

    def _end_of_group(self, start: int, end: int) -> float:
        """The time of the last row of the first group among the rows with these numbers."""
        rows = self._rows
        first, last = rows.place(start), rows.place(end)
        return float(rows.times(first + np.append(rows.group_starts(first, last), last - first)[1] - 1))

    def _compare_inputs(
        self, new: Selection, end: int, sample: Selection, past: Scored, reference: Reference
    ) -> tuple[Novelty, Floats]:
        """What is new beside a `sample` of earlier rows, scored as `past`; and its `calibration`."""
        latest = self._rows.select(0, end, held=True)[-max(2 * MIN_REFERENCE, len(new)) :]
        recent = score(latest.thinned(self._config.test_rows), reference)
        # A sample has more than their share of the rare classes.
        typical = past.at(resample(sample.weights, len(sample)))
        moved = self._test.without_counters(conflict.moved_features(recent, typical), end)
        novelty = novelty_of(new.strata, recent, typical, moved, reference.youth)
        if not moved.any() and len(new) < len(latest):  # a new day shows first in the last few rows
            last = recent.at(np.arange(len(recent))[-MIN_REFERENCE:])
            if self._test.without_counters(conflict.moved_features(last, typical), end).any():
                novelty |= Novelty.INPUTS
        if not moved.any() or Novelty.RANGE in novelty:
            return novelty, np.zeros(len(past))
        return novelty, calibration(
            recent.features[-len(new) :, moved], past.features[:, moved], sample.weights
        )

    def _follow(
        self,
        chart: Chart,
        ratios: list[float],
        numbers: list[int],
        held: Runs,
        reference: Reference,
        others_agree: bool,
    ) -> bool:
        """Run the chart over some groups, and add runs that end to `held`. True if one was no conflict."""
        alarm, cleared = self._config.alarm, False
        for at, ratio in enumerate(ratios):
            if chart.total <= 0:
                # The group in which a run ends may still have some of its rows.
                chart.total, chart.mark = 0.0, numbers[at + (chart.run is not None)]
            chart.total += ratio if chart.run is None else -ratio
            if chart.total <= alarm:
                continue
            if chart.run is None:
                # Judge by as much of the run as is here, and by no more than a test looks at.
                ahead = np.cumsum([0.0, *ratios[at + 1 : at + self._config.test_rows]])
                found = self._test.judge(chart.mark, numbers[at + 1 + int(ahead.argmax())], reference)
                if found is Conflict.NO:
                    cleared = True
                else:
                    chart.run, chart.spared = chart.mark, found is Conflict.DOUBTFUL and not others_agree
            elif chart.mark == numbers[at + 1] or Conflict.NO is self._test.judge(
                chart.mark, numbers[at + 1], reference, chart.run
            ):
                held += [(chart.run, chart.mark)] * chart.holds
                cleared |= chart.spared
                chart.run, chart.released, chart.spared = None, False, False
            chart.total = 0.0
        return cleared
