"""A column of 0 and 1 may come to hold text."""

import numpy as np
import pandas as pd
import pytest

from peer.scan import scan

ROWS = 3000


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    member, paid = rng.integers(0, 2, (2, ROWS))
    table = pd.DataFrame({"member": member, "paid": paid, "refund": 0}, dtype=object)
    table["x"] = rng.normal(size=ROWS).round(3)
    table["y"] = rng.logistic(size=ROWS) < table["x"] + 3 * member - 1.5
    return table


@pytest.fixture(params=["memory", "file"])
def saved(request, tmp_path):
    def save(table):
        table.to_csv(tmp_path / "rows.csv", index=False)
        return table if request.param == "memory" else tmp_path / "rows.csv"

    return save


def test_other_text_makes_it_a_category(frame, saved):
    frame.loc[2000::3, "member"] = "unknown"
    result, told = scan(saved(frame), "y"), scan(saved(frame), "y", categories=["member"])
    assert (result.schema, result.changes, result.rows) == (told.schema, told.changes, ROWS)
    assert [column.kind for column in result.schema.columns[:2]] == ["category", "number"]
    assert "'unknown'" in result.notes[-1]


def test_a_later_yes_and_no_are_1_and_0(frame, saved):
    frame.loc[2500, "paid"] = None
    clean = scan(saved(frame), "y")
    frame.loc[2000:, "member"] = frame["member"].map({0: "No", 1: "Yes"})
    result = scan(saved(frame), "y")
    assert (result.schema, result.error, result.notes) == (clean.schema, clean.error, [])


@pytest.mark.parametrize(("column", "numbers"), [("refund", []), ("member", ["member"])])
def test_text_among_amounts_is_refused(frame, saved, column, numbers):
    frame.loc[2000, column] = "much"
    with pytest.raises(ValueError, match=f"column '{column}'.*'much'"):
        scan(saved(frame), "y", numbers=numbers)
