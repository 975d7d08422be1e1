"""What is wrong with a peer's gossip, in plain words. docs/operations.md lists the codes."""

from collections.abc import Iterator

from peer.daemon.transport import UDP_TRIES, Transport, clock
from peer.protocol.node import PATIENCE, UNREACHABLE
from peer.protocol.view import MAX_AGE

RECENT = 30  # cycles or seconds, whichever is longer: how long a mismatch is shown after its last sign
TCP_TRIES = 8  # messages lost in a row

_MISMATCHES = {
    "key": ("Wrong key", "does not share this peer's key. If it is of this cluster, copy cluster.key again."),
    "schema": ("Different schema", "has other columns or classes. Give both the same cluster.toml."),
    "method": ("Different method", "has another method or epsilon. Give both the same cluster.toml."),
    "version": ("Different protocol version", "runs a driftpeer that this one can't talk to. Upgrade both."),
}


def diagnose(transport: Transport, unresolved: list[str]) -> dict[str, str]:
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
