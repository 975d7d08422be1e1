"""Count and order a column's values, with all spellings of a value as one."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from peer.schema.frames import is_missing
from peer.schema.names import fold, spell


def count_values(cells: Iterable[object]) -> Counter[str]:
    """Of the cells that are not missing, under the commonest spelling. A Counter's counts are honoured."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for cell, count in Counter(cells).most_common():
        value = cell.item() if isinstance(cell, np.generic) else cell
        if not is_missing(value) and (key := fold(value)):
            counts[spellings.setdefault(key, spell(value))] += count
    return counts


def in_order(values: Iterable[str]) -> tuple[str, ...]:
    """Whole numbers by size, then text by alphabet: the order of rows has no say."""
    return tuple(
        sorted(values, key=lambda v: (0, int(v), v) if re.fullmatch(r"-?\d{1,18}", v) else (1, 0, fold(v)))
    )


def commonest(counts: Counter[str], least: int, most: int) -> list[str]:
    """Up to `most` values that each have `least` rows or more, the commonest first."""
    return sorted((v for v, count in counts.items() if count >= least), key=lambda v: (-counts[v], v))[:most]
