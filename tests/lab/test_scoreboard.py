import subprocess
import sys
from pathlib import Path

import pytest

from peer.lab import cache
from peer.lab.datasets import segmentation
from peer.lab.scoreboard import Entry, gain, score, standard_cells

SCRIPT = Path(__file__).parents[2] / "scripts" / "scoreboard.py"
CELL = {"small": {"peers": 5}}


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_a_cell_is_run_again_only_when_the_source_has_changed(tmp_path, monkeypatch):
    board = score(CELL, ["adagolf", "local"], [1, 2], 20, tmp_path, workers=1)
    first = stamps(tmp_path)
    assert len(first) == 4 and board["small"]["local"].standard_error > 0
    assert score(CELL, ["adagolf", "local"], [1, 2], 20, tmp_path) == board and stamps(tmp_path) == first

    monkeypatch.setattr(cache, "code_version", lambda: "changed")
    again = score(CELL, ["local"], [1, 2], 20, tmp_path, workers=1)
    assert len(stamps(tmp_path)) == 6 and again["small"]["local"].error == board["small"]["local"].error


def test_the_version_follows_a_change_anywhere_in_the_package(tmp_path):
    versions = []
    for name, text in zip("abc", ("STEP = 1", "STEP = 1", "STEP = 2"), strict=True):
        (tmp_path / name / "inner").mkdir(parents=True)
        (tmp_path / name / "inner" / "rule.py").write_text(text)
        versions.append(cache.code_version(tmp_path / name))
    assert versions[0] == versions[1] != versions[2]


def test_gain_is_a_geometric_mean():
    rows = [{"adagolf": Entry(0.4, None, 0, 0), "new": Entry(e, None, 0, 0)} for e in (0.2, 0.05)]
    assert gain(rows, "new") == pytest.approx(4)


def test_segmentation_is_pooled_without_repeats(tmp_path):
    (tmp_path / "segment_train.csv").write_text("a,class\n1.5,x\n2.5,y\n")
    (tmp_path / "segment_test.csv").write_text("class,a\nx,1.50\ny,3.5\n")
    assert Path(segmentation(tmp_path, tmp_path)["data"]).read_text() == "a,class\n1.5,x\n2.5,y\n3.5,y\n"
    assert len(standard_cells(tmp_path, tmp_path)) == 12


def test_the_script_prints_a_table(tmp_path):
    flags = ["--faults", "--cell", "*hard/1", "--cycles", "10", "--seeds", "1", "--cache", tmp_path]
    lines = subprocess.check_output([sys.executable, SCRIPT, "adagolf", *flags], text=True).splitlines()
    assert lines[2].startswith("| af-hard/1 | 0.") and lines[3].endswith("| 1.00 |")
