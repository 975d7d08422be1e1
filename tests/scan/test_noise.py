"""A target's noise may wander, as a sensor's or a price's does. That is no drift, and hides none."""

import numpy as np
import pytest
from scipy.signal import lfilter

from peer.scan import scan
from tests.scan.histories import near, positions

ROWS, CHANGE = 12_000, 7000
LATER = np.arange(ROWS) >= CHANGE


def readings(memory, freedom=1000):
    """The columns, and a linear rule on them plus autoregressive noise with a variance of about 1."""
    rng = np.random.default_rng(0)
    points, shocks = rng.normal(size=(ROWS, 3)), rng.standard_t(freedom, ROWS)
    return points, points @ [2, 1, 0] + lfilter([(1 - memory**2) ** 0.5], [1, -memory], shocks / shocks.std())


@pytest.mark.parametrize(("memory", "freedom"), [(0.95, 1000), (0.99, 1000), (0.995, 1000), (0.99, 4)])
def test_wandering_noise_is_no_drift(memory, freedom):
    points, target = readings(memory, freedom)
    assert positions(scan(points, target=target)) == []


def test_wandering_noise_that_multiplies_is_no_drift():
    points, target = readings(0.99)
    assert positions(scan(points, target=np.exp(target / 3))) == []


@pytest.mark.parametrize("memory", [0.95, 0.995])
def test_a_new_slope_is_found_amid_wandering_noise(memory):
    points, target = readings(memory)
    assert near(positions(scan(points, target=target - 2 * points[:, 1] * LATER)), [CHANGE], 5)


@pytest.mark.parametrize("memory", [0.95, 0.995])
def test_a_jump_is_found_amid_wandering_noise(memory):
    points, target = readings(memory)
    assert positions(scan(points, target=target + 5 * LATER)) == [CHANGE]


def test_more_noise_is_a_drift_where_it_hardly_wanders():
    points, target = readings(0.3)
    assert near(
        positions(scan(points, target=target + 2 * LATER * (target - points @ [2, 1, 0]))), [CHANGE], 100
    )
