"""A site's part in the shared model: when it screens its rows, and when it fits and publishes them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from peer.drift.conflict import MIN_REFERENCE, Reference
from peer.learning.model import Floats, Model
from peer.privacy.gate import Gate
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.monitor import SiteReport
from peer.protocol.challenger.records import CLUSTER, Topic
from peer.protocol.challenger.replica import Profile, Replica
from peer.protocol.challenger.screening import Chart, Runs, Screener, Screening
from peer.protocol.challenger.serving import is_near
from peer.protocol.challenger.site_rows import Selection, SiteRows
from peer.protocol.challenger.summary import MARKS, Solution, Summary
from peer.protocol.challenger.trainer import Fit, Others, Trainer
from peer.protocol.method import Job
from peer.schema.columns import Schema
from peer.schema.scaler import Scaler

FIRST_CHUNK = 1024  # rows of a load that are screened at once; each later chunk doubles what has been
PROBATION = 6  # fits before which rows that met no model are tested again
NEWSWORTHY = 0.02  # of the cluster's rows: so large a change waits for no turn
MOST_FORGOTTEN = 0.4  # of the rows at once, since the reports of the result take a while
ROWS_PER_NOISE = 25  # for each unit of its variance
NAMED_COLUMNS = 3


class Contributor:
    """`offset` turns the site's clock into the cluster's, and `publish` writes a record."""

    def __init__(self, schema: Schema, gate: Gate, rows: SiteRows, replica: Replica, config: Config) -> None:
        self.replica = replica
        self.site = 0
        self.now = self.offset = 0.0
        self.news: list[bytes] = []
        self.fit: Fit | None = None
        self.chart = Chart()
        self.probation = 0
        self.blamed: tuple[str, ...] = ()
        self.may_fit = self.may_report = self.idle = False  # set each cycle
        self.terms = (0, replica.shared.scaler.tag)  # the concept and scaler that `fit` is for
        self._schema, self._gate, self._rows, self._config = schema, gate, rows, config
        self._trainer, self._screener = Trainer(schema, gate, config), Screener(rows, config)
        self._changes_at_fit = 0  # of the shared model
        self._rechecked: Model | None = None
        self._urgent = False

    def publish(self, site: int, topic: Topic, version: int, body: Callable[[float], bytes]) -> None:
        stamp = self.replica.stamp(site, topic, self.now + self.offset)
        self.news.append(self.replica.publish(site, topic, version, stamp, body(stamp)))

    def begin_concept(self) -> None:
        """The rows that came before the change go, and the rest are tested afresh."""
        rows, chart = self._rows, self.chart
        suspect = chart.mark if chart.total > self._config.vote * self._config.alarm else 0
        rows.expire(self.replica.shared.since - self.offset, suspect if chart.run is None else chart.run)
        rows.bookmark.screened = max(rows.bookmark.first, rows.private)
        rows.bookmark.held, self.chart, self.blamed = [], Chart(), ()

    def release(self) -> int:
        """Share the held rows after all, and the rest of a run that is going on."""
        held = self._rows.held
        self._rows.hold([], self._rows.bookmark.screened)
        self.chart.released, self.probation, self.blamed = self.chart.run is not None, 0, ()
        self._urgent = True
        return held

    def renew(self) -> None:
        """Stamp the site's old records anew, so that they outlive their TTL."""
        for topic in (Topic.SUMMARY, Topic.PROFILE):
            record = self.replica.records.get(self.site, topic)
            if record is not None and record.stamp < self.now + self.offset - self._config.ttl / 3:
                same = record.body
                body = record.value.pack if isinstance(record.value, Summary) else lambda _, same=same: same
                self.publish(self.site, topic, record.version, body)

    def describe(self, name: str | None) -> None:
        """Tell the other sites this one's name, and roughly how many rows it holds."""
        old, held = self.replica.profile_of(self.site), self._rows.held
        if old.name != name or (old.held != held and (self.idle or not old.held < held < 1.25 * old.held)):
            self.publish(self.site, Topic.PROFILE, 0, lambda _: msgspec.msgpack.encode(Profile(name, held)))

    def forget_rows(self) -> None:
        if self._rows.bookmark.forgetting:
            rows, self._urgent = self._rows, True
            rows.forget()
            gone = [run for run in rows.bookmark.held if rows.place(run[0]) == rows.place(run[1])]
            rows.bookmark.held = [run for run in rows.bookmark.held if run not in gone]
            if any(start == self.chart.run for start, _ in gone):
                self.chart = Chart()

    def job(self, solution: Solution | None) -> Job | None:
        rows, shared, fit, mark = self._rows, self.replica.shared, self.fit, self._rows.bookmark
        if rows.closed <= mark.first and fit is None:
            return None
        # Where all sites fit in every cycle anyway, a round need not wait for the next.
        others = len(shared.sites) - 1
        answered = others <= 3 * self._config.rate and 2 * (shared.changes - self._changes_at_fit) >= max(
            others, 1
        )
        turn = self.may_fit or answered
        if turn or self.may_report or fit is None:
            rows.expire(shared.since - self.offset)

        if self._change_is_due(mark.screened, turn, solution):
            return self._check(solution) or self._fit(mark.screened)
        if rows.closed > mark.screened and (
            self.may_report or self._change_is_due(rows.closed, turn, solution)
        ):
            return self._screen(solution)
        if not turn or solution is None:
            return None
        if mark.held and not (
            self._rechecked and is_near(solution.model, self._rechecked, self._config.retest)
        ):
            self._rechecked = solution.model
            compute = partial(self._screener.recheck, mark.held, self._reference(solution))
            return Job(compute, partial(self._rechecked_runs, mark.held), self._cells(self._config.test_rows))
        if fit is not None and fit.rows and self._trainer.disagrees(fit, solution):
            return self._check(solution) or self._fit(
                fit.until if self._gate.adds_noise else mark.screened, refit=True
            )
        return None

    def _change_is_due(self, end: int, turn: bool, solution: Solution | None) -> bool:
        rows, fit = self._rows, self.fit
        if fit is None:
            return rows.shareable(0, end) > 0
        change = rows.shareable(fit.until, end) + rows.withdrawn - fit.withdrawn
        if change < self._gate.min_rows or not (
            self._urgent or self.idle or change >= self._config.growth * fit.rows
        ):
            return False
        return turn or self._urgent or solution is None or change >= NEWSWORTHY * solution.rows

    # Screening

    def _screen(self, solution: Solution | None) -> Job:
        rows, mark, self.may_report = self._rows, self._rows.bookmark, False
        first, last = rows.place(mark.screened), rows.place(rows.closed)
        end, most = rows.closed, max(FIRST_CHUNK, first)
        if last - first > 2 * most:
            starts = rows.group_starts(first, last)
            if (at := int(starts.searchsorted(most))) < len(starts):
                end, last = int(rows.buffer["numbers"][first + starts[at]]), first + starts[at]
        if solution is None or first == last:
            return Job(lambda: None, partial(self._admit, end), 0)
        motion = self.replica.monitor.motion(solution.model.weights)
        compute = partial(self._screen_and_blame, end, self.chart, self._reference(solution), motion)
        return Job(
            compute, partial(self._screened, end, self.chart, self.replica.concept), self._cells(last - first)
        )

    def _reference(self, solution: Solution) -> Reference:
        return replace(solution.reference, error=self.replica.monitor.error or 0.0)

    def _screen_and_blame(
        self, end: int, chart: Chart, reference: Reference, motion: Floats | None
    ) -> tuple[Screening, tuple[str, ...]]:
        screening = self._screener.screen(end, chart, reference, motion)
        # Again whenever the held rows have doubled.
        held = sum(until - at for at, until in screening.held)
        fresh = screening.held and held.bit_length() != self._rows.held.bit_length()
        return screening, self._blame(screening.held[-1], reference) if fresh else self.blamed

    def _admit(self, end: int, _: None) -> None:
        self._rows.bookmark.screened, self.probation = end, PROBATION

    def _screened(
        self, end: int, chart: Chart, concept: int, result: tuple[Screening, tuple[str, ...]]
    ) -> None:
        if chart is not self.chart or concept != self.replica.concept:
            return
        screening, self.blamed = result
        self._hold(screening.held)
        self._rows.bookmark.screened, self.chart = end, screening.chart
        evidence, errors, lag = self._gate.statistics(
            [screening.evidence, screening.errors, screening.lag[0]]
        )
        most = 2 * self._config.alarm
        evidence = most if screening.evidence == self._config.alarm else min(max(evidence, -most), most)
        square = screening.lag[1] and 2.0 ** np.ceil(
            np.log2(screening.lag[1] + (lag - screening.lag[0]) ** 2) - 0.5
        )
        residuals = () if self._gate.adds_noise else tuple(screening.residuals.tolist())
        self._report(
            screening.onset, evidence, errors / screening.rows, screening.rows, lag, square, residuals
        )

    def _report(self, onset: float, *fields: Any) -> None:
        def body(stamp: float) -> bytes:
            # Rounded towards the past, so that the change's own rows never fall before it.
            return SiteReport(max(stamp - onset - self.offset, 0.0) * (1 + 2e-7), *fields).pack()

        self.publish(self.site, Topic.REPORT, self.replica.concept, body)

    def _hold(self, runs: Runs) -> None:
        rows, withdrawn = self._rows, self._rows.withdrawn
        rows.hold(runs, 0 if self.fit is None else self.fit.until)
        self._urgent |= rows.withdrawn != withdrawn

    def _rechecked_runs(self, before: Runs, runs: Runs) -> None:
        if before is self._rows.bookmark.held and runs != before:
            self._hold(runs)
            if (
                not self.chart.released
                and self.chart.run is not None
                and self.chart.run <= before[-1][0]
                and before[-1] not in runs
            ):
                self.chart = Chart()

    def _check(self, solution: Solution | None) -> Job | None:
        """Before a fit, test the rows that were never tested on the others' model."""
        rows, end = self._rows, self._rows.bookmark.screened
        others = solution and len(self.replica.shared.sites) > (
            self.replica.summary_of(self.site) is not None and self.fit is not None
        )
        if (
            not (solution and others and self.probation > 0 and self.probation % 2 == 0)
            or rows.shareable(0, end) < MIN_REFERENCE
        ):
            return None
        self.probation -= 1
        reference, start = self._reference(solution), max(rows.bookmark.first, rows.private)

        def compute() -> tuple[str, ...] | None:
            return self._blame((start, end), reference) if self._screener.is_foreign(end, reference) else None

        def finish(blamed: tuple[str, ...] | None) -> None:
            if blamed is not None:
                self._hold([(start, end)])
                self.chart, self.blamed, self.probation = Chart(run=start), blamed, 0
                rows.bookmark.joined = (
                    end,
                    self.now,
                )  # if other sites come to agree, these rows are the new concept
                self._report(self.now, 2 * self._config.alarm, 0.5, 1, 0, 0)

        return Job(compute, finish, self._cells(self._config.test_rows))

    def _blame(self, run: tuple[int, int], reference: Reference) -> tuple[str, ...]:
        columns = self._schema.columns
        shares = np.add.reduceat(
            self._screener.blame(run, reference), np.cumsum([0, *(c.width for c in columns[:-1])])
        )
        worst = shares.argsort()[::-1][:NAMED_COLUMNS]
        return tuple(columns[at].name for at in worst if shares[at] > 0.3 * shares.max())

    # Fitting

    def _fit(self, until: int, refit: bool = False) -> Job:
        rows, replica, last = self._rows, self.replica, self.fit
        shared, monitor = replica.shared, replica.monitor
        if monitor.overdue > 0.02 and (solution := shared.solve()) and not refit:
            # Noise does not shrink with the rows, so they must go on outweighing it.
            spare = 1 - ROWS_PER_NOISE * solution.noise / (solution.rows + 1)
            rows.expire(shared.time_after(min(monitor.overdue, MOST_FORGOTTEN, spare)) - self.offset)
        since = max(shared.since, rows.bookmark.since + self.offset)
        selection = rows.select(0, until)
        change = (
            len(selection)
            if last is None
            else rows.shareable(last.until, until) + rows.withdrawn - last.withdrawn
        )
        blocks = last.blocks if last else []
        if change or not blocks:
            name = self.terms, rows.bookmark.first, until, rows.bookmark.held, len(selection)
            blocks = self._gate.cover(blocks, max(change, 1), name)
        others, withdrawn, terms = (
            Others.of(shared, self.site, self._trainer.blank),
            rows.withdrawn,
            self.terms,
        )
        self.may_fit = self._urgent = False
        self.probation -= self.probation % 2

        blank, cluster_rows = self._trainer.blank, replica.model_rows

        def compute() -> Scaler | tuple[Fit, Summary | None]:
            if not len(selection):
                return Fit(blank, blank, blank), None
            if change and (scaler := self._rescaled(selection, shared.scaler)):
                return scaler
            fit, scalars, counts, shift = self._trainer.step(
                selection, last if last and last.rows else None, blocks, others, shared
            )
            return fit, Summary.of(terms[1], since, self._marks(selection), scalars, counts, shift)

        def finish(result: Scaler | tuple[Fit, Summary | None]) -> None:
            if self.replica is not replica or terms != (replica.concept, replica.shared.scaler.tag):
                return
            if isinstance(result, Scaler):
                return self.publish(
                    CLUSTER, Topic.SCALER, replica.version(Topic.SCALER) + 1, lambda _: result.pack()
                )
            fit, summary = result
            self.fit = replace(
                fit, until=until, withdrawn=withdrawn, blocks=blocks, cluster_rows=cluster_rows
            )
            if last and refit and self._trainer.same_cluster(last, cluster_rows):
                self.fit = replace(self.fit, refits=last.refits + 1, cluster_rows=last.cluster_rows)
            self.publish(self.site, Topic.SUMMARY, terms[0], summary.pack if summary else lambda _: b"")
            if refit and len(shared.sites) > 3 * self._config.rate:
                self.news.pop()  # it can wait for the cycle
            self._changes_at_fit = replica.shared.changes

        return Job(compute, finish, 8 * self._cells(len(selection)))

    def _rescaled(self, rows: Selection, scaler: Scaler) -> Scaler | None:
        if self._gate.local is not None:  # randomised rows are too noisy to tell
            return None
        features = rows[:: -(-len(rows) // max(self._config.test_rows, self._gate.min_rows))].features
        return scaler.refitted(
            features, self._schema, max(2, min(self._gate.min_rows, len(features)) // 4), self.terms[0]
        )

    def _marks(self, rows: Selection) -> Floats:
        rows = rows[:: -(-len(rows) // self._config.test_rows)]
        times = self._rows.times(rows.places)
        order = times.argsort()
        so_far = rows.weights[order].cumsum()
        return times[order[so_far.searchsorted((np.arange(MARKS) + 0.5) / MARKS * so_far[-1])]] + self.offset

    def _cells(self, rows: int) -> int:
        return rows * self._trainer.blank.size
