"""Time columns, the order of rows, and columns that start late."""

import numpy as np
import pandas as pd
import pytest

from peer.scan import ordering, scan
from peer.scan.times import iso, read_as_time
from tests.scan.histories import CHANGES, ROWS, loans, near, positions

HOURS = pd.date_range("2021-03-01", periods=ROWS, freq="h")


@pytest.mark.parametrize(
    "written",
    [
        HOURS.to_numpy(),
        HOURS.to_pydatetime(),
        *(
            HOURS.strftime(form).to_numpy(object)
            for form in ("%Y-%m-%dT%H:%M:%S.%fZ", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d-%b-%Y %H:%M")
        ),
        HOURS.as_unit("s").asi8,
        HOURS.as_unit("ms").asi8,
        44_256 + np.arange(ROWS) / 24,
    ],
)
def test_times_are_read_as_people_write_them(written):
    seconds = read_as_time("when", [written]).seconds(written[[0, 13 + 24 * 30]])
    assert list(map(iso, seconds)) == ["2021-03-01", "2021-03-31T13:00:00"]


def test_a_day_that_does_not_exist_is_no_time():
    column = read_as_time("day", [np.array([20210227, 20210228])])
    assert list(map(iso, column.seconds(np.array([20210228, 20210229])))) == ["2021-02-28", None]


def test_a_month_stands_for_its_first_day_and_other_text_for_no_time():
    column = read_as_time("month", [np.array(["2024-01", "2024-02"], object)])
    cells = np.array(["2024-03", "soon", "12", None], object)
    assert list(map(iso, column.seconds(cells))) == ["2024-03-01", None, None, None]


def dated():
    return loans().assign(born=HOURS.to_numpy()[np.random.default_rng(0).permutation(ROWS)], when=HOURS)


def test_the_column_that_is_in_order_dates_the_drifts():
    result = scan(dated(), "verdict")
    assert near(positions(result), CHANGES, 5)
    assert [pd.Timestamp(own["time"]) for own in result.to_dict()["drifts"]] == list(HOURS[positions(result)])
    assert "time" not in scan(loans(), "verdict").to_dict()["drifts"][0]


@pytest.mark.parametrize("in_memory", [2**26, 1000])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_newest_first_export_is_read_in_time_order(tmp_path, monkeypatch, in_memory, suffix):
    monkeypatch.setattr(ordering, "IN_MEMORY", in_memory)
    getattr(dated()[::-1], f"to_{suffix}")(file := tmp_path / f"rows.{suffix}", index=False)
    result = scan(file, "verdict")
    assert near(positions(result), CHANGES, 5)
    assert result.dates == (iso(HOURS[0].timestamp()), HOURS[-1].isoformat())


def test_the_order_is_found_when_the_first_rows_share_a_date(tmp_path):
    loans().assign(day=np.repeat(["2024-01-01", "2024-01-02", "2024-01-03"], 3000))[::-1].to_csv(
        file := tmp_path / "rows.csv", index=False
    )
    assert scan(file, "verdict").dates == ("2024-01-01", "2024-01-03")


def test_a_given_time_sorts_the_rows_and_a_found_one_tells_of_disorder():
    frame = dated().drop(columns="born")
    assert near(positions(scan(frame.sample(frac=1, random_state=0), "verdict", time="when")), CHANGES, 5)
    assert "Give --time" in scan(pd.concat([frame[::2], frame[1::2]]), "verdict").notes[-1]


@pytest.mark.parametrize("from_file", [False, True])
def test_a_column_that_starts_late_is_used_and_named(tmp_path, from_file):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(8000, 2)), columns=["old", "new"]).assign(never=np.nan)
    frame["y"] = frame["new"] + 0.3 * frame["old"] > 0
    frame.loc[:2999, "new"] = np.nan
    frame.to_csv(file := tmp_path / "rows.csv", index=False)
    result = scan(file if from_file else frame, "y")
    assert [(column.name, column.kind) for column in result.schema.columns] == [
        ("old", "number"),
        ("new", "number"),
    ]
    assert result.drifts == []
    assert [shift.columns for shift in result.shifts] == [("new",)]
    assert result.notes == ["Column 'never' is not used (empty)."]
