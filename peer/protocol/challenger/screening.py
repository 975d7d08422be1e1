"""A site tests its new rows on the shared model before it shares them, and holds those that conflict."""

from dataclasses import dataclass

import msgspec
import numpy as np

from peer.drift import conflict
from peer.drift.conflict import MIN_REFERENCE, Reference, Scored
from peer.drift.joint_fit import one_model_fits
from peer.learning.model import Floats, Model
from peer.learning.sampling import resample
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.novelty import EXPLAINS_ERRORS, EXPLAINS_PULL, Novelty, novelty_of
from peer.protocol.challenger.pulls import calibration, class_means, excess_pull, pulls_along
from peer.protocol.challenger.site_rows import Selection, SiteRows

Runs = list[tuple[int, int]]


class Chart(msgspec.Struct, array_like=True):
    """A CUSUM chart that looks for the start of a run of conflicting rows or, in one, for its end."""

    total: float = 0.0
    mark: int = 0  # the number of the row at which the total last left zero
    run: int | None = None  # that of the first row of the run that is going on
    released: bool = False  # the operator has overruled that run


@dataclass(slots=True)
class Screening:
    chart: Chart
    held: Runs
    evidence: float  # in nats, that the rule has changed
    onset: float  # the time by which it had
    rows: float
    errors: float
    lag: tuple[float, float]  # the sum of the rows' pulls along the model's motion, and of their squares
    residuals: Floats  # summed over the rows
    ordered: bool  # whether classes have taken over or gone, as in a file that is sorted by its labels


