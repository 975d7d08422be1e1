"""A site's part in the feature map: sites take turns to propose functions, and all test the first ones."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np

from peer.learning import dependence, search, trial
from peer.learning.capacity import FIRST_GENERATION, capacity, next_generation
from peer.learning.model import Model
from peer.privacy.gate import Gate
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.growth import Growth, Probe
from peer.protocol.challenger.publisher import Publisher
from peer.protocol.challenger.records import CLUSTER, Topic
from peer.protocol.challenger.sampler import MAP_ROWS, Sampler
from peer.protocol.challenger.site_rows import Selection, SiteRows
from peer.protocol.challenger.summary import Solution
from peer.protocol.challenger.trainer import Fit, Trainer
from peer.protocol.cluster import Cluster
from peer.protocol.method import Job

MOST = 0.7  # the share of the cluster's rows whose sites must have fitted a generation before the next
NEARLY_ALL = 0.95  # and must have answered a trial, unless it is overdue


class Explorer:
    def __init__(
        self,
        cluster: Cluster,
        gate: Gate,
        rows: SiteRows,
        publisher: Publisher,
        config: Config,
        random: Random,
    ) -> None:
        self._cluster, self._gate, self._rows, self._config = cluster, gate, rows, config
        self._publisher, self._random = publisher, random
        self._trainer = Trainer(cluster.schema, gate, config)
        self._sampler = Sampler(cluster.schema, gate, config)
        self._fruitless: tuple[Growth | None, int] = (None, 0)  # the latest search that found nothing

    def job(self, solution: Solution, fit: Fit, at_rest: bool) -> Job | None:
        """For a site that may publish in this cycle. `fit` is its latest."""
        replica, site = self._publisher.replica, self._publisher.site
        growth, shared = replica.growth, replica.shared
        if self._cluster.linear or self._gate.local:
            return None
        if not (growth.on_trial or growth.is_due(solution.rows, at_rest)):
            return None
        rows = shared.rows_of_sites()
        able = rows >= self._gate.crowd(FIRST_GENERATION)
        if site not in shared.sites or not able[shared.sites.index(site)]:
            return None
        size = fit.sample or MAP_ROWS
        if growth.on_trial and self._probe_of(site, growth) is None:
            return self._probe(growth, solution, size, fit.exposure)
        typical = float(rows @ rows / rows.sum())
        most = capacity(min(solution.rows, float(rows @ able)), len(self._cluster.schema.classes))
        count = next_generation(growth.feature_map, min(most, self._gate.functions(typical)), typical)
        if not (count or growth.on_trial) or not self._leads(np.flatnonzero(able & (rows >= typical / 2))):
            return None
        if growth.on_trial:
            return self._judge(growth, solution, float(rows @ able), size)
        if rows @ shared.up_to_date() < MOST * rows.sum() or self._fruitless == (growth, self._rows.shared):
            return None
        return self._propose(growth, solution, count, at_rest)

    def _leads(self, places: np.ndarray) -> bool:
        """One of these sites acts at a time. Each generation passes the lead on, and so does a wait.

        It goes round all sites, to the next that can act, so peers that differ on a few mostly agree on it.
        """
        publisher, sites = self._publisher, self._publisher.replica.shared.sites
        period = int(publisher.clock / (self._config.linger * self._cluster.cycle))
        turn = (publisher.replica.version(Topic.FEATURES) + period) % len(sites)
        return len(places) > 0 and sites[places[places.searchsorted(turn) % len(places)]] == publisher.site

    def _propose(self, growth: Growth, solution: Solution, count: int, at_rest: bool) -> Job:
        model, rows = solution.model, self._shared_rows()
        tried = trial.is_needed(growth.functions, solution.rows / (growth.passed_at + 1))
        self._fruitless, rng = (
            (growth, self._rows.shared),
            np.random.default_rng(self._random.getrandbits(64)),
        )

        def compute() -> Growth | None:
            part = rows.sample(search.MAX_ROWS)
            problem = self._trainer.problem(part, model)
            if tried:
                problem.weights *= ~_second_half(rows, model)[part.places]
            grown = search.grow(model, part.features, problem, count, self._gate.min_rows, rng)
            if grown is model.feature_map:
                return None
            return Growth(growth.terms, growth.passed_at, solution.rows * tried, at_rest, tried, grown)

        return self._change(growth, compute, rows, model)

    def _probe(self, growth: Growth, solution: Solution, size: int, exposure: float) -> Job:
        model, shared, publisher = solution.model, self._shared_rows(), self._publisher
        candidate, concept, arrival = growth.functions, publisher.replica.concept, self._rows.arrival(shared)

        def compute() -> Probe:
            rows, second = self._sampler.for_gradient(shared, size), _second_half(shared, model)
            halves = np.zeros((2, len(model.weights), trial.size(candidate)))
            for block in rows.blocks(model.width + 2 * candidate.size):
                problem = self._trainer.problem(block, model)
                halves += trial.gradients(model, candidate, block.features, problem, second[block.places])
            return Probe(
                candidate.tags[-1],
                float(rows.weights.sum()),
                self._gate.probe(halves, len(rows), exposure, arrival),
            )

        def finish(probe: Probe) -> None:
            publisher.publish(publisher.site, Topic.PROBE, concept, probe.pack())

        return Job(compute, finish, len(shared) * trial.size(candidate))

    def _judge(self, growth: Growth, solution: Solution, able_rows: float, size: int) -> Job | None:
        publisher, config, sites = self._publisher, self._config, self._publisher.replica.shared.sites
        answers = [self._probe_of(site, growth) for site in sites]
        probes = [probe for probe in answers if probe]
        heard = publisher.replica.shared.rows_of_sites() @ [probe is not None for probe in answers]
        record = publisher.replica.records.get(CLUSTER, Topic.FEATURES)
        waited = (publisher.clock - record.stamp) / self._cluster.cycle if record else 0.0
        if heard < NEARLY_ALL * able_rows and waited < config.patience + len(sites):
            return None
        model, rows = (
            replace(solution.model, age=round(sum(probe.rows for probe in probes))),
            self._shared_rows(),
        )

        def compute() -> Growth:
            part = rows.sample(search.MAX_ROWS)
            halves = np.sum([probe.gradients for probe in probes], axis=0, dtype=float)
            halves = halves.reshape(2, len(model.weights), -1)
            problem, thinning = (
                self._trainer.problem(part, model),
                float(rows.sample(size).weights.max(initial=1)),
            )
            if (merit := trial.merit(model, growth.functions, part.features, problem, halves, thinning)) > 1:
                return Growth(growth.terms, solution.rows * (merit > trial.CLEAR), functions=growth.functions)
            return replace(growth, on_trial=False, functions=growth.feature_map)

        return self._change(growth, compute, rows, model)

    def _change(
        self, growth: Growth, compute: Callable[[], Growth | None], rows: Selection, model: Model
    ) -> Job:
        publisher = self._publisher

        def finish(new: Growth | None) -> None:
            if new is not None and publisher.replica.growth is growth:
                publisher.publish(
                    CLUSTER, Topic.FEATURES, publisher.replica.version(Topic.FEATURES) + 1, new.pack()
                )

        return Job(compute, finish, 1000 * min(len(rows), search.MAX_ROWS) + model.weights.size)

    def _probe_of(self, site: int, growth: Growth) -> Probe | None:
        record, candidate = self._publisher.replica.records.get(site, Topic.PROBE), growth.functions
        size = 2 * self._cluster.schema.outputs * trial.size(candidate)
        fits = record and record.value.tag == candidate.tags[-1] and record.value.gradients.size == size
        return record.value if record and fits else None

    def _shared_rows(self) -> Selection:
        return self._rows.select(0, self._rows.shared)


def _second_half(rows: Selection, model: Model) -> np.ndarray:
    """By place in the buffer, so that it serves any sample of these rows."""
    second = np.zeros(len(rows.all_numbers), bool)
    for block in rows.blocks(model.width):
        second[block.places] = dependence.second_half(model, block.features, block.numbers)
    return second
