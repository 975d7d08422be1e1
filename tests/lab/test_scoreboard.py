import subprocess
import sys
from pathlib import Path

import pytest

from peer.lab import scoreboard
from peer.lab.cache import code_version, imported_by
from peer.lab.datasets import segmentation
from peer.lab.scoreboard import Entry, gain, score, standard_cells

SCRIPT = Path(__file__).parents[2] / "scripts" / "scoreboard.py"
CELL = {"small": {"peers": 5}}


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_only_the_method_whose_code_changed_is_run_again(tmp_path, monkeypatch):
    board = score(CELL, ["adagolf", "local"], [1, 2], 20, tmp_path, workers=1)
    first = stamps(tmp_path)
    assert len(first) == 4 and board["small"]["local"].standard_error > 0

    version = scoreboard._method_version
    monkeypatch.setattr(scoreboard, "_method_version", lambda name: version(name) + "!" * (name == "local"))
    again = score(CELL, ["adagolf", "local"], [1, 2], 20, tmp_path, workers=1)
    assert len(stamps(tmp_path)) == 6 and first.items() <= stamps(tmp_path).items()
    assert again["small"]["local"].error == board["small"]["local"].error

    monkeypatch.setattr(scoreboard, "_shared_version", lambda: "changed")
    assert score(CELL, ["adagolf"], [1], 20, tmp_path)["small"]["adagolf"].outdated


def test_a_version_follows_imports_and_ignores_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trial_method.py").write_text("from trial_rule import STEP\nfrom math import pi\n")
    versions = []
    for text in ("STEP = 1", "STEP  =  1  # a comment", "STEP = 2"):
        (tmp_path / "trial_rule.py").write_text(text)
        versions.append(code_version(imported_by("trial_method", ("trial_",))))
    assert versions[0] == versions[1] != versions[2]


def test_gain_is_a_geometric_mean():
    rows = [
        {"adagolf": Entry(0.4, None, 0, 0, False), "new": Entry(e, None, 0, 0, False)} for e in (0.2, 0.05)
    ]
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
