"""A site tests its new rows on the shared model before it shares them, and holds those that conflict."""

from dataclasses import dataclass
from enum import Flag, auto

import msgspec
import numpy as np

from peer.drift import conflict
from peer.drift.conflict import MIN_REFERENCE, Reference, Scored
from peer.drift.joint_fit import one_model_fits
from peer.learning.model import Floats, Labels, Model
from peer.learning.sampling import resample
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.site_rows import Selection, SiteRows

HEAP = 4  # times a class's usual number of rows

Runs = list[tuple[int, int]]


class Novelty(Flag):
    """What is new to the model in some rows. A model that has yet to learn it is no sign of a drift."""

    RULE = auto()  # it knows only one class so far
    SITE = auto()  # these are the site's first rows
    RANGE = auto()  # a column has a new range or category
    CLASSES = auto()  # classes have taken over or gone, as in a file that is sorted by its labels
    HEAP = auto()  # late labels of one class have come, and the model knows only the others of their period
    SPOILT = auto()  # a column is wild or emptied


# A spoilt column's errors still count: at most sites at once, it is a change that all must follow.
EXPLAINS_ERRORS = ~Novelty.SPOILT
# The pull is compared with that of the site's earlier rows of the same class.
EXPLAINS_PULL = ~(Novelty.SITE | Novelty.HEAP)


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
            pulls.append(_pulls(block, scored, motion))
        ratio, pull = np.concatenate(ratios), np.concatenate(pulls)

        # Only a change counts: not how this site has always differed, nor a model still converging.
        # The sample is drawn afresh each time, or its error would add up over the reports.
        sample = earlier.sample(config.test_rows, salt=start)
        past = self._score(sample, reference)
        if not reference.is_of_use(max(past, scored, key=len)):
            ratio = np.minimum(ratio, 0)
        lag = _lag(pull, labels, _pulls(sample, past, motion), past.labels)
        if len(earlier) >= MIN_REFERENCE:
            usual = _class_means(np.exp(conflict.evidence(past, shares)), past.labels, len(shares))
            ratio -= np.log(usual.clip(1))[labels]
        novelty = self._novelty(new, end, sample, past, reference)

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

    def _novelty(
        self, new: Selection, end: int, earlier: Selection, past: Scored, reference: Reference
    ) -> Novelty:
        """`past` are the `earlier` rows, scored."""
        found = {Novelty.RULE: reference.known.sum() < 2, Novelty.SITE: not self._rows.bookmark.screened}
        if len(earlier) >= MIN_REFERENCE:
            count = max(2 * MIN_REFERENCE, min(len(new), self._config.test_rows))
            recent = self._score(self._rows.select(0, end, held=True)[-count:], reference)
            past = past.at(
                resample(earlier.weights)
            )  # a sample has more than their share of the rare classes
            spoilt = conflict.wild_features(recent) | conflict.emptied_features(recent, past)
            found |= {
                Novelty.RANGE: conflict.moved_features(recent, past).any(),
                Novelty.CLASSES: conflict.moved_classes(recent, past).any(),
                Novelty.HEAP: _has_heap(new.strata, earlier, len(reference.counts)),
                Novelty.SPOILT: spoilt.any(),
            }
        return Novelty(sum(kind.value for kind, holds in found.items() if holds))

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
        earlier = self._rows.select(0, start if before is None else before)[
            -max(8 * size, end - start) :
        ].sample(size)
        both = suspects, self._score(earlier, reference), reference.shares
        return conflict.conflicts(*both) and not one_model_fits(*both)

    @staticmethod
    def _score(rows: Selection, reference: Reference) -> Scored:
        return reference.score(rows.features, rows.labels, rows.relative_weights)


def _pulls(rows: Selection, scored: Scored, motion: Model | None) -> Floats:
    """How hard each row pulls the weights along `motion`."""
    if motion is None:
        return np.zeros(len(rows))
    return np.vecdot(scored.residuals, motion.scores(rows.features))


def _has_heap(labels: Labels, earlier: Selection, classes: int) -> bool:
    usual = np.bincount(earlier.strata, earlier.weights, classes) / earlier.weights.sum()
    return bool((np.bincount(labels, minlength=classes) > HEAP * (1 + usual * len(labels))).any())


def _class_means(values: Floats, labels: Labels, classes: int) -> Floats:
    """A class with few values gets about the mean of all."""
    return (np.bincount(labels, values, classes) + values.mean()) / (
        np.bincount(labels, minlength=classes) + 1
    )


def _lag(pulls: Floats, labels: Labels, earlier: Floats, earlier_labels: Labels) -> tuple[float, float]:
    """By how much the new rows pull harder than earlier ones of their classes, and the variance of that."""
    if not len(earlier):
        return 0.0, 0.0
    classes = max(labels.max(), earlier_labels.max()) + 1
    counts, new = np.bincount(earlier_labels, minlength=classes), np.bincount(labels, minlength=classes)
    means = _class_means(earlier, earlier_labels, classes)
    excess = pulls - means[labels]
    spread = float(excess @ excess + np.square(earlier - means[earlier_labels]).sum()) / (
        len(pulls) + len(earlier)
    )
    return float(excess.sum()), spread * float(len(pulls) + (new**2 / (counts + 1)).sum())
