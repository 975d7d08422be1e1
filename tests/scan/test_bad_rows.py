"""A history with a few rows that cannot be read."""

import numpy as np
import pytest

from peer.scan import scan

BAD = {10: "Bad Input,1,2", 1500: "0.5,1,n.b.", 2500: "0.5,1", 3003: "(3000 rows affected)"}


def test_they_stop_the_scan_unless_skipped(tmp_path):
    rng = np.random.default_rng(0)
    x, flag = rng.normal(size=3000), rng.integers(0, 2, 3000)
    y = x * np.where(np.arange(3000) < 2000, 3, -3) + rng.normal(size=3000)
    lines = ["x,flag,y", *map("{:.3f},{},{:.3f}".format, x, flag, y)]
    (clean := tmp_path / "clean.csv").write_text("\n".join(lines) + "\n")
    for at, line in BAD.items():
        lines.insert(at + 1, line)
    (dirty := tmp_path / "dirty.csv").write_text("\n".join(lines) + "\n")

    with pytest.raises(ValueError, match=r"dirty.csv, line \d+"):
        scan(dirty, target="y")
    result, expected = scan(dirty, target="y", skip_bad=True), scan(clean, target="y")
    assert (result.rows, result.drifts) == (3000, expected.drifts) and result.drifts
    assert result.notes == [f"Skipped {dirty}, line 12, column 'x': 'Bad Input' is not a number, and 3 more"]


@pytest.mark.parametrize("choice", ["ignore", "categories"])
def test_a_column_that_is_overruled_is_not_read_as_numbers(tmp_path, choice):
    rows = (f"{n % 7},{n % 20}.5%,{n % 2}\n" for n in range(400))
    (path := tmp_path / "loans.csv").write_text("x,rate,y\n" + "".join(rows))
    assert scan(path, "y", **{choice: ["Rate"]}).rows == 400


def test_bounds_are_read_in_a_column_that_is_given_as_numbers(tmp_path):
    rows = (f"{['<5', '<5', '7', '>9'][n % 4]},{n % 2}\n" for n in range(400))
    (path := tmp_path / "labs.csv").write_text("crp,y\n" + "".join(rows))
    [column] = scan(path, "y", numbers=["crp"]).schema.columns
    assert (column.kind, column.center) == ("number", 6.5)


def test_an_ignored_column_of_unix_times_can_date_the_rows(tmp_path):
    rows = (f"{1_700_000_000 + 600 * n},{n % 7},{n % 2}\n" for n in range(400))
    (path := tmp_path / "rows.csv").write_text("at,x,y\n" + "".join(rows))
    assert scan(path, "y", time="at", ignore=["at"]).dates[0].startswith("2023-11-14")
