import csv
import gzip

import numpy as np

from peer.lab import omr
from peer.lab.figure import FigureSettings
from peer.lab.reproduce import reproduce
from peer.scan import Drift


def test_section_4b_the_error_takes_the_furthest_close_detection_and_a_penalty_for_a_miss():
    assert omr.position_error([14_900, 15_400, 22_500, 30_050], omr.SEA) == 400 + 50 + 5000
    assert omr.position_error([], omr.USENET) == 5 * 400


def test_an_early_or_repeated_alarm_is_false():
    drifts = [Drift(900, 1000), Drift(14_990, 15_200), Drift(20_500, 21_000), Drift(45_000, 45_100)]
    assert omr.score(drifts, omr.SEA) == omr.Score(5300, 5010, 2, 1)


def test_figures_4_and_5_are_drawn(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    words = rng.integers(0, 2, (5931, 4))
    labels = words[:, 0] ^ np.searchsorted(omr.USENET.changes, np.arange(5931), side="right") % 2
    with gzip.open(tmp_path / omr.USENET_FILE, "wt") as file:
        csv.writer(file).writerows([[*"abcd", "class"], *np.column_stack((words, labels)).tolist()])
    monkeypatch.setattr(omr, "QUICK_MAPPERS", (2, 20))
    monkeypatch.setattr(omr, "QUICK_CHUNKS", (128,))
    written = reproduce(
        ["omr4", "omr5"], FigureSettings(True, tmp_path, tmp_path / "runs"), tmp_path, workers=1
    )
    assert [path.name for path in written] == ["omr4.csv", "omr4.png", "omr5.csv", "omr5.png"]
    rows = csv.DictReader(written[0].read_text().splitlines())
    error = {(row["data"], row["method"], int(row["mappers"])): float(row["located"]) for row in rows}
    assert (
        error["SEA", "ddm", 20]
        > error["SEA", "ddm", 2]
        > error["SEA", "cusum", 2]
        == error["SEA", "cusum", 20]
    )
    assert error["Usenet", "cusum", 2] < 10
