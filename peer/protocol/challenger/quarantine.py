"""Which of a site's rows are held back from its summary, and the reports that tell the cluster."""

from dataclasses import replace
from functools import partial
from math import inf, log2

import numpy as np

from peer.drift.conflict import MIN_REFERENCE, Reference
from peer.learning.model import Model
from peer.privacy.gate import Gate
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.publisher import Publisher
from peer.protocol.challenger.records import Topic
from peer.protocol.challenger.report import SiteReport
from peer.protocol.challenger.runs import Chart, Runs, RunTest
from peer.protocol.challenger.screening import Screener, Screening
from peer.protocol.challenger.site_rows import SiteRows
from peer.protocol.challenger.summary import Solution
from peer.protocol.method import Job
from peer.schema.columns import Schema

Columns = tuple[str, ...]


class Quarantine:
    def __init__(
        self, schema: Schema, gate: Gate, rows: SiteRows, publisher: Publisher, config: Config
    ) -> None:
        self.chart = Chart()
        self.probation = 0  # tests still to come, of rows that had no other site's model to be screened on
        self.blamed: Columns = ()
        self.ordered = False  # the latest rows came in the order of their labels
        self._schema, self._gate, self._rows, self._config = schema, gate, rows, config
        self._publisher, self._screener = publisher, Screener(rows, config)
        self._test = RunTest(rows, config)
        self._rechecked: Model | None = None
        self._spared_times = inf, 0.0  # at which the first and the latest rows of a spared run were tested

    @property
    def holding(self) -> bool:
        """Whether the site's latest rows are held."""
        return self.chart.holds

    @property
    def holiday(self) -> int:
        """The number of the first row of a spared run whose rule is likely to hold now, or else 0.

        It is, until the site has been silent for longer than the run's rows took to come. So one file is not.
        """
        began, latest = self._spared_times
        return (self.chart.run or 0) * (
            self.chart.spared and self._publisher.now() - latest < 1.5 * (latest - began)
        )

    def begin_probation(self) -> None:
        self.probation = self._config.idle

    def begin_concept(self, since: float) -> None:
        """The rows that came before the change go, and the rest are tested afresh."""
        rows, chart = self._rows, self.chart
        suspect = chart.mark if chart.total > self._config.vote * self._config.alarm else 0
        rows.expire(since, suspect if chart.run is None else chart.run)
        rows.bookmark.screened = max(rows.bookmark.first, rows.private)
        rows.bookmark.held, self.chart, self.blamed = [], Chart(), ()

    def release(self) -> int:
        """Share the held rows after all, and the rest of a run that is going on."""
        held = self._rows.held
        self._rows.hold([])
        self.chart = Chart(run=self.chart.run, released=self.chart.run is not None)
        self.probation, self.blamed = 0, ()
        return held

    def forget(self) -> None:
        """Drop the rows that the store has forgotten. A run that has none left is over."""
        rows, mark = self._rows, self._rows.bookmark
        rows.forget()
        mark.held = [run for run in mark.held if rows.place(run[0]) < rows.place(run[1])]
        if self.chart.run is not None and rows.place(self.chart.run) >= rows.place(mark.screened):
            self.chart = Chart()

    def screen(self, solution: Solution | None, rare: bool = False, halve: bool = False) -> Job:
        """Test the new rows. A load goes in chunks that double, so each meets a model of those before.

        Between `rare` turns rows grow old. `halve` tests the older half alone, and does not report it,
        so that the next report is of fresh rows and has earlier ones to compare them with.
        """
        rows, replica = self._rows, self._publisher.replica
        first, last, history = self._next_chunk(solution)
        if halve := halve and len(starts := rows.group_starts(first, last)) > 1:
            last = first + int(starts[len(starts) // 2])
        end = rows.closed if last == rows.place(rows.closed) else int(rows.buffer["numbers"][last])
        if solution is None or first == last:
            return Job(lambda: None, partial(self._admit, end), 0)
        chart, concept, reference = self.chart, replica.concept, self._reference(solution)
        motion = replica.monitor.lag.motion(solution.model, rare)
        others_agree = replica.monitor.jump.others_agree(self._publisher.site, self._publisher.clock)

        def compute() -> tuple[Screening, Columns]:
            found = self._screener.screen(end, chart, reference, motion, others_agree)
            doubled = sum(until - at for at, until in found.held).bit_length() > rows.held.bit_length()
            return found, self._blame(found.held[-1], reference) if doubled else self.blamed

        def finish(result: tuple[Screening, Columns]) -> None:
            if chart is self.chart and concept == replica.concept:
                found, rows.bookmark.screened = result[0], end
                if not history:
                    rows.hold(found.held)
                    self.chart, self.blamed, self.ordered = found.chart, result[1], found.ordered
                    now = self._publisher.now()
                    self._spared_times = min(self._spared_times[0], now) if found.chart.spared else inf, now
                    if not halve:
                        self._report(found)
                elif found.held != rows.bookmark.held:  # they are of an earlier concept
                    rows.expire(float(rows.times(slice(first, last)).max()) + 1e-6)

        return Job(
            compute, finish, first + (last - first + self._config.test_rows) * solution.model.weights.size
        )

    def recheck(self, solution: Solution) -> Job | None:
        """Once the shared model has moved, held rows may agree with it."""
        rows, held = self._rows, self._rows.bookmark.held
        if not held or (self._rechecked and solution.model.is_near(self._rechecked, self._config.retest)):
            return None
        self._rechecked = solution.model

        def finish(runs: Runs) -> None:
            if held is rows.bookmark.held and runs != held:
                if self.holding and held[-1] not in runs:
                    self.chart = Chart()
                rows.hold(runs)

        compute = partial(self._test.recheck, held, self._reference(solution))
        return Job(compute, finish, len(held) * self._test_cells(solution))

    def check(self, solution: Solution) -> Job | None:
        """While on probation, test all the site's rows at once."""
        rows, publisher, end = self._rows, self._publisher, self._rows.bookmark.screened
        if not self.probation or publisher.replica.shared.sites == [publisher.site]:
            return None
        self.probation -= 1
        if rows.shareable(0, end) < MIN_REFERENCE:
            return None
        reference, start = self._reference(solution), max(rows.bookmark.first, rows.private)

        def compute() -> Columns | None:
            return self._blame((start, end), reference) if self._test.is_foreign(end, reference) else None

        def finish(blamed: Columns | None) -> None:
            if blamed is not None and self.chart is chart:
                rows.hold([(start, end)])
                self.chart, self.blamed, self.probation = Chart(run=start), blamed, 0
                # If other sites come to agree with these rows, they are the new concept.
                rows.bookmark.joined = end, (now := publisher.now())
                self._publish(now, SiteReport(0, 2 * self._config.alarm, False, 0.5, 1, 0, 0))

        chart = self.chart
        return Job(compute, finish, self._test_cells(solution))

    def _next_chunk(self, solution: Solution | None) -> tuple[int, int, bool]:
        """Its places, and whether it is history: older than the model's rows, so no news of the present."""
        rows = self._rows
        first, last = rows.place(rows.bookmark.screened), rows.place(rows.closed)
        if first == last:
            return first, last, False
        most = max(2 * self._config.test_rows, first)
        starts = first + rows.group_starts(first, last)
        earliest = (
            -inf if solution is None else self._publisher.replica.shared.earliest - self._publisher.offset
        )
        history = rows.times(starts) < earliest
        beyond = (history != history[0]) | ((starts >= first + most) & (last - first > 2 * most))
        return first, int(starts[beyond.argmax()]) if beyond.any() else last, bool(history[0])

    def _admit(self, end: int, _: None) -> None:
        self._rows.bookmark.screened = end
        self.begin_probation()

    def _reference(self, solution: Solution) -> Reference:
        return replace(solution.reference, error=self._publisher.replica.monitor.error or 0.0)

    def _test_cells(self, solution: Solution) -> int:
        return len(self._rows.buffer) + 2 * self._config.test_rows * solution.model.weights.size

    def _blame(self, run: tuple[int, int], reference: Reference) -> Columns:
        """The columns that have nearly as much of the blame as any."""
        columns = self._schema.columns
        starts = np.cumsum([0, *(column.width for column in columns[:-1])])
        shares = np.add.reduceat(self._test.blame(run, reference), starts)
        return tuple(columns[at].name for at in shares.argsort()[::-1][:3] if shares[at] > shares.max() / 3)

    def _report(self, found: Screening) -> None:
        pull, square = found.lag
        evidence, errors, noisy_pull = self._gate.statistics([found.evidence, found.errors, pull])
        most = 2 * self._config.alarm
        evidence = most if self.holding or self.chart.spared else min(max(evidence, -most), most)
        square = square and 2.0 ** round(log2(square + (noisy_pull - pull) ** 2))  # too coarse to show a row
        residuals = () if self._gate.adds_noise else tuple(found.residuals.tolist())
        self._publish(
            found.onset,
            SiteReport(
                0, evidence, found.excused, errors / found.rows, found.rows, noisy_pull, square, residuals
            ),
        )

    def _publish(self, onset: float, report: SiteReport) -> None:
        publisher = self._publisher

        def body(stamp: float) -> bytes:
            # Rounded towards the past, so that the change's own rows never fall before it.
            return report._replace(onset_age=max(stamp - onset - publisher.offset, 0.0) * (1 + 2e-7)).pack()

        publisher.publish(publisher.site, Topic.REPORT, publisher.replica.concept, body)
