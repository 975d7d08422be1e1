"""Dates, text and wide categories, from the cells to the features."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from peer.learning.encode import Encoder, RowError
from peer.schema.cells import MAX_TEXT
from peer.schema.columns import MAX_WEIGHTS, MAX_WIDTH, Column, Schema
from peer.schema.infer import decide, infer_schema

TIMES = [datetime(2024, 1, 1) + timedelta(hours=7 * n) for n in range(400)]
ALL = ("hour", "weekday", "month")


def table(cells):
    noise = np.random.default_rng(0).normal(size=len(cells))
    return {"when": cells, "x": noise, "y": np.arange(len(cells)) % 2}


def on(schema, cells):
    name = schema.names[0]
    features = Encoder(schema).rows([{name: cell} for cell in cells])
    return [np.array(schema.feature_names)[row > 0].tolist() for row in features]


@pytest.mark.parametrize(
    ("written", "parts", "form"),
    [
        ("%Y-%m-%dT%H:%M:%S-08:00", ALL, "iso"),
        ("%m/%d/%y %I:%M %p", ALL, "mdy"),
        ("%d/%m/%Y", ALL[1:], "dmy"),
        ("%b %d, %Y", ALL[1:], "iso"),
        ("%d%b%Y", ALL[1:], "iso"),
        ("%Y-%m-01", ALL[2:], "iso"),
        ("%H:%M", ALL[:1], "clock"),
    ],
)
def test_a_date_gives_the_parts_that_it_can_show(written, parts, form):
    cells = [f"{time:{written}}" for time in TIMES]
    schema = infer_schema(table(cells), "y")
    assert schema.columns[0] == Column("when", "date", parts=parts, form=form)
    names = {"hour": "when=04:00", "weekday": "when=Tuesday", "month": "when=Jan"}
    assert on(schema, [cells[4], None, "NA"]) == [[names[part] for part in parts], [], []]


def test_dates_as_numbers_and_as_an_array_give_the_same_features():
    array = np.array(TIMES, "M8[ns]")
    days = (array - np.datetime64("1899-12-30")) / np.timedelta64(1, "D")
    tables = [table(cells) for cells in (array, array.astype(np.int64) // 10**9, days, TIMES)]
    first, *others = [Encoder(infer_schema(own, "y")).columns(own) for own in tables]
    assert (first[:, :-1].sum(axis=1) == 3).all()
    assert all(np.array_equal(first, other) for other in others)


def test_a_date_in_doubt_is_not_guessed():
    cells = [f"{1 + n % 12}/{1 + n % 7}/2024" for n in range(100)]
    assert "--date-order" in decide(table(cells), "y", narrow=False)[1]["when"]


def test_the_time_column_is_a_date_too_unless_it_is_ignored_or_counts_ticks():
    roles = {"time": "when"}
    schema = infer_schema(table([f"{time:%d/%m/%Y}" for time in TIMES]), "y", roles=roles)
    assert (schema.time, schema.names[0], schema.seconds("2/1/1970")) == ("when", "when", 86_400)
    assert infer_schema(table(TIMES), "y", roles=roles, ignore=["when"]).names == ("x",)
    assert infer_schema(table(np.arange(99)), "y", roles=roles).names == ("x",)


def test_words_are_hashed_whatever_their_case_and_order():
    schema = Schema("y", ("a", "b"), (Column("note", "text", buckets=512),))
    cells = [
        "Late, and broken!",
        "broken AND late",
        "fine",
        " ".join(map(str, range(9000))),
        "壊れた",
        "NA",
        None,
    ]
    features = Encoder(schema).rows([{"note": cell} for cell in cells])
    assert np.array_equal(features[0], features[1])
    assert np.count_nonzero(features, axis=1).tolist() == [3, 3, 1, 512, 3, 0, 0]
    assert np.linalg.norm(features[:5], axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("note", "x" * (MAX_TEXT + 1), "may have"),
        ("note", ["x"], "expected text"),
        ("when", "soon", "not a time"),
    ],
    ids=range(3),
)
def test_a_bad_cell_is_named(name, cell, reason):
    schema = Schema("y", ("a", "b"), (Column("note", "text"), Column("when", "date", parts=ALL)))
    with pytest.raises(RowError, match=f"row 1, column '{name}': .*{reason}"):
        Encoder(schema).rows([{}, {name: cell}])


def test_sizes_add_up_to_the_square_of_a_rows_length():
    columns = (Column("note", "text", buckets=64), Column("when", "date", parts=ALL), Column("x", "number"))
    schema = Schema("y", ("a", "b"), columns)
    row = Encoder(schema).rows([{"note": "a few words", "when": "2024-01-31 09:30", "x": 1}])
    assert schema.sizes[:-1].sum() == pytest.approx(np.square(row).sum())
    assert schema.numeric.nonzero()[0].tolist() == [schema.width - 1]
    assert schema.spare.nonzero()[0].tolist() == list(range(64, schema.width - 1))


@pytest.mark.parametrize(("distinct", "rows", "listed"), [(300, 16_000, 0.99), (100_000, 60_000, 0.5)])
def test_a_wide_category_lists_its_frequent_values_and_has_buckets_for_the_rest(distinct, rows, listed):
    shares = 1 / np.arange(1, distinct + 1)
    codes = np.random.default_rng(0).choice(distinct, rows, p=shares / shares.sum())
    column = infer_schema({**table(codes), "merchant_code": codes}, "y", ignore=["when"]).columns[1]
    known = np.isin(codes, list(map(int, column.values)))
    assert known.mean() > listed
    assert column.buckets >= min(1024, len(np.unique(codes[~known])) / 4)


def test_wide_categories_share_the_room_that_a_schema_has():
    cells = [f"v{n % 1000}" for n in range(8000)]
    schema = infer_schema({"a": cells, "b": cells, "y": np.arange(8000) % 200}, "y")
    assert 500 < schema.width <= min(MAX_WIDTH, MAX_WEIGHTS / 200)


def test_a_time_with_a_zone_keeps_its_own_hour_in_every_kind_of_frame():
    times = pd.Series([TIMES[1], None]).dt.tz_localize("Asia/Tokyo")
    encoder = Encoder(Schema("y", ("a", "b"), (Column("when", "date", parts=ALL),)))
    expected = encoder.columns({"when": [TIMES[1], None]})
    for column in (times, times.convert_dtypes(dtype_backend="pyarrow"), pl.Series(times), pa.array(times)):
        assert np.array_equal(encoder.columns({"when": column}), expected)


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_a_duration_is_days_in_every_kind_of_frame(unit):
    stay = pd.Series([timedelta(hours=36), None], dtype=f"m8[{unit}]")
    encoder = Encoder(Schema.of_numbers(["stay"], "ab"))
    for column in (stay, stay.convert_dtypes(dtype_backend="pyarrow"), pl.Series(stay), pa.array(stay)):
        np.testing.assert_array_equal(encoder.columns({"stay": column}), [[1.5], [np.nan]])
