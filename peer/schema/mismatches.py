"""Signs that sites write one thing in two ways, so that the model would take it for two."""

import re
from collections.abc import Iterator, Mapping, Set
from itertools import combinations

from peer.schema.names import TRUTH, fold, is_yes_and_no, listing, show, unpadded
from peer.schema.profile import ColumnProfile

FEW_VALUES = 10  # with more, a category is likely to name each site's own things, such as its branches
FAR = 4.0  # standard deviations between two sites' means

_DECORATION = re.compile(r"[(\[][^()\[\]]*[)\]]\Z|[\W_]")  # a closing unit in brackets, or punctuation

BySite = Mapping[str, ColumnProfile]


def unlike_cells(name: str, sites: BySite) -> Iterator[str]:
    """At most one warning: of two sites that write their values apart, or whose numbers lie far apart."""
    for (site, own), (other_site, other) in combinations(sites.items(), 2):
        if _written_apart(own, other):
            yield (
                f"Warning: {show(name)} is {listing(own.values, 4)} in {site}, "
                f"but {listing(other.values, 4)} in {other_site}. "
                "If these mean the same, the sites must write them alike."
            )
            return
        if own.moments and other.moments and not (own.binary and other.binary):
            spread = min(own.moments.deviation, other.moments.deviation)
            if 0 < FAR * spread < abs(own.moments.mean - other.moments.mean):
                yield (
                    f"Warning: {show(name)} is about {own.moments.mean:.4g} in {site}, "
                    f"but {other.moments.mean:.4g} in {other_site}. Check that the sites use one unit."
                )
                return


def like_names(columns: Mapping[str, BySite], used: Set[str]) -> Iterator[str]:
    """A warning for each two columns that no site has both of, and that differ only in punctuation or a unit.

    One of them must be `used`.
    """
    first: dict[str, str] = {}
    for name, sites in columns.items():
        earlier = first.setdefault(_DECORATION.sub("", fold(name)), name)
        if (name in used or earlier in used) and sites.keys().isdisjoint(columns[earlier]):
            yield (
                f"Warning: {show(earlier)} and {show(name)} count as two columns. "
                "If they are one, the sites must name it alike."
            )


def _written_apart(own: ColumnProfile, other: ColumnProfile) -> bool:
    """Whether they share no value, or each has a yes and a no of its own beside one such as `unknown`."""
    if not all(2 <= len(site.values) <= FEW_VALUES for site in (own, other)):
        return False
    ours, theirs = _keys(own), _keys(other)
    unshared = ours - theirs, theirs - ours
    return ours.isdisjoint(theirs) or all(is_yes_and_no(TRUTH.keys() & keys) for keys in unshared)


def _keys(column: ColumnProfile) -> set[str]:
    return {unpadded(fold(value)) for value in column.values}
