"""A yes/no column may come to hold something else."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from peer.scan import scan

ROWS = 6000


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    member, paid = rng.choice(["yes", "no"], (2, ROWS))
    x = rng.normal(size=ROWS)
    table = pd.DataFrame({"member": member, "paid": paid, "x": x})
    table["y"] = rng.logistic(size=ROWS) < x + 3 * (member == "yes") - 1.5
    table.loc[(table.index >= 3000) & (rng.random(ROWS) < 0.4), "member"] = "unknown"
    table.loc[5000, "paid"] = "partly"
    return table


@pytest.mark.parametrize("from_file", [False, True])
def test_the_column_is_then_a_category(frame, tmp_path, from_file):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    data = tmp_path / "rows.csv" if from_file else frame
    result, told = scan(data, "y"), scan(data, "y", categories=["member", "paid"])
    assert (result.schema, result.changes) == (told.schema, told.changes)
    [change] = result.changes
    assert (change.kind, change.details[0].feature) == ("inputs", "member=unknown")
    assert ["'unknown'" in result.notes[0], "'partly'" in result.notes[1]] == [True, True]


def test_from_a_pipe_such_cells_are_empty_and_a_note_says_so(frame):
    command = [sys.executable, "-m", "peer", "scan", "-", "--label", "y"]
    done = subprocess.run(
        command, input=frame.to_csv(index=False), capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith("6,000 rows")
    assert "'unknown'" in done.stderr and "--category" in done.stderr


def test_a_bad_number_beside_it_is_still_refused(frame):
    frame["x"] = frame["x"].astype(object)
    frame.loc[4000, "x"] = "much"
    with pytest.raises(ValueError, match="row 4000, column 'x'"):
        scan(frame, "y")
