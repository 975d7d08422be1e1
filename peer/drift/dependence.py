"""How far rows depend on their neighbours, which discounts any evidence from them."""

import numpy as np

from peer.drift.jit import kernel
from peer.learning.model import Floats


def correlation_time(series: Floats) -> float:
    """How many rows are worth one independent row, by Geyer's initial positive sequence."""
    if not _follows_last(series):
        return 1.0
    centred, size = series - series.mean(), len(series) // 2 * 2
    covariances = np.fft.irfft(np.square(np.abs(np.fft.rfft(centred, 2 << size.bit_length()))))[:size]
    pairs = covariances[::2] + covariances[1::2]
    return max(1.0, 2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() / covariances[0] - 1)


@kernel(fastmath={"reassoc"})
def _follows_last(series: Floats) -> bool:
    """Whether the correlation at lag 1 is beyond chance."""
    total = lagged = squares = 0.0
    for row in range(len(series)):
        total += series[row]
    mean = total / max(len(series), 1)
    for row in range(len(series)):
        squares += (series[row] - mean) * (series[row] - mean)
    for row in range(len(series) - 1):
        lagged += (series[row] - mean) * (series[row + 1] - mean)
    return bool(lagged * np.sqrt(len(series) // 2 * 2) > 3 * squares)
