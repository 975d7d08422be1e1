"""A site's part in the shared model: when it screens its rows, and when it fits and publishes them."""

from dataclasses import replace

import numpy as np

from peer.learning.model import Floats
from peer.learning.sampling import resample
from peer.privacy.gate import Block, Gate
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.publisher import Publisher
from peer.protocol.challenger.quarantine import Quarantine
from peer.protocol.challenger.records import CLUSTER, Topic
from peer.protocol.challenger.site_rows import Selection, SiteRows
from peer.protocol.challenger.summary import MARKS, Solution, Summary
from peer.protocol.challenger.trainer import Fit, Others, Trainer
from peer.protocol.challenger.turns import Turns
from peer.protocol.method import Job
from peer.schema.columns import Schema
from peer.schema.scaler import Rescaling, Scaler


class Contributor:
    def __init__(
        self, schema: Schema, gate: Gate, rows: SiteRows, publisher: Publisher, turns: Turns, config: Config
    ) -> None:
        self.quarantine = Quarantine(schema, gate, rows, publisher, config)
        self.fit: Fit | None = None
        self.terms = publisher.replica.terms  # that `fit` is for
        self.idle = False  # set each cycle
        self._schema, self._gate, self._rows, self._config = schema, gate, rows, config
        self._publisher, self._turns, self._trainer = publisher, turns, Trainer(schema, gate, config)
        self._rescaling = Rescaling(schema)
        self._changes_at_fit = 0  # of the shared model
        self._checked = False  # since the last fit
        self._halved = False  # the latest screening was of the older half of the new rows

    def job(self, solution: Solution | None) -> Job | None:
        rows, shared, fit = self._rows, self._publisher.replica.shared, self.fit
        self._turns.weigh(shared, self._publisher.site)
        if rows.closed <= rows.bookmark.first and fit is None:
            return None
        # In a small cluster a round need not wait for the next cycle, once half of the others have answered.
        answered = 2 * (shared.changes - self._changes_at_fit) >= max(len(shared.sites) - 1, 1)
        turn = self._turns.may_fit or (answered and self._is_small())
        rare = self._turns.large and not (fit and rows.urgent)
        if rare and not turn:
            return None
        if turn or self._turns.may_report or fit is None:
            rows.expire(shared.since - self._publisher.offset)

        screened = rows.bookmark.screened
        if rare and self._turns.may_report and rows.closed > screened:
            # New rows come first, or the loss of old ones alone would use up a rare turn.
            self._halved = not self._halved and rows.closed - screened >= 2 * self._gate.min_rows
            self._turns.may_report = self._halved
            return self.quarantine.screen(solution, rare=True, halve=self._halved)
        if self._change_is_due(screened, turn, solution):
            return self._check(solution) or self._fit(screened, solution)
        if rows.closed > screened and (
            self._turns.may_report or self._change_is_due(rows.closed, turn, solution)
        ):
            self._turns.may_report = False
            return self.quarantine.screen(solution)
        if not turn or solution is None:
            return None
        if job := self.quarantine.recheck(solution):
            return job
        if fit is not None and fit.rows and self._trainer.disagrees(fit, solution):
            # New rows would need new noise, so under noise they wait until they are due.
            until = fit.until if self._gate.adds_noise else screened
            return self._check(solution) or self._fit(until, solution, refit=True)
        return None

    def waiting(self) -> int:
        """How many rows a turn would put into a summary, or else into a report."""
        rows, fit = self._rows, self.fit
        count = self._change(rows.closed)
        if fit and count < max(self._config.growth * fit.rows, self._gate.crowd(fit.functions)):
            count = rows.shareable(rows.bookmark.screened, rows.closed)
        return count if count >= self._gate.min_rows else 0

    @property
    def loading(self) -> bool:
        """Whether most of the site's rows have yet to join its summary."""
        return self.fit is None or self._change(self._rows.closed) > self.fit.rows

    @property
    def may_explore(self) -> bool:
        """Whether it may work on the feature map. Part of a file that is sorted by label bends any rule."""
        settled = self.idle or not self.quarantine.ordered
        return settled and (self._turns.is_on or self._is_small())

    def _is_small(self) -> bool:
        return self._turns.at_most(self._publisher.replica, self._config.quorum)

    def _change(self, until: int) -> int:
        """How many rows would come or go, if the summary were of those before this number."""
        rows, fit = self._rows, self.fit
        if fit is None:
            return rows.waiting(0, until)
        return rows.waiting(fit.until, until) + rows.withdrawn - fit.withdrawn

    def _change_is_due(self, until: int, turn: bool, solution: Solution | None) -> bool:
        change, config = self._change(until), self._config
        if change < self._gate.min_rows:
            return False
        if self.fit is None or self._rows.urgent:
            return True
        # The end of a load may be short of a crowd. A run of such changes could be averaged, so others wait.
        if change < self._gate.crowd(self.fit.functions) and (self.fit.short or not self.idle):
            return False
        ripe = self.idle or change >= config.growth * self.fit.rows
        return ripe and (turn or solution is None or change >= config.newsworthy * solution.rows)

    def _check(self, solution: Solution | None) -> Job | None:
        if self._checked or solution is None:
            return None
        self._checked = True
        return self.quarantine.check(solution)

    def _fit(self, until: int, solution: Solution | None, refit: bool = False) -> Job:
        rows, publisher, replica, last = self._rows, self._publisher, self._publisher.replica, self.fit
        if solution is not None and not refit:
            self._drop_overdue(solution)
        shared, terms, withdrawn, cluster_rows = (
            replica.shared,
            self.terms,
            rows.withdrawn,
            replica.monitor.model_rows,
        )
        since = max(shared.since, rows.bookmark.since + publisher.offset)
        selection, change, blank = rows.select(0, until), self._change(until), self._trainer.blank
        arrival = rows.arrival(selection)
        blocks = self._noise_blocks(selection, until, change, arrival.slow, solution)
        others, hidden = Others.of(shared, publisher.site, blank), change or (last.change if last else 0)
        short = last is not None and (change < self._gate.crowd(last.functions) if change else last.short)
        self._turns.may_fit = self._checked = rows.urgent = False
        rows.shared = until

        def compute() -> Scaler | tuple[Fit, Summary | None]:
            if len(selection) < self._gate.min_rows:
                return Fit(blank, blank, blank), None
            if change and (scaler := self._rescaled(selection, shared.scaler)):
                return scaler
            fit, scalars, sums, shift = self._trainer.step(
                selection, last if last and last.rows else None, blocks, hidden, arrival, others, shared
            )
            return fit, Summary.of(terms[1], fit.tags, since, self._marks(selection), scalars, sums, shift)

        def finish(result: Scaler | tuple[Fit, Summary | None]) -> None:
            if publisher.replica is not replica or terms != replica.terms:
                return
            if isinstance(result, Scaler):
                return publisher.publish(
                    CLUSTER, Topic.SCALER, replica.version(Topic.SCALER) + 1, result.pack()
                )
            fit, summary = result
            self.fit = replace(
                fit,
                until=until,
                withdrawn=withdrawn,
                blocks=blocks,
                cluster_rows=cluster_rows,
                change=hidden,
                short=short,
            )
            if last and refit and last.tags == fit.tags and self._trainer.same_cluster(last, cluster_rows):
                self.fit = replace(self.fit, refits=last.refits + 1, cluster_rows=last.cluster_rows)
            body = b"" if summary is None else summary.pack
            publisher.publish(publisher.site, Topic.SUMMARY, terms[0], body, not refit or self._is_small())
            self._changes_at_fit = replica.shared.changes

        return Job(compute, finish, 8 * len(selection) * others.shared.weights.size)

    def _drop_overdue(self, solution: Solution) -> None:
        """Under gradual drift the oldest rows go. The summary's `since` then tells the other sites."""
        replica, config = self._publisher.replica, self._config
        # The smaller classes must go on outweighing the noise, which does not shrink with the rows.
        # That is asked of their mean, or one very rare class would hold all others back.
        reference = solution.reference
        counts = np.sort(solution.counts[reference.known > 0])
        smaller = counts[:-1] if len(counts) > 1 else counts
        if self._schema.target:  # its strata have their weights in common
            smaller = np.array([solution.rows / 2])
        needed = config.rows_per_noise * solution.noise + solution.model.width + 1 - reference.idle
        spare = 1 - needed / (smaller.mean() if len(smaller) else solution.rows + 1)
        if (share := min(replica.monitor.lag.overdue, config.most_forgotten, spare)) >= config.newsworthy:
            self._rows.expire(replica.shared.time_after(share) - self._publisher.offset)

    def _noise_blocks(
        self, selection: Selection, until: int, change: int, slow: bool, solution: Solution | None
    ) -> list[Block]:
        blocks, mark = self.fit.blocks if self.fit else [], self._rows.bookmark
        counts, noise = self._trainer.counts(selection.thinned(self._config.test_rows)), 0.0
        if solution is not None:
            counts, noise = counts + solution.counts, solution.noise
        name = self.terms, mark.first, until, mark.held, len(selection)
        minority = self._gate.minority(counts, noise)
        return self._gate.cover(blocks, change if blocks else max(change, 1), name, minority, slow)

    def _rescaled(self, rows: Selection, scaler: Scaler) -> Scaler | None:
        if self._gate.local is not None:  # randomised rows are too noisy to tell
            return None
        least = self._gate.min_rows
        features = rows.thinned(max(self._config.test_rows, 2 * least)).features
        return self._rescaling.refitted(scaler, features, max(2, least // 4), self.terms[0])

    def _marks(self, rows: Selection) -> Floats:
        rows = rows.thinned(self._config.test_rows)
        times = self._rows.times(rows.places)
        order = times.argsort()
        return times[order[resample(rows.weights[order], MARKS)]] + self._publisher.offset
