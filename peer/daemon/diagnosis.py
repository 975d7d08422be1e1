"""What is wrong with a peer, in plain words. docs/operations.md lists the codes."""

import shutil
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from pathlib import Path

from peer.daemon.store import Store
from peer.daemon.transport import UDP_TRIES, Transport, clock
from peer.protocol.node import PATIENCE, UNREACHABLE, Node
from peer.protocol.view import MAX_AGE
from peer.schema.names import listing

RECENT = 30  # cycles or seconds, whichever is longer: how long a mismatch is shown after its last sign
TCP_TRIES = 8  # messages lost in a row
LOSS_SHOWN = 3600.0  # seconds for which lost rows are shown: long enough for an alert to fire
MIN_FREE_BYTES = 2**20

EXCLUDED = (
    "This site is excluded, so its rows count in no shared model. `driftpeer sites include NAME` undoes that."
)

_MISMATCHES = {
    "key": ("Wrong key", "does not share this peer's key. If it is of this cluster, copy cluster.key again."),
    "schema": ("Different schema", "has other columns or classes. Give both the same cluster.toml."),
    "method": ("Different method", "has another method, epsilon or linear. Give both the same cluster.toml."),
    "version": ("Different protocol version", "runs a driftpeer that this one can't talk to. Upgrade both."),
}


class _Count:
    """Remembers when a count last changed."""

    def __init__(self) -> None:
        self._count, self._moved_at = 0, float("-inf")

    def seconds_still(self, count: int) -> float:
        if count != self._count:
            self._count, self._moved_at = count, clock()
        return clock() - self._moved_at


class RowDiagnosis:
    """Whatever refuses, loses or holds up rows. It compares counts between calls, so call it regularly."""

    def __init__(self, node: Node, store: Store, state: Path, unfit: Sized = ()) -> None:
        self._node, self._store, self._state, self._unfit = node, store, state, unfit
        self._failed, self._dropped = _Count(), _Count()

    def __call__(self) -> dict[str, str]:
        return dict((*self._storage(), *self._losses(), *self._conflicts()))

    def _storage(self) -> Iterator[tuple[str, str]]:
        store, advice = self._store, f"Free some space for {self._state}, or check its disk."
        # A small snapshot may fit where rows do not, so one good write does not end the diagnosis.
        failed_lately = self._failed.seconds_still(store.failed_writes) < RECENT
        if store.failure:
            yield "storage", f"Rows are refused until the state can be written: {store.failure}. {advice}"
        elif _is_full(self._state):
            yield "storage", f"The disk is full, so rows may be refused. {advice}"
        elif failed_lately:
            yield "storage", f"A write failed in the last {RECENT} seconds, so rows may be refused. {advice}"

    def _losses(self) -> Iterator[tuple[str, str]]:
        if unfit := len(self._unfit):
            yield (
                "rows_unfit",
                f"{unfit:,} stored rows do not fit the schema, so they are kept but not learned. "
                "They count again if their class or their column's kind comes back.",
            )
        dropped = self._store.pending.dropped
        if self._dropped.seconds_still(dropped) < LOSS_SHOWN:
            yield (
                "pending_dropped",
                f"{dropped:,} predicted rows were dropped before their labels came. Send labels sooner, "
                "raise --pending-days or --pending-limit, or give ids only to rows that will get a label.",
            )

    def _conflicts(self) -> Iterator[tuple[str, str]]:
        report = self._node.method.report()
        if report.held:
            columns = f", most of all in {listing(report.held_columns)}" if report.held_columns else ""
            yield (
                "rows_held",
                f"{report.held:,} rows conflict with the cluster's model{columns}, so they are kept but not "
                "shared. Check their labels and units. If they are right, run `driftpeer sites release`.",
            )
        if report.refusing:
            yield (
                "model_refused",
                "The shared model is clearly worse on this site's rows than an earlier one, which this peer "
                "serves instead. Some other site may be sharing wrong rows.",
            )


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        total, _, free = shutil.disk_usage(folder)
        return free < MIN_FREE_BYTES < total  # some network file systems report no size at all
    return False


def diagnose_files(errors: Iterable[str | None]) -> dict[str, str]:
    if causes := "; ".join(filter(None, errors)):
        return {
            "unusable_file": f"Unusable file: {causes}. The peer goes on with what it read before. "
            "Mend this before the next restart."
        }
    return {}


def diagnose_gossip(transport: Transport, unresolved: list[str]) -> dict[str, str]:
    """Messages by code; empty if all is well."""
    found = dict(_mismatches(transport))
    if unresolved:
        found["unresolved"] = f"No address found for {', '.join(unresolved)}. The peer keeps trying."
    node = transport.node
    if node.twin is not None and node.cycles - node.twin[1] < 8 * MAX_AGE:
        found["copied_state"] = (
            f"Copied state folder: the peer at {node.twin[0]} has this peer's identity. "
            "Stop one of them, and start it with an empty state folder."
        )
    # A peer that refuses us is reachable, and the mismatch is the whole story.
    refused = any(_is_recent(transport, at) for _, at in transport.refusals.values())
    udp_heard = clock() - transport.udp_heard_at < 2 * MAX_AGE * node.cluster.cycle
    if udp_heard and min(transport.tcp_failures_then, transport.client.failures) >= TCP_TRIES:
        found["tcp_blocked"] = (
            "TCP is blocked: messages too large for a datagram reach no peer. Open TCP on the gossip ports."
        )
    elif node.silent <= PATIENCE:
        found.update(_one_way(transport))
    elif not refused:
        found.update(_silence(transport))
    return found


def _is_recent(transport: Transport, at: float) -> bool:
    return clock() - at < RECENT * max(transport.node.cluster.cycle, 1.0)


def _mismatches(transport: Transport) -> Iterator[tuple[str, str]]:
    for reason, (title, advice) in _MISMATCHES.items():
        for sign in (transport.refusals.get(reason), transport.strangers.get(reason)):
            if sign and _is_recent(transport, sign[1]):
                yield reason, f"{title}: the peer at {sign[0]} {advice}"
                break


def _silence(transport: Transport) -> Iterator[tuple[str, str]]:
    node, contacts = transport.node, transport.node.contacts
    seeds = [seed for seed in contacts.seeds if seed not in contacts.own]
    if seeds and not node.view:
        yield (
            "no_seed",
            f"No seed is reachable: nothing answers at {', '.join(seeds[:4])}, by UDP or TCP. "
            "Check that a peer runs there, that this is its gossip port, and that no firewall is in the way.",
        )
    if node.silent > 2 * PATIENCE and (seeds or node.view or contacts.lost):
        yield (
            "never_hearing",
            f"Sending but never hearing: no peer has been heard for {node.silent} cycles. "
            "The others are down, or a firewall drops what comes back.",
        )


def _one_way(transport: Transport) -> Iterator[tuple[str, str]]:
    node = transport.node
    no_datagrams = clock() - transport.udp_heard_at > UNREACHABLE * node.cluster.cycle
    if transport.udp_misses >= UDP_TRIES + 3 and no_datagrams and node.messages_received > 4 * PATIENCE:
        yield (
            "udp_blocked",
            "UDP is blocked: peers answer over TCP only. Gossip goes on over HTTP, at a higher cost. "
            f"Open UDP for {transport.address}.",
        )
    elif node.quiet > 2 * UNREACHABLE and node.messages_received > UNREACHABLE:
        yield (
            "unreachable",
            "Sending but never hearing, except in reply: no peer can start an exchange with this one, as "
            "behind NAT. It takes part by asking. If a port is forwarded to it, give that as --advertise.",
        )
