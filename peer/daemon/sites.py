"""The cluster's sites, by the names that operators know them by."""

from typing import Any

from peer.daemon.transport import clock
from peer.protocol.method import Site
from peer.protocol.node import Node
from peer.schema.names import fold_case, listing, show, suggest
from peer.schema.times import to_iso


class UnknownSite(ValueError):
    pass


def name_of(site: Site) -> str:
    return site.name or f"{site.id:016x}"


def list_sites(node: Node) -> list[dict[str, Any]]:
    """The sites of `GET /v1/sites`."""
    now = clock()
    return [
        {
            "name": name_of(site),
            "id": f"{site.id:016x}",
            "rows": site.rows,
            "held": site.held,
            "state": "excluded" if site.excluded else "held" if site.held else "active",
            "updated": to_iso(max(now - site.age, 0.0)),
            "self": site.id == node.identity,
        }
        for site in sorted(node.method.sites(), key=name_of)
    ]


def find_site(node: Node, name: str) -> Site:
    """By its id, or by a name that no other site has."""
    sites = node.method.sites()
    found = (
        [site for site in sites if f"{site.id:016x}" == name]
        or [site for site in sites if site.name == name]
        or [site for site in sites if fold_case(name_of(site)) == fold_case(name)]
    )
    if len(found) > 1:
        ids = listing(f"{site.id:016x}" for site in found)
        raise UnknownSite(f"{len(found)} sites are named {show(name)}; give one of their ids: {ids}")
    if not found:
        others = suggest(name, map(name_of, sites)) if sites else "this peer knows of none"
        raise UnknownSite(f"no site is named {show(name)}; {others}")
    return found[0]
