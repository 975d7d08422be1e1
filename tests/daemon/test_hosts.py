"""Peers on separate hosts, behind a router that misbehaves."""

import msgspec
import pytest

from peer.daemon.config import write_cluster
from peer.protocol.view import MAX_AGE
from tests.daemon.gossiping import addresses, cluster, diagnosed, knows_both, learn_together, rows, run_cycles
from tests.peers import wait_until
from tests.rig import PORT, Rig

WIDE = 1000  # features; no model this wide fits a datagram


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


def test_a_partition_heals_and_the_halves_share_a_model_despite_loss(rig):
    # With no noise, which can give a model of one class slopes that pass for knowing the other.
    a, b, c = rig.build(msgspec.structs.replace(cluster(), min_rows=1), hosts=3)
    peers = [a.start(), b.start(join=[a]), c.start(join=[a])]
    wait_until(lambda: addresses(peers[2]) == {a.gossip, b.gossip})  # and no wildcard

    rig.cut_off(c)
    wait_until(lambda: not addresses(peers[2]) and addresses(peers[0]) == {b.gossip})
    assert a.gossip in diagnosed(peers[2], "no_seed")
    assert "Sending but never hearing" in diagnosed(peers[2], "never_hearing")
    peers[0].post("/v1/learn", {"rows": rows("low")})
    peers[2].post("/v1/learn", {"rows": rows("high")})
    run_cycles(peers[2], 10)
    assert not any(map(knows_both, peers))

    rig.lose(10)
    for peer in peers:
        wait_until(lambda peer=peer: len(addresses(peer)) == 2 and knows_both(peer))
    wait_until(lambda: not peers[2].status()["diagnosis"])


def test_a_seeds_name_resolves_late_and_then_points_elsewhere(rig):
    a, b, c = rig.build(cluster(), hosts=3)
    early = a.start(join=[f"seed:{PORT}", f"10.2.0.1:{PORT}"])  # sending to the second fails: no route
    assert "seed:7470" in diagnosed(early, "unresolved")
    first = b.start()
    rig.name(seed=b.ip)
    wait_until(lambda: addresses(early) == {b.gossip})
    first.kill()
    c.start()
    rig.name(seed=c.ip)
    wait_until(lambda: addresses(early) == {c.gossip})


@pytest.mark.parametrize("features", [2, WIDE])
def test_a_peer_behind_port_rewriting_nat_teaches_and_learns(rig, features):
    a, b, c = rig.build(cluster(features), hosts=3)
    rig.hide(c)
    seed, other, hidden = a.start(), b.start(join=[a]), c.start(join=[a, b])
    learn_together(seed, hidden, other)
    assert c.gossip not in addresses(seed)


def test_a_peer_with_udp_blocked_teaches_and_learns_and_returns_to_udp(rig):
    a, b, c = rig.build(cluster(), hosts=3)
    rig.drop(f"ip saddr {c.ip} meta l4proto udp", f"ip daddr {c.ip} meta l4proto udp")
    seed, other, blocked = a.start(), b.start(join=[a]), c.start(join=[a])
    learn_together(seed, blocked, other)
    assert "UDP is blocked" in diagnosed(blocked, "udp_blocked")

    rig.drop()
    wait_until(lambda: not blocked.status()["diagnosis"])

    def sends_only_datagrams():
        before = blocked.status()["messages_sent_by_http"]
        run_cycles(blocked, 10)
        return blocked.status()["messages_sent_by_http"] == before

    wait_until(sends_only_datagrams)


def test_blocked_tcp_is_named_when_models_need_it(rig):
    a, b = rig.build(cluster(WIDE), hosts=2)
    rig.drop("meta l4proto tcp")
    a.start()
    peer = b.start(join=[a])
    peer.post("/v1/learn", {"rows": rows("low")})
    assert "TCP is blocked" in diagnosed(peer, "tcp_blocked")


def test_a_wide_model_spreads_over_ipv6_and_ipv4_with_mtu_1280_and_no_fragments(rig):
    a, b, c = rig.build(cluster(WIDE), hosts=3, mtu=1280)
    rig.drop("exthdr frag exists", "ip frag-off & 0x3fff != 0")
    both = a.start(gossip=f"[::]:{PORT}")
    only6, only4 = b.start(gossip=b.gossip6, join=[a.gossip6]), c.start(join=[a])
    learn_together(only6, only4, both)
    wait_until(lambda: addresses(both) == {b.gossip6, c.gossip})


def test_the_largest_datagram_passes_ipv6_with_mtu_1280(rig):
    a, b = rig.build(cluster(255, "adagolf"), hosts=2, mtu=1280)
    rig.drop("exthdr frag exists", "meta l4proto tcp")
    learn_together(a.start(gossip=a.gossip6), b.start(gossip=b.gossip6, join=[a.gossip6]))


def test_a_peer_that_joined_over_loopback_is_reached_from_other_hosts(rig):
    a, b = rig.build(cluster(), hosts=2)
    a.start()
    a.start(gossip="0.0.0.0:7471", join=[f"127.0.0.1:{PORT}"])
    remote = b.start(join=[a])
    wait_until(lambda: addresses(remote) == {a.gossip, f"{a.ip}:7471"})


def test_a_host_whose_own_name_is_loopback_can_join_and_advertise_by_that_name(rig):
    a, b = rig.build(cluster(), hosts=2)
    own = f"127.0.1.1:{PORT}"  # as Debian resolves it
    first = a.start(join=[own], env={"DRIFTPEER_ADVERTISE": own})
    run_cycles(first, 20)
    assert (first.status()["diagnosis"], first.status()["messages_sent"]) == ([], 0)
    remote = b.start(join=[a])
    wait_until(lambda: addresses(remote) == {a.gossip})


def test_a_peer_restarts_on_a_new_address_and_a_stranger_takes_its_old_one(rig, tmp_path):
    a, b, c = rig.build(cluster(), hosts=3)
    seed, mover = a.start(), b.start(join=[a])
    learn_together(seed, mover)
    mover.stop()
    write_cluster(tmp_path / "other", cluster())
    stranger = b.start(cluster_dir=tmp_path / "other")
    moved = c.start(state=mover.state)

    wait_until(lambda: addresses(seed) == {c.gossip} and addresses(moved) == {a.gossip})
    wait_until(lambda: stranger.status()["rejected"].get("key"))
    run_cycles(seed, MAX_AGE)
    status = stranger.status()
    assert (status["model"], status["view_size"], status["messages_received"]) == (None, 0, 0)
    assert addresses(seed) == {c.gossip}