class Screener:
    def __init__(self, rows: SiteRows, config: Config) -> None:
        self._rows, self._config = rows, config

    def screen(self, end: int, chart: Chart, reference: Reference, motion: Model | None) -> Screening:
        """Test the unscreened rows before the number `end`. `motion` is the way that the weights move."""
        rows, config, shares = self._rows, self._config, reference.shares
        start = rows.bookmark.screened
        new, earlier = (
            rows.select(start, end, held=True),
            rows.select(0, start if chart.run is None else chart.run),
        )
        first, labels = int(new.places[0]), new.strata
        starts = rows.group_starts(first, first + len(new))
        ratios, pulls, errors, residuals = [], [], 0.0, np.zeros(len(reference.model.weights))
        for block in new.blocks(reference.model.width):
            scored = self._score(block, reference)
            ratios.append(conflict.evidence(scored, shares))
            errors += np.count_nonzero(scored.wrong)
            residuals += scored.residuals.sum(axis=0)
            pulls.append(pulls_along(motion, block, scored))
        ratio, pull = np.concatenate(ratios), np.concatenate(pulls)

        # Only a change counts: not how this site has always differed, nor a model still converging.
        # The sample is drawn afresh each time, or its error would add up over the reports.
        sample = earlier.sample(config.test_rows, salt=start)
        past = self._score(sample, reference)
        if not reference.is_of_use(max(past, scored, key=len)):
            ratio = np.minimum(ratio, 0)
        novelty, balance = Novelty(0), np.zeros(len(past))
        if len(earlier) >= MIN_REFERENCE:
            usual = class_means(np.exp(conflict.evidence(past, shares)), past.labels, len(shares))
            ratio -= np.log(usual.clip(1))[labels]
            novelty, balance = self._compare_inputs(new, end, sample, past, reference)
        if reference.known.sum() < 2:
            novelty |= Novelty.RULE
        if not start:
            novelty |= Novelty.SITE
        lag = excess_pull(pull, labels, pulls_along(motion, sample, past), past.labels, balance)

        by_group, chart = np.add.reduceat(ratio, starts), msgspec.structs.replace(chart)
        held = [run for run in rows.bookmark.held if run[0] != chart.run]
        numbers = np.append(new.all_numbers[first + starts], end).tolist()
        cleared = self._follow(chart, by_group.tolist(), numbers, held, reference)

        # The mean of the likelihood ratios for a change at each group is itself one.
        tails = by_group[::-1].cumsum()[::-1]
        best = int(tails.argmax())
        evidence = float(tails[best] + np.log(np.exp(tails - tails[best]).mean()))
        if chart.run is not None:
            evidence = 0.0
            best = 0 if chart.run <= start else numbers.index(chart.run)
        elif cleared or novelty & EXPLAINS_ERRORS:
            evidence = min(evidence, 0.0)
        last_of_best = (starts[best + 1] if best + 1 < len(starts) else len(new)) - 1
        onset = float(rows.times(first + last_of_best))
        quiet = novelty & EXPLAINS_PULL or chart.run is not None or len(held) > len(rows.bookmark.held)
        return Screening(
            chart,
            held,
            evidence,
            onset,
            len(new),
            errors,
            (0.0, 0.0) if quiet else lag,
            residuals * (chart.run is None),
            Novelty.CLASSES in novelty,
        )

    def recheck(self, runs: Runs, reference: Reference) -> Runs:
        """Those of these runs that conflict with the model as it is now."""
        return [run for run in runs if self._conflicts(*run, reference)]

    def is_foreign(self, end: int, reference: Reference) -> bool:
        """Whether all the rows before `end` conflict. They may have been shared before there was a model."""
        rows = self._score(self._rows.select(0, end).sample(self._config.test_rows), reference)
        ratios = conflict.evidence(rows, reference.shares)
        suspect = float(ratios @ rows.weights) > self._config.alarm and reference.is_of_use(rows)
        return suspect and self._conflicts(0, end, reference)

    def blame(self, run: tuple[int, int], reference: Reference) -> Floats:
        rows = self._rows.select(*run, held=True)[-self._config.test_rows :]
        return conflict.blame(self._score(rows, reference), reference.model)

    def _compare_inputs(
        self, new: Selection, end: int, sample: Selection, past: Scored, reference: Reference
    ) -> tuple[Novelty, Floats]:
        """What is new beside a `sample` of earlier rows, scored as `past`; and its `calibration`."""
        latest = self._rows.select(0, end, held=True)[-max(2 * MIN_REFERENCE, len(new)) :]
        recent = self._score(latest.thinned(self._config.test_rows), reference)
        # A sample has more than their share of the rare classes.
        typical = past.at(resample(sample.weights, len(sample)))
        moved = conflict.moved_features(recent, typical)
        novelty = novelty_of(new.strata, recent, typical, moved, reference.youth)
        if not moved.any() or Novelty.RANGE in novelty:
            return novelty, np.zeros(len(past))
        return novelty, calibration(
            recent.features[-len(new) :, moved], past.features[:, moved], sample.weights
        )

    def _follow(
        self, chart: Chart, ratios: list[float], numbers: list[int], held: Runs, reference: Reference
    ) -> bool:
        """Run the chart over some groups, and add the runs to `held`. True if one was no conflict."""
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
                if self._conflicts(chart.mark, numbers[at + 1 + int(ahead.argmax())], reference):
                    chart.run = chart.mark
                else:
                    cleared = True
            elif chart.mark == numbers[at + 1] or not self._conflicts(
                chart.mark, numbers[at + 1], reference, chart.run
            ):
                held += [] if chart.released else [(chart.run, chart.mark)]
                chart.run, chart.released = None, False
            chart.total = 0.0
        if chart.run is not None and not chart.released:
            held.append((chart.run, numbers[-1]))
        return cleared

    def _conflicts(self, start: int, end: int, reference: Reference, before: int | None = None) -> bool:
        """Beside the rows before the number `before`, or else `start`."""
        size = self._config.test_rows
        suspects = self._score(self._rows.select(start, end, held=True).sample(size), reference)
        # The rows just before, so that a file that is sorted by a column changes only by degrees.
        earlier = self._rows.select(0, start if before is None else before)[-max(8 * size, end - start) :]
        both = suspects, self._score(earlier.sample(size), reference), reference.shares
        return conflict.conflicts(*both) and not one_model_fits(*both)

    @staticmethod
    def _score(rows: Selection, reference: Reference) -> Scored:
        return reference.score(rows.features, rows.labels, rows.relative_weights)
