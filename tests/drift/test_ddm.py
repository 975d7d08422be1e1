import numpy as np
import pytest
from river.drift.binary import DDM

from peer.drift.ddm import NO_WARNING, RIGHT, SKIPPED, WRONG, new_detector, watch


def our_signals(correct):
    detector, signals = new_detector(), []
    for row in range(len(correct)):
        if watch(detector, correct[row : row + 1], row) == row:
            detector, signals = new_detector(), [*signals, "drift"]
        else:
            signals.append("normal" if detector[0]["warning"] == NO_WARNING else "warning")
    return signals


@pytest.mark.parametrize("seed", range(8))
def test_section_2a_signals_where_river_does(seed):
    rng = np.random.default_rng(seed)
    wrong = rng.random(4000) < np.repeat(rng.uniform(0.05, 0.7, 8), 500)
    wrong[::25] = True  # so that no warm-up is free of errors, which is our one departure
    river, expected = DDM(), []
    for error in wrong.tolist():
        river.update(error)
        expected.append(
            "drift" if river.drift_detected else "warning" if river.warning_detected else "normal"
        )
    assert {"drift", "warning"} <= set(expected)
    assert our_signals(np.where(wrong, WRONG, RIGHT).astype(np.int8)) == expected


@pytest.mark.parametrize("outcome", [RIGHT, WRONG])
def test_a_stream_that_is_all_right_or_all_wrong_raises_no_alarm(outcome):
    detector = new_detector()
    assert watch(detector, np.full(100_000, outcome, np.int8), 0) == -1
    assert detector[0]["warning"] == NO_WARNING


def test_the_first_error_is_no_drift_but_a_run_of_them_is():
    correct = np.array([RIGHT] * 500 + [WRONG] + [RIGHT] * 100 + [WRONG] * 20, np.int8)
    assert 601 <= watch(new_detector(), correct, 0) <= 605


def test_skipped_rows_keep_their_numbers_and_nothing_else():
    correct = np.array([RIGHT, RIGHT, RIGHT, WRONG] * 50 + [WRONG] * 100, np.int8)
    spaced = np.column_stack((correct, np.full_like(correct, SKIPPED))).ravel()
    assert watch(new_detector(), spaced, 0) == 2 * watch(new_detector(), correct, 0) > 400
