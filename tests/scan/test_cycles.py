"""A rule that follows the weekday or the hour is one rule."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from peer.scan import scan
from peer.scan.window import Window
from tests.scan.histories import near, positions, sea_history

ROWS = 16_000
MONDAY = np.datetime64("2024-01-01T00:00:00")


def dated(cycle, flips, drift=ROWS):
    """Weekends or nights raise the odds, or turn `a` round. From row `drift` on, `b` is turned round."""
    rng = np.random.default_rng(0)
    seconds = np.arange(ROWS) * (120 if cycle == "weekday" else 20)
    apart = seconds // 86_400 % 7 >= 5 if cycle == "weekday" else seconds // 3600 % 24 < 7
    a, b = rng.normal(size=(2, ROWS))
    scores = np.where(apart, -3, 3) * a if flips else 2 * a + 3 * apart - 1
    scores += np.where(np.arange(ROWS) < drift, 1.5, -1.5) * b
    return pd.DataFrame({"when": MONDAY + seconds, "a": a, "b": b, "y": rng.logistic(size=ROWS) < scores})


@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize("cycle", ["weekday", "hour"])
def test_a_cycle_is_no_drift_and_hides_none(cycle, flips):
    assert positions(scan(dated(cycle, flips), "y")) == []
    result = scan(dated(cycle, flips, drift=11_000), "y")
    assert near(positions(result), [11_000], 300)
    assert f"follows the {cycle} of 'when'" in result.notes[-1]


def test_a_file_is_read_again_and_a_pipe_gets_a_warning(tmp_path):
    dated("weekday", flips=True).to_csv(file := tmp_path / "rows.csv", index=False)
    result = scan(file, "y")
    assert (result.rows, result.drifts) == (ROWS, [])
    command = [sys.executable, "-m", "peer", "scan", "-", "--label", "y"]
    piped = subprocess.run(command, input=file.read_text(), capture_output=True, text=True, check=True)
    assert "Some drifts may be only that" in piped.stderr


@pytest.mark.parametrize("seconds", [5, 20, 300])
def test_drifts_alone_are_no_cycle(seconds):
    points, labels = sea_history()
    table = {"when": MONDAY + seconds * np.arange(len(labels)), "a": points[:, 0], "b": points[:, 1]}
    result = scan(table, labels)
    assert len(result.drifts) == 3 and "follows" not in " ".join(result.notes)


def test_the_nearest_labelled_rows_of_each_slot_are_matched():
    labels, slots = np.array([1, 1, 1, -1, 1, 1, 1, 1, 1], np.int16), np.array([1, 1, 2, 1, 3, 1, 2, 2, 4])
    matched = Window(np.zeros((9, 1), np.float32), labels, slots=slots).matched_labels(5)
    assert np.flatnonzero(matched >= 0).tolist() == [1, 2, 5, 6]
