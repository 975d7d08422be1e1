import numpy as np
import pytest

from peer.drift.cusum import new_groups, watch
from peer.drift.ddm import RIGHT, WRONG

ROWS, CHANGE = 40_000, 20_000


def first_alarm(chances, armed_from=0):
    """`chances(row, predicted, margin)` gives each row's chance of an error."""
    rng = np.random.default_rng(0)
    predicted, margins = rng.integers(0, 4, ROWS, np.int16), rng.random(ROWS, np.float32)
    wrong = rng.random(ROWS) < chances(np.arange(ROWS), predicted, margins)
    return watch(
        new_groups(), np.where(wrong, WRONG, RIGHT).astype(np.int8), predicted, margins, 0, armed_from
    )


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.3, 1.0])
def test_a_steady_error_rate_raises_no_alarm(rate):
    assert first_alarm(lambda *_: rate) == (-1, -1)


@pytest.mark.parametrize("later", [0.03, 0.4])
def test_a_rise_or_a_fall_does(later):
    alarm, since = first_alarm(lambda row, *_: np.where(row < CHANGE, 0.2, later))
    assert CHANGE - 200 < since < alarm < CHANGE + 300


def test_so_does_a_change_among_the_unsure_rows_of_one_class():
    def chances(row, predicted, margin):
        return np.where((row >= CHANGE) & (predicted == 2) & (margin < 0.1), 0.8, 0.1)

    assert CHANGE < first_alarm(chances)[0] < CHANGE + 1500


def test_an_alarm_waits_until_the_charts_are_armed():
    assert first_alarm(lambda row, *_: np.where(row < CHANGE, 0.2, 0.6), CHANGE + 500)[0] == CHANGE + 500
