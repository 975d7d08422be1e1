"""What has happened to the model: drifts, held rows, pins, exclusions and erasures."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from peer.daemon.sites import name_of
from peer.daemon.store import Store
from peer.daemon.transport import clock
from peer.learning.model import Floats, Model
from peer.learning.packing import pack_model, unpack_model
from peer.protocol.method import Report, Site
from peer.protocol.node import Node
from peer.schema.names import listing, show
from peer.schema.times import to_iso

log = structlog.get_logger()

Event = dict[str, Any]

MAX_EVENTS = 200  # of each kind, so that many drifts do not push out a pin
SECONDS_PER_SITE = 0.2  # between looks at the sites, which makes the cost the same in any cluster
SUMMARY_LOOKS = 5  # by which a site's new summary may trail the news that it holds no rows

_WORDS = {
    "held": "{rows:,} rows conflict with the cluster's model, and are not shared",
    "release": "{rows:,} held rows were shared after all",
    "forget": "rows erased: {rows:,}",
    "pin": "version {version} was pinned",
    "unpin": "version {version} was unpinned",
    "exclude": "taken out of the shared model",
    "include": "put back into the shared model",
}


def _in_words(event: Event) -> str:
    if event["kind"] == "drift":
        return "; ".join(map(_change_in_words, event["changes"])) or "the rule has changed"
    columns = f"; most of all in {listing(event['columns'])}" if event["columns"] else ""
    return _WORDS[event["kind"]].format_map(event) + columns


def _change_in_words(change: Event) -> str:
    if change["direction"] == "mixed":
        return f"{change['column']} now combines differently with other columns"
    cell = (
        f"high {change['column']}" if change["value"] is None else f"{change['column']} = {change['value']}"
    )
    if change["class"] is None:
        return f"{cell} now gives a {'higher' if change['direction'] == 'up' else 'lower'} value than before"
    ways = ("for", "against") if change["reversed"] else ("more for", "less for")
    return f"{cell} now counts {ways[change['direction'] == 'down']} {show(change['class'])}"


class Events:
    def __init__(self, store: Store, node: Node, latest_rows: Callable[[], Floats]) -> None:
        self._latest_rows = latest_rows
        self._store, self._node, self._method = store, node, node.method
        events, held, excluded, before = store.setting("events") or ([], [], [], None)
        self._events: list[Event] = events
        self._held, self._excluded = set(held), set(excluded)  # sites, as last seen
        self._holders: dict[int, tuple[Site, int]] = {}  # other sites that held rows, and how many looks ago
        self._before: Model | None = None  # the shared model before the latest drift, until that is described
        with suppress(ValueError):  # the schema has changed
            self._before = unpack_model(before, node.cluster.schema) if before else None
        self._after: Model | None = None  # the one that it was last compared with
        # The shared model starts anew a moment before the drift is counted, so the latest alone will not do.
        self._recent: deque[Model] = deque(maxlen=3)
        self._drifts = self._method.report().drifts
        self._look_at = 0.0
        self._unsaved = False

    def add(self, kind: str, sites: list[str] | None = None, **details: Any) -> None:
        """An event of this site, unless `sites` names others."""
        own = [self._method.name or f"{self._node.identity:016x}"]
        event = {
            "kind": kind,
            "time": to_iso(clock()),
            "sites": own if sites is None else sites,
            "columns": [],
        }
        self._events.append(event | details)
        if len(alike := self._of_kind(kind)) > MAX_EVENTS:
            self._events.remove(alike[0])
        self._unsaved = True

    def watch(self, now: float) -> None:
        """Called each cycle."""
        report = self._method.report()
        if report.drifts > self._drifts:
            self._drifted(report)
        self._drifts = report.drifts
        shared = self._method.shared_model
        if shared is not None and not (self._recent and self._recent[-1] is shared):
            self._recent.append(shared)
        if now >= self._look_at:
            self._look_at = now + SECONDS_PER_SITE * self.look_at_sites()

    def look_at_sites(self) -> int:
        """Note the sites that have begun to hold rows, or been excluded or included. Returns their number."""
        sites = self._method.sites()
        for site in sites:
            if site.excluded != (site.id in self._excluded):
                self._excluded ^= {site.id}
                self.add("exclude" if site.excluded else "include", [name_of(site)])
            if site.held:
                self._holding(site.id, name_of(site), site.held)
            elif site.id in self._held:
                self._held.remove(site.id)
                self._unsaved = True
            if (site.held or site.id in self._holders) and site.id != self._node.identity:
                self._follow_holder(site)
        return len(sites)

    def is_excluded(self) -> bool:
        """Whether this site is. A yes is checked afresh, so that it ends as soon as the site is included."""
        if self._node.identity in self._excluded:
            self.look_at_sites()
        return self._node.identity in self._excluded

    def listing(self) -> list[Event]:
        """The events of `GET /v1/events`, the oldest first."""
        self.watch(clock())
        self.look_at_sites()
        self._describe_drift(self._method.shared_model)
        return [event | {"text": _in_words(event)} for event in self._events]

    async def save(self) -> None:
        self._describe_drift(self._method.shared_model)
        if self._unsaved:
            saved = [self._events, sorted(self._held), sorted(self._excluded)]
            self._unsaved = False
            try:
                await self._store.put_settings(
                    {"events": [*saved, self._before and pack_model(self._before)]}
                )
            except OSError:
                self._unsaved = True
                raise

    def _of_kind(self, kind: str) -> list[Event]:
        return [event for event in self._events if event["kind"] == kind]

    def _holding(self, site: int, name: str, rows: int) -> None:
        earlier = [event for event in self._of_kind("held") if event["sites"] == [name]]
        if site not in self._held:
            self._held.add(site)
            self.add("held", [name], rows=rows)
            earlier = self._events
        # Only the site itself knows the columns.
        columns = list(self._method.report().held_columns) if site == self._node.identity else []
        for event in earlier[-1:]:
            now = {"rows": max(rows, event["rows"]), "columns": columns or event["columns"]}
            self._unsaved |= event | now != event
            event |= now

    def _follow_holder(self, site: Site) -> None:
        """No message tells of a release. It shows as held rows that turn up in the site's summary."""
        then, looks = self._holders.pop(site.id, (site, 0))
        if site.held:
            self._holders[site.id] = (then if then.held == site.held else site), 0
        elif site.rows - then.rows >= 0.9 * then.held:
            self.add("release", [name_of(site)], rows=then.held)
        elif looks < SUMMARY_LOOKS:
            self._holders[site.id] = then, looks + 1

    def _drifted(self, report: Report) -> None:
        log.info("drift detected", drifts=report.drifts, error=report.error)
        before = max(self._recent, key=lambda model: model.age, default=None)
        self._describe_drift(before)
        self._before, self._after = before, None
        self._recent.clear()
        self._holders.clear()
        names = {site.id: name_of(site) for site in self._method.sites()}
        self.add("drift", [names.get(site, f"{site:016x}") for site in report.witnesses], changes=[])

    def _describe_drift(self, after: Model | None) -> None:
        """Again as the new model grows, until it stands for as many rows as the old one did."""
        before, last = self._before, self._after
        if before is None or after is None or after.version == before.version:
            return
        if last is not None and 0.8 * after.age < last.age <= after.age:
            return
        if last is None and not any(site.rows for site in self._method.sites()):
            return  # an earlier model stands in until some site has fitted the new concept
        from peer.learning.effects import changes

        found = changes(before, after, self._node.cluster.schema, self._latest_rows())
        self._of_kind("drift")[-1] |= {"columns": [change["column"] for change in found], "changes": found}
        self._after, self._unsaved = after, True
        if last is not None and after.age >= before.age:
            self._before = None
