"""The learning methods that a cluster can name."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from numpy.random import Generator

from peer.protocol.method import Method

if TYPE_CHECKING:
    from peer.protocol.cluster import Cluster

Factory = Callable[["Cluster", Generator], Method]


def _on_demand(name: str) -> Factory:
    # A method's module imports `Cluster`, which checks its name here.
    return lambda cluster, rng: resolve_name(name)(cluster, rng)


METHODS: dict[str, Factory] = {
    "challenger": _on_demand("peer.protocol.challenger:Challenger"),
    "adagolf": _on_demand("peer.protocol.golf:AdaGoLF"),
    "minadagolf": _on_demand("peer.protocol.golf_min:MinAdaGoLF"),
    "golf": _on_demand("peer.protocol.golf:GoLF"),
}
