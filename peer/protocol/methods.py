"""The learning methods that a cluster can name."""

from collections.abc import Callable
from pkgutil import resolve_name

from numpy.random import Generator

from peer.protocol.cluster import Cluster
from peer.protocol.method import Method

Factory = Callable[[Cluster, Generator], Method]


def _on_demand(name: str) -> Factory:
    # A peer's memory is tight, so it imports only its own method.
    return lambda cluster, rng: resolve_name(name)(cluster, rng)


METHODS: dict[str, Factory] = {
    "challenger": _on_demand("peer.protocol.challenger:Challenger"),
    "adagolf": _on_demand("peer.protocol.golf:AdaGoLF"),
    "minadagolf": _on_demand("peer.protocol.golf_min:MinAdaGoLF"),
    "golf": _on_demand("peer.protocol.golf:GoLF"),
}
