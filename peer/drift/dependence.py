"""How far rows depend on their neighbours, which discounts any evidence from them."""

import numpy as np

from peer.learning.model import Floats


def correlation_time(series: Floats) -> float:
    """How many rows are worth one independent row, by Geyer's initial positive sequence."""
    centred, size = series - series.sum() / max(len(series), 1), len(series) // 2 * 2
    if centred[:-1] @ centred[1:] * size**0.5 <= 3 * (centred @ centred):  # lag 1 is within chance
        return 1.0
    covariances = np.fft.irfft(np.square(np.abs(np.fft.rfft(centred, 2 << size.bit_length()))))[:size]
    pairs = covariances[::2] + covariances[1::2]
    return max(1.0, 2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() / covariances[0] - 1)
