import numpy as np
import pyarrow as pa
import pytest

from peer.schema.infer import decide, infer_classes, infer_schema
from peer.schema.merge import FEW_VALUES

N = 400
NOISE = np.random.default_rng(0).normal(size=N)
LABELS = ["a", "b"] * (N // 2)


def decided(name, cells, **choices):
    schema, reasons = decide({name: cells, "other": NOISE, "class": LABELS}, "class", **choices)
    return reasons.get(name) or schema.columns[0]


def test_numbers_are_scaled_without_their_wild_outlier():
    cells = 1000 + 50 * NOISE
    cells[:2] = 1e200, np.nan
    column = decided("x", cells)
    assert (column.center, column.scale) == pytest.approx((cells[2:].mean(), cells[2:].std()), rel=1e-3)


def test_a_small_spread_on_a_large_number_is_kept():
    column = decided("time", 1.7e9 + NOISE, numbers=["time"])
    assert abs(column.center - 1.7e9) < 0.2
    assert 0.8 < column.scale < 1.2


@pytest.mark.parametrize(("value", "scale"), [(9.0, 9.0), (-0.1, 0.1), (0.0, 1.0)])
def test_a_constant_is_scaled_by_its_size(value, scale):
    assert decided("x", np.full(N, value)).scale == scale


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("customer_id", np.arange(N) * 7 % 101, "an id"),
        ("orderId", [f"A{n}" for n in range(N)], "an id"),
        ("n", np.arange(N) + 5, "a row number"),
        ("remark", [f"said {n}" for n in range(N)], "an id or free text"),
        ("day", ["2024-01-31", "31.01.2024 10:00"] * (N // 2), "dates"),
        ("blank", [None] * N, "empty"),
        ("erstellt", 1.77e9 + 1e6 * NOISE, "times"),
        ("seen", np.where(NOISE > 1, 0, 1_770_000_000_000 + np.arange(N) * 60_000), "times"),
        ("created_at", np.linspace(1e18, 2e18, N), "times"),
        ("booked", 20240101 + np.arange(N) % 28 + np.arange(N) % 12 * 100, "times"),
        ("Kundennummer", np.arange(N) * 7919 % 100_003, "an id"),
        ("Unnamed: 0", np.arange(N) * 7 % 101, "a data frame's index"),
        ("__index_level_0__", ["x", "y"] * (N // 2), "a data frame's index"),
        ("column 1", np.arange(N) * 7 % 1009, "a row number"),
        ("order_date", 45_297 + np.arange(N) * 7 % 101, "times"),
        ("DOB", 20_000.0 + np.arange(N) * 37 % 9001, "times"),
        ("booked", 45_297.25 + np.arange(N) // 3, "times"),
        ("sample_weight", np.abs(NOISE), "row weights"),
        ("instanceWeight", np.ones(N), "row weights"),
    ],
    ids=range(19),
)
def test_columns_that_teach_nothing_are_ignored(name, cells, reason):
    assert decided(name, cells).startswith(reason)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("paid", np.arange(N) * 7 % 101, "number"),
        ("store_id", np.arange(N) % 5, "category"),
        ("member", ["Yes", "no"] * (N // 2), "boolean"),
        ("member", NOISE > 0, "boolean"),
        ("sex", ["F"] * N, "category"),
        ("zip_code", 10115 + np.arange(N) % 6 * 1000, "category"),
        ("hertz", np.linspace(1e9, 2e9, N), "number"),
        ("runtime", np.linspace(0, 2e9, N), "number"),
        ("revenue", 20_000_000 + np.arange(N) * 997, "number"),
        ("floor_number", np.arange(N) % 30, "number"),
        ("weight", 70 + NOISE, "number"),
        ("salary", 45_000 + np.arange(N) * 37 % 3001, "number"),
        ("index", 100 + NOISE, "number"),
    ],
    ids=range(13),
)
def test_kinds(name, cells, kind):
    assert decided(name, cells).kind == kind


def test_a_categorical_of_numbers_is_a_category():
    pd = pytest.importorskip("pandas")
    codes = [10, 20, 30, None] * (N // 4)
    for cells in (pd.Series(codes, dtype="category"), pa.chunked_array([codes]).dictionary_encode()):
        assert decided("ward", cells).values == ("10", "20", "30")
        assert decided("ward", cells, numbers=["ward"]).center == 20


def test_the_user_overrules_a_guess():
    assert decided("id", np.arange(N), numbers=["ID"]).kind == "number"
    assert decided("zip", np.arange(N) % 3.0, categories=["zip"]).values == ("0", "1", "2")
    assert decided("x", NOISE, ignore=["x"]) == "as asked"


def test_a_category_keeps_its_commonest_values():
    column = decided("town", ["big"] * 100 + [f"t{n % 100}" for n in range(300)])
    assert len(column.values) == FEW_VALUES
    assert "big" in column.values
    assert decided("town", ["big"] * (N - 1) + ["once"]).values == ("big",)


def test_classes_merge_spellings_and_do_not_depend_on_row_order():
    assert infer_classes(["Yes", "no", "yes ", "Yes", None, "10", 2.0, "2"]) == ("2", "10", "no", "Yes")


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="only 'a'"):
        infer_schema({"x": NOISE, "class": ["a"] * N}, "class")
