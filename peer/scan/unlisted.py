"""Names for the features that a category's unlisted values share, from the values that a history puts there.

The schema lists only values that are common in the first rows, and the others fall in a few buckets by hash.
"""

from collections import Counter, defaultdict

import numpy as np

from peer.scan.bayes import Cells
from peer.scan.plan import Columns, Plan
from peer.schema.values import commonest, count_values

REMEMBERED = 1000  # values of each bucket, the commonest
NAMED = 3  # of them, at most
MINOR = 0.05  # the share of a bucket's rows that its name may leave out

Counts = dict[int, Counter[object]]  # of cells, by feature


def count_unlisted(plan: Plan, columns: Columns, cells: Cells) -> Counts:
    """`cells` are those of the `columns`."""
    return {
        feature: Counter(columns[name][rows].tolist())
        for feature, name in plan.buckets.items()
        if len(rows := np.flatnonzero(cells[:, feature]))
    }


class UnlistedValues:
    def __init__(self) -> None:
        self._counts: Counts = defaultdict(Counter)
        self._rows: Counter[int] = Counter()

    def add(self, counts: Counts) -> None:
        for feature, own in counts.items():
            self._rows[feature] += own.total()
            self._counts[feature].update(own)
            if len(self._counts[feature]) > 2 * REMEMBERED:
                self._counts[feature] = Counter(dict(self._counts[feature].most_common(REMEMBERED)))

    def names(self) -> dict[int, str]:
        """By feature, such as "west", "west or east", or "west, east, north or others"."""
        return {
            feature: _name(count_values(own), self._rows[feature]) for feature, own in self._counts.items()
        }


def _name(counts: Counter[str], rows: int) -> str:
    named, rest = [], rows
    for value in commonest(counts, 1, NAMED):
        if rest > MINOR * rows:
            named.append(value)
            rest -= counts[value]
    *first, last = [*named, "others"] if rest > MINOR * rows else named
    return f"{', '.join(first)} or {last}" if first else last
