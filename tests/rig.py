"""Separate hosts on one machine: a network namespace each, joined by a router that nftables can spoil.

Host N has 10.1.N.2 and fd00:N::2, and no route to anything outside the rig.
Needs root, iproute2 and nftables.
"""

import ctypes
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.peers import Peers

PORT = 7470


def _run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, f"{' '.join(command)}: {done.stderr}"


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "setns")


class Host:
    def __init__(self, rig, number):
        self.namespace = f"{rig.router}-{number}"
        self.link = f"host{number}"  # the router's end
        self.ip, self.ip6 = f"10.1.{number}.2", f"fd00:{number}::2"
        self.gossip, self.gossip6 = f"{self.ip}:{PORT}", f"[{self.ip6}]:{PORT}"
        self._rig = rig

    @contextmanager
    def inside(self):
        """Sockets that this thread opens meanwhile are the host's."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as there:
            _enter(there)
            try:
                yield
            finally:
                _enter(home)

    def start(self, gossip=f"0.0.0.0:{PORT}", **settings):
        """A peer that sees the rig's names. Its API is on the host's loopback."""
        own_names = ["sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', self._rig.hosts_file]
        prefix = ["ip", "netns", "exec", self.namespace, *own_names]
        peer = self._rig.peers.start(gossip=gossip, prefix=prefix, **settings)
        peer.post = self.inside()(peer.post)
        return peer


class Rig:
    def __init__(self, folder):
        self.router = f"driftpeer-{secrets.token_hex(4)}"
        self.hosts = []
        self.peers = None
        self.hosts_file = folder / "hosts"
        self._folder = folder

    def __enter__(self):
        if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
            pytest.skip("the rig needs root, iproute2 and nftables")
        if subprocess.run(["ip", "netns", "add", self.router], capture_output=True).returncode:
            pytest.skip("network namespaces can't be made here")
        forward = "echo 1 > /proc/sys/net/ipv4/ip_forward; echo 1 > /proc/sys/net/ipv6/conf/all/forwarding"
        no_wait = "echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad"
        _run("ip", "netns", "exec", self.router, "sh", "-ec", f"{forward}; {no_wait}")
        self.name()
        return self

    def __exit__(self, *_):
        if self.peers:
            self.peers.__exit__()
        for namespace in [*(host.namespace for host in self.hosts), self.router]:
            subprocess.run(["ip", "netns", "delete", namespace])

    def build(self, cluster, hosts, mtu=1500):
        self.peers = Peers(self._folder, cluster)
        for number in range(1, hosts + 1):
            self.hosts.append(host := Host(self, number))
            at_router = f"""
                link add {host.link} mtu {mtu} type veth peer name eth0 netns {host.namespace}
                address add 10.1.{number}.1/24 dev {host.link}
                address add fd00:{number}::1/64 dev {host.link} nodad
                link set {host.link} up"""
            at_host = f"""
                link set lo up
                link set eth0 mtu {mtu} up
                address add {host.ip}/24 dev eth0
                address add {host.ip6}/64 dev eth0 nodad
                route add 10.1.0.0/16 via 10.1.{number}.1
                route add fd00::/16 via fd00:{number}::1"""
            _run("ip", "netns", "add", host.namespace)
            _run("ip", "-n", self.router, "-batch", "-", text=at_router + "\n")
            _run("ip", "-n", host.namespace, "-batch", "-", text=at_host + "\n")
        return self.hosts

    def name(self, **addresses):
        self.hosts_file.write_text("".join(f"{ip} {name}\n" for name, ip in addresses.items()))

    def drop(self, *matches):
        """From now on the router drops what these nftables expressions match, before any reassembly."""
        self._chain("faults", "filter hook prerouting priority -450", [f"{match} drop" for match in matches])

    def lose(self, percent):
        self.drop(f"numgen random mod 100 < {percent}")

    def cut_off(self, *hosts):
        side = "{" + ", ".join(host.ip for host in hosts) + "}"
        self.drop(f"ip saddr {side} ip daddr != {side}", f"ip daddr {side} ip saddr != {side}")

    def hide(self, host):
        """Put `host` behind NAT that gives every flow a random port, and lets only replies in."""
        self._chain("nat", "nat hook postrouting priority 100", [f"iif {host.link} masquerade fully-random"])
        self._chain("inbound", "filter hook forward priority 0", [f"oif {host.link} ct state new drop"])

    def _chain(self, name, hook, rules):
        table = f"table inet {name}"
        script = f"{table}\ndelete {table}\n{table} {{\nchain rules {{\ntype {hook}\n" + "\n".join(rules)
        _run("ip", "netns", "exec", self.router, "nft", "-f", "-", text=script + "\n}\n}\n")
