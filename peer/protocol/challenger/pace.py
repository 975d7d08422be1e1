"""When a peer looks for work.

A cycle changes little of a large cluster's model, so its peers look now and then. So does any peer at rest.
"""

from math import inf

from peer.learning.model import Model
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.replica import Replica
from peer.protocol.challenger.site_rows import SiteRows
from peer.protocol.challenger.summary import SharedModel
from peer.protocol.challenger.turns import Turns

JITTER = 0.1  # of a cycle, past which it is late
LATE_CYCLES = 5  # that count as one, so that even the slowest peer gets turns


class Pace:
    def __init__(self, turns: Turns, rows: SiteRows, config: Config, cycle: float) -> None:
        self._turns, self._rows, self._config, self._cycle = turns, rows, config, cycle
        self._ticked_at, self._late, self._counts = -inf, 0, True
        self._rest = 0  # cycles until it looks for work
        self._changes = 0  # of the shared model, when it last did
        self._settled_on: object = None  # its records and rows then, if it was at rest and had its turn
        self._adjust_at = 0  # the row at which it fits its own model again
        self._champion_age = 0

    def tick(self, now: float) -> bool:
        """Whether this cycle counts towards a large cluster's work.

        Late cycles show that the host is short of time, and few of them count. So the cluster publishes
        no more than its peers can read, and they keep their cycles.
        """
        on_time = abs(now - self._ticked_at - self._cycle) < JITTER * self._cycle
        self._ticked_at, self._late = now, self._late + (not on_time)
        self._counts = on_time or not self._late % LATE_CYCLES
        self._rest -= self._counts and self._rest > 0
        return self._counts

    def wake(self) -> None:
        self._rest = 0

    def attend(self) -> None:
        """The site's rows, or what they count towards, have changed."""
        self._rest = self._adjust_at = 0

    def is_due(self, replica: Replica) -> bool:
        """Whether to look for work."""
        if self._turns.large:
            return self._counts and (not self._rest or replica.shared.changes > 2 * self._changes)
        return not self._rest or self._inputs(replica) != self._settled_on

    def looked(self, replica: Replica, found: bool, at_rest: bool) -> None:
        self._changes = replica.shared.changes
        self._rest = 0 if found else self._rest or self._config.linger
        self._settled_on = self._inputs(replica) if at_rest and self._turns.may_fit else None
        if not found:
            self._turns.end()

    def _inputs(self, replica: Replica) -> object:
        return replica, replica.records.checksum, self._rows.observed

    def still_overdue(self, overdue: float, shared: SharedModel, earlier: float) -> float:
        """The share of rows left to drop, now that a site has dropped some from after the time `earlier`.

        In a small cluster, it acted on the same reports. In a large one, many more have come since.
        """
        if not self._turns.large:
            return 0.0
        return max(min(overdue, self._config.most_forgotten) - shared.share_gone(earlier), 0.0)

    def may_adjust(self, at_rest: bool) -> bool:
        """Whether the site may fit its own model."""
        return not self._turns.large or at_rest or self._rows.observed >= self._adjust_at

    def adjusted(self, shared: SharedModel) -> None:
        """The next fit waits until the site's rows have doubled, or the new ones matter beside all."""
        rows = self._rows
        more = min(rows.observed - rows.bookmark.first, int(self._config.growth * shared.rows))
        self._adjust_at = rows.observed + more

    def outdates(self, champion: Model | None) -> bool:
        """Whether this champion follows one of an old concept, whose corrections would long spoil it."""
        age, self._champion_age = self._champion_age, champion.age if champion else 0
        if outdated := self._turns.large and 2 * self._champion_age < age:
            self._adjust_at = 0
        return outdated
