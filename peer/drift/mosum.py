"""Steps in many series at once, by moving sums at several scales (MOSUM; Eichinger and Kirch, 2018).

Rows come summed in bins. Each window compares as many bins after its middle as before it.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.drift.jit import kernel
from peer.learning.model import Floats, Labels

MIDDLES = 4  # windows of one scale whose middles lie within half a window


class Series(NamedTuple):
    """Each is (bins, series)."""

    counts: Floats
    sums: Floats
    squares: Floats


@lru_cache(maxsize=16)
def windows(bins: int, least: int = 1) -> Labels:
    """Each window's first bin, middle and end. Halves have `least` bins, twice that, and so on."""
    parts: list[Labels] = [np.empty((0, 3), np.intp)]
    half = least
    while 2 * half <= bins:
        middles = np.arange(half, bins - half + 1, max(1, half // MIDDLES))
        parts.append(middles[:, None] + half * np.arange(-1, 2))
        half *= 2
    return np.concatenate(parts)


def contrasts(series: Series, spans: Labels) -> tuple[Floats, Floats]:
    """For each window and series: the step in the mean, and its variance if rows were independent."""
    bins, width = series.sums.shape
    totals = np.zeros((3, bins + 1, width))
    np.cumsum(series, axis=1, out=totals[:, 1:])
    steps, variances = np.empty((2, len(spans), width))
    _contrast(totals, spans, steps, variances)
    return steps, variances


@kernel()
def _contrast(totals: Floats, spans: Labels, steps: Floats, variances: Floats) -> None:
    for index in range(len(spans)):
        start, middle, stop = spans[index, 0], spans[index, 1], spans[index, 2]
        for series in range(totals.shape[2]):
            before = totals[0, middle, series] - totals[0, start, series]
            after = totals[0, stop, series] - totals[0, middle, series]
            early = totals[1, middle, series] - totals[1, start, series]
            late = totals[1, stop, series] - totals[1, middle, series]
            squares = totals[2, stop, series] - totals[2, start, series]
            scatter = squares - (early + late) * (early + late) / (before + after)
            comparable = min(before, after) > 0.25 * max(before, after)
            steps[index, series] = late / after - early / before if comparable else 0.0
            variances[index, series] = max(scatter / (before * after), 1e-12) if comparable else 1.0


def critical_value(tests: int, chance: float) -> float:
    """The squared standard errors that the largest of so many contrasts passes with at most this chance."""
    return 2 * float(np.log(max(tests, 1) / chance))


def holding(spans: Labels, steps: list[int]) -> NDArray[np.bool_]:
    """The windows that hold any of these steps."""
    ordered = np.sort(steps)
    return ordered.searchsorted(spans[:, 0], "right") < ordered.searchsorted(spans[:, 2])


def strongest(series: Series, spans: Labels, scores: Floats, taken: list[int]) -> Iterator[tuple[int, int]]:
    """The windows with a score above 0, best first, each with the first bin after its step.

    A window is passed over if it holds a step that is in `taken`, or that was given earlier.
    """
    if not scores.max(initial=0.0):
        return
    best = scores.max(axis=1, initial=0.0)
    best[holding(spans, taken)] = 0
    while best.any():
        index = best.argmax()
        start, _, stop = spans[index].tolist()
        counts, sums = (part[start:stop, scores[index].argmax()].cumsum() for part in series[:2])
        bridge = np.square(sums - counts * sums[-1] / counts[-1]) / (counts * (counts[-1] - counts) + 1e-9)
        step = start + 1 + int(bridge[:-1].argmax())
        best[holding(spans, [step])] = 0
        yield int(index), step
