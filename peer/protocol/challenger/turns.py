"""When a site may publish. Turns keep the whole cluster to the rate of records that gossip can spread."""

from collections.abc import Callable
from random import Random

from peer.protocol.challenger.census import Census
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.replica import Replica
from peer.protocol.challenger.summary import SharedModel

HASTE = 2 ** (1 / 3)  # for each cycle. News takes about five to spread, so a faster rise would overshoot


class Turns:
    """They come evenly, as lots would leave some summaries very stale.

    Each site has its own random phase: on a common timer, a large cluster would fall silent and then flood.
    """

    def __init__(self, config: Config, min_rows: int, census: Census, random: Random) -> None:
        self.census = census
        self.large = False  # whether the cluster is
        self.may_fit = self.may_report = False
        self.is_on = False  # whether the site has a turn, even one whose fit is done
        self._config, self._min_rows, self._random = config, min_rows, random
        self._phase = random.random()  # how far it is from one turn to the next
        self._demand = self._reported = 0.0  # reports that sites would make in a cycle, and the rows so far
        self._traffic = self._heard = 0.0  # new records in a cycle, and so far
        self._haste = 1.0
        self._sway = 0.0  # the share of the shared model that is the site's summary

    def tick(self, replica: Replica, waiting: Callable[[], int], has_summary: bool, counts: bool) -> bool:
        """True if a rare turn begins. `waiting` tells how many rows it would publish.

        Only a cycle that `counts` brings such a turn nearer.
        """
        peers = max(self.census.peers, len(replica.shared.sites))
        self.large = peers > self._config.large
        if not self.large:
            self.may_fit, self.may_report = self._among_sites(replica)
            self.is_on = self.may_fit
        elif counts and self._among_peers(replica, peers, waiting(), has_summary):
            self.is_on = self.may_fit = self.may_report = True
            # Sites that hastened together would otherwise stay in step.
            self._phase = self._random.random() - 0.5
            return True
        return False

    def weigh(self, shared: SharedModel, site: int) -> None:
        if self.large:
            solution = shared.solve()
            self._sway = shared.part_of(site)[2] / solution.penalty if solution and solution.penalty else 0.0

    def end(self) -> None:
        """The site has no work left. A large cluster's rare turn lasts until then, and not just a cycle."""
        if self.large:
            self.is_on = self.may_fit = self.may_report = False

    def at_most(self, replica: Replica, sites: int) -> bool:
        """Whether the cluster has no more sites than this, so that their rounds need not wait."""
        return not self.large and len(replica.shared.sites) <= sites

    def _among_sites(self, replica: Replica) -> tuple[bool, bool]:
        """Whether the site may fit in this cycle, and whether it may report."""
        monitor = replica.monitor
        groups = max(monitor.rows - self._reported, 0.0) / self._min_rows
        self._demand, self._reported = self._demand + 0.2 * (groups - self._demand), monitor.rows
        reporters = min(len(monitor.jump.reporters), 2 * self._demand)
        return self._one_of(len(replica.shared.sites)), self._random.random() * reporters < self._config.rate

    def _among_peers(self, replica: Replica, peers: float, waiting: int, has_summary: bool) -> bool:
        """Whether a site of a large cluster may do both. It has so many rows `waiting` to be published.

        Any peer may be waiting too, and no record shows it. So a site starts with one peer's share of the
        turns, and takes ever more while others leave theirs unused, or while its rows would be big news.
        Its share is at least its sway, since a stale summary holds the model back by that much.
        """
        config, shared = self._config, replica.shared
        sites, heard = len(shared.sites), max(replica.heard - self._heard, 0)
        self._traffic, self._heard = (self._traffic + heard) / 2, replica.heard
        quiet = self._traffic < config.rate
        newsworthy = waiting * sites >= config.newsworthy * shared.rows * peers > 0
        if waiting and (quiet or newsworthy):
            self._haste = min(self._haste * HASTE, peers)
        else:
            self._haste = max(self._haste / 2, 1.0)
        if waiting:  # a first summary goes before renewals
            rivals = (peers if has_summary else peers - sites / 2) / self._haste
        else:
            rivals = sites if quiet and has_summary else peers
        return self._one_of(min(rivals, 1 / self._sway) if self._sway else rivals)

    def _one_of(self, rivals: float) -> bool:
        self._phase += self._config.rate / max(rivals, 1)
        if turn := self._phase >= 1:
            self._phase %= 1
        return turn
