"""The default method as a `Node` sees it: cycles, messages, jobs and the models to serve."""

from dataclasses import replace
from math import inf, sqrt
from random import Random

import msgspec
from numpy.random import Generator

from peer.learning.model import Floats, Labels, Model
from peer.learning.packing import pack_model
from peer.privacy.gate import Gate
from peer.protocol.challenger import snapshot
from peer.protocol.challenger.census import Census
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.contributor import Contributor
from peer.protocol.challenger.explorer import Explorer
from peer.protocol.challenger.gossip import Gossip, Message
from peer.protocol.challenger.pace import Pace
from peer.protocol.challenger.publisher import Publisher
from peer.protocol.challenger.records import CLUSTER, MAX_TIME, Topic
from peer.protocol.challenger.replica import Concept, Replica
from peer.protocol.challenger.sampler import MAP_ROWS
from peer.protocol.challenger.serving import Serving
from peer.protocol.challenger.site_rows import SiteRows
from peer.protocol.challenger.summary import Solution
from peer.protocol.challenger.tracker import Tracker
from peer.protocol.challenger.turns import Turns
from peer.protocol.cluster import Cluster
from peer.protocol.method import Job, Method, Payload, Provenance, Rejected, Report, Site
from peer.schema.scaler import Scaler


class Challenger(Method):
    def __init__(self, cluster: Cluster, rng: Generator, config: Config = Config()) -> None:  # noqa: B008
        self._cluster, self._config, self._random = cluster, config, Random(rng.bytes(8))
        self._gate = gate = Gate(cluster.schema, cluster.min_rows, cluster.epsilon, rng)
        self._rows = SiteRows(cluster.schema, gate, config.row_bytes)
        self._serving = Serving(self._rows, cluster.schema, config)
        self._publisher = Publisher(self._new_replica(), lambda: self.now)
        self._turns = Turns(config, cluster.min_rows, Census(0, cluster.cycle, config.linger), self._random)
        self._pace = Pace(self._turns, self._rows, config, cluster.cycle)
        self._contributor = Contributor(
            cluster.schema, gate, self._rows, self._publisher, self._turns, config
        )
        self._quarantine = self._contributor.quarantine
        self._explorer = Explorer(cluster, gate, self._rows, self._publisher, config, self._random)
        self._tracker = Tracker(cluster.schema, config)
        self._met = False  # until it has met a peer, a site's records are for itself
        self._catching_up = 0  # cycles left in which to fetch the cluster's records, after that
        self._joining = False
        self._drifts = 0
        self._cycle = self._fed_at = self._changed_at = self._tested_at = 0
        self._working = False
        self._behind = False  # the latest job took time, in which more to fit may have come
        self._seen: tuple[object, int, float] = (None, 0, 0.0)  # the shared model's changes, and `since`
        self._seed: Model | None = None
        self._restored: tuple[Solution | None, Model | None] = (None, None)

    def _new_replica(self) -> Replica:
        # Randomised rows are scaled back to about unit variance.
        local = self._gate.local
        scaler = Scaler.uniform(
            self._cluster.schema.width, 1.0 if local is None else sqrt(1 + local.variance)
        )
        self._replica = Replica(self._cluster, scaler, self._config)
        self._gossip = Gossip(self._replica.records, self._config, self._random)
        return self._replica

    def identify(self, site: int, secret: bytes, private_rows: int) -> None:
        self._publisher.site, self._gate.secret, self._rows.private = site or 1, secret, private_rows
        self._rows.resume(self._rows.bookmark)
        self._turns.census = Census(site, self._cluster.cycle, self._config.linger)

    # Models

    @property
    def model(self) -> Model | None:
        model = self._serving.model(self._shared())
        return None if model is None else self._tracker.apply(model)

    @property
    def shared_model(self) -> Model | None:
        shared = self._shared()
        return self._serving.champion if shared is None or self._serving.inherited else shared

    def _shared(self) -> Model | None:
        solution, local = self._replica.shared.solve(), self._gate.local
        if solution is None or local is None:
            return None if solution is None else solution.model
        if self._restored[0] is not solution:
            self._restored = solution, local.restore(solution.model, solution.reference.shares, solution.mean)
        return self._restored[1]

    def _keep_first_model(self) -> None:
        """A new concept, scaler or cluster empties the shared model. A peer that has served must go on."""
        if self._serving.champion is None and (solution := self._replica.shared.solve()):
            self._serving.test(self._shared() or solution.model, solution, at_rest=True)

    def start_from(self, model: Model) -> None:
        self._publisher.publish(CLUSTER, Topic.SEED, self._replica.concept, pack_model(model))
        self._take_seed()

    def _take_seed(self) -> None:
        if (seed := self._replica.seed) is not self._seed:
            self._seed = seed
            if seed is not None and (self._serving.champion is None or self._serving.champion.age < seed.age):
                self._serving.crown(seed, inherited=True)
            elif seed is None:
                self._serving.inherited = False

    # Rows and jobs

    @property
    def eager(self) -> bool:
        return self._turns.at_most(self._replica, self._cluster.view_size + 1)

    @property
    def due(self) -> bool:
        replica = self._replica
        return (
            self._pace.is_due(replica)
            or replica.terms != self._contributor.terms
            or replica.monitor.jump.alert
        )

    @property
    def first_current(self) -> int:
        return self._rows.bookmark.first

    def first_needed(self, stored: int, withheld: list[int]) -> int:
        return self.first_current

    def observe(self, features: Floats, labels: Labels, provenance: Provenance | None = None) -> None:
        self._tracker.observe(features, labels, self._cycle)
        self._rows.add(features, labels, provenance, self.now)
        self._fed_at, self._contributor.idle = self._cycle, False
        if self._serving.champion is None and self._serving.adjustment is None:
            self._pace.wake()
        self._thin()

    def _thin(self) -> None:
        if not self._working:
            # A feature map is fitted to a sample anyway, and its fits need the memory.
            self._rows.thin(3 * MAP_ROWS if self._replica.shared.feature_map.size else inf)

    def release(self) -> int:
        self._pace.attend()
        return self._quarantine.release()

    def forget(self, numbers: Labels) -> None:
        self._pace.attend()
        self._rows.bookmark.forgetting += numbers.tolist()

    def sites(self) -> list[Site]:
        return self._replica.sites(self._publisher.clock)

    def exclude(self, site: int, excluded: bool) -> None:
        self._pace.attend()
        version = self._replica.version(Topic.EXCLUSION, site) + 1
        self._publisher.publish(site, Topic.EXCLUSION, version, msgspec.msgpack.encode(excluded))

    def job(self) -> Job | None:
        if self._catching_up or not self.due:
            return None
        job = self._next_job()
        self._pace.looked(self._replica, job is not None, self._at_rest)
        if job is None:
            return None
        self._working, began = True, self.now

        def finish(result: object) -> None:
            self._working, self._behind = False, self.now > began
            job.finish(result)

        return replace(job, finish=finish)

    def _next_job(self) -> Job | None:
        replica, contributor, serving, rows = self._replica, self._contributor, self._serving, self._rows
        monitor = replica.monitor
        self._keep_first_model()
        if change := monitor.jump.change(monitor.model_rows):
            self._publisher.publish(
                CLUSTER, Topic.CONCEPT, replica.concept + 1, msgspec.msgpack.encode(Concept(*change))
            )
        self._follow_terms()
        self._thin()
        if rows.bookmark.forgetting:
            self._quarantine.forget()
        self._publisher.describe(self.name, rows.held, contributor.idle)
        shared = replica.shared
        if (seen := (shared, shared.changes, shared.since)) != self._seen:
            if seen[2] != self._seen[2]:
                monitor.lag.overdue = self._pace.still_overdue(monitor.lag.overdue, shared, self._seen[2])
            self._seen, self._changed_at = seen, self._cycle
        if solution := shared.solve():
            monitor.model_rows = solution.rows
            monitor.lag.follow(solution.model.weights, solution.rows)
        if self._pace.outdates(serving.champion):
            serving.forget_rows()
            self._tracker = Tracker(self._cluster.schema, self._config)
        model = self._shared()
        self._tracker.follow(monitor, serving.model(model), self._quarantine.holding, self.eager)
        turn, at_rest = self._turns.may_fit, self._at_rest
        # A long run of fits must not keep a site from serving what they have learned.
        if self._cycle > self._tested_at + 1 and (job := self._test(model, solution, at_rest)):
            return job
        # Nor from growing the feature map, which all other sites may be waiting for.
        if self._behind and not contributor.loading and (job := self._explore(solution, at_rest)):
            return job
        if job := contributor.job(solution) or self._explore(solution, at_rest):
            return job
        if job := self._test(model, solution, at_rest):
            return job
        if not self._pace.may_adjust(at_rest):
            return None
        if job := serving.adjust(model, shared, self._quarantine, turn, at_rest):
            self._pace.adjusted(shared)
        return job

    @property
    def _at_rest(self) -> bool:
        return self._contributor.idle and self._cycle - self._changed_at >= self._config.idle

    def _explore(self, solution: Solution | None, at_rest: bool) -> Job | None:
        fit, may = self._contributor.fit, self._contributor.may_explore
        return self._explorer.job(solution, fit, at_rest) if solution and fit and may else None

    def _test(self, model: Model | None, solution: Solution | None, at_rest: bool) -> Job | None:
        self._tested_at = self._cycle
        return self._serving.test(model, solution, at_rest) if model and solution else None

    def _follow_terms(self) -> None:
        """Start the site's part anew if the concept or the scaler has changed."""
        replica, contributor, rows = self._replica, self._contributor, self._rows
        terms = replica.terms
        if self._joining:  # its rows are news to the cluster, whose past is no drift that it saw
            self._joining = False
            self._quarantine.begin_probation()
            rows.bookmark.joined = rows.observed, self.now
        elif terms == contributor.terms:
            return self._take_seed()
        elif terms[0] != contributor.terms[0]:
            self._drifts += self._serving.champion is not None
            self._quarantine.begin_concept(replica.shared.since - self._publisher.offset)
            self._serving.forget_rows()
        contributor.terms, contributor.fit, rows.shared = terms, None, 0
        self._pace.attend()
        self._take_seed()

    # Gossip

    def tick(self, alone: bool) -> list[Payload]:
        self._cycle += 1
        replica, contributor, config = self._replica, self._contributor, self._config
        self._catching_up -= self._catching_up > 0
        contributor.idle = self._cycle - self._fed_at > config.idle
        counts = self._pace.tick(self.now)
        if self._turns.tick(replica, contributor.waiting, contributor.fit is not None, counts):
            self._pace.attend()
        self._tracker.tick(self._cycle)
        if self._cycle % config.patience == 1:
            self._publisher.renew(config.ttl / 3)
            replica.expire(self._publisher.clock)
        return [] if alone else [self._message(self._turns.census.tick(self._publisher.clock))]

    def receive(self, payload: Payload) -> Payload | None:
        try:
            message = msgspec.convert(payload, Message)
        except msgspec.ValidationError:
            raise Rejected("malformed") from None
        self._keep_first_model()
        if not self._met:
            Replica(self._cluster, self._replica.shared.scaler, self._config).merge(
                message.records, message.clock
            )
            self._join()
        # A clock that took any value would soon run past the last time that a record can have.
        replica, clock = self._replica, max(self._publisher.clock, min(message.clock, MAX_TIME / 2))
        if message.records and replica.merge(message.records, clock):
            self._gossip.stir()
        if clock > self._publisher.clock + 1e-3:
            self._publisher.offset = clock - self.now
        if message.census:
            self._turns.census.merge(message.census, min(message.clock, clock))
        if message.checksum == replica.records.checksum:
            self._catching_up = 0
        return self._gossip.reply(message, clock, len(replica.shared.sites), self._turns.large)

    def _join(self) -> None:
        """Give up the records made alone. The site's rows then enter as any new rows do: after a test."""
        seed, self._met, self._joining = self._replica.seed, True, True
        self._publisher.replica = self._new_replica()
        self._publisher.news, self._contributor.fit = [], None
        self._catching_up = self._config.linger // 2
        self._gossip.stir()
        if seed is not None and self._serving.inherited:
            self._publisher.publish(CLUSTER, Topic.SEED, 0, pack_model(seed))
        self._seed = self._replica.seed

    def offer(self) -> Payload | None:
        # Peers also ask by chance, so a question is no news. One that lacks records sees it by the checksum.
        return self._message()

    def news(self) -> Payload | None:
        if not (news := self._publisher.news):
            return None
        self._publisher.news = []
        self._gossip.stir()
        held = self._replica.records.held
        return (
            [self._publisher.clock, None, [data for data in reversed(news) if data in held]]
            if self._met
            else None
        )

    def _message(self, count: bytes | None = None) -> Payload:
        return (
            self._gossip.message(self._publisher.clock, count, self._turns.large)
            if self._met
            else [self._publisher.clock, None]
        )

    # State

    def report(self) -> Report:
        replica, contributor, rows = self._replica, self._contributor, self._rows
        waiting = rows.waiting(contributor.fit.until if contributor.fit else 0, rows.observed)
        waiting += sum(until - at for at, until in rows.bookmark.withheld)
        sites = max(len(replica.shared.sites), len(replica.monitor.jump.reporters))
        held = rows.held
        return Report(
            replica.monitor.error,
            self._drifts,
            sites,
            waiting,
            held,
            self._quarantine.blamed * bool(held),
            replica.witnesses,
            self._serving.refusing,
        )

    def snapshot(self) -> Payload:
        return snapshot.take(
            self._publisher,
            self._contributor,
            self._rows,
            self._serving,
            self._met,
            self._joining,
            self._drifts,
        )

    def restore(self, saved: Payload) -> None:
        state = snapshot.restore(
            saved, self._publisher, self._contributor, self._rows, self._serving, self._cluster.schema
        )
        self._met, self._joining, self._drifts = state
        self._seed = self._replica.seed
