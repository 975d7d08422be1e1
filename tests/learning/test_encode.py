import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from peer.learning.encode import LIMIT, Encoder, RowError
from peer.schema.columns import Column, Schema, Target
from peer.schema.frames import as_columns
from peer.schema.names import MISSING_SPELLINGS

COLUMNS = (
    Column("price", "number", 10, 2),
    Column("city", "category", values=("Köln", "Oslo"), buckets=1),
    Column("member", "boolean"),
    Column("size", "number", 0, 1e-9),
)
ENCODER = Encoder(Schema("class", ("0", "1"), COLUMNS, ("id",)))
GOOD = {"price": 14, "city": "Oslo", "member": True, "size": 0.0, "class": "1"}
TABLE = {"price": [14, None], "city": ["Oslo", None], "member": [True, None], "size": [0.0, 1e-9]}
FEATURES = [[2, 0, 1, 0, 1, 0], [math.nan, 0, 0, 0, 0, 1]]


def test_rows_become_scaled_numbers_and_ones():
    features, labels = ENCODER.labelled_rows([GOOD | {"id": "a"}, {"size": 1e-9, "city": None, "class": 0.0}])
    assert_array_equal(features, FEATURES)
    assert labels.tolist() == [1, 0]


def test_case_and_spaces_do_not_count():
    loose = {" PRICE": 14, "City": "oslo ", "member": "Yes", "size": 0, "Class": "1.0"}
    for ours, theirs in zip(ENCODER.labelled_rows([loose]), ENCODER.labelled_rows([GOOD]), strict=True):
        assert_array_equal(ours, theirs)


def test_unseen_values_share_bounded_features():
    features = ENCODER.rows([{"city": f"town {n}"} for n in range(10_000)])
    assert features[:, 1:4].sum(axis=0).tolist() == [0, 0, 10_000]


def test_a_finite_outlier_is_bounded():
    assert ENCODER.rows([{"price": 1e200, "size": -1e308}])[0, [0, 5]].tolist() == [LIMIT, -LIMIT]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("price", math.nan, "not a finite number"),
        ("price", -math.inf, "not a finite number"),
        pytest.param("price", 10**400, "too large", id="huge"),
        ("price", "14", "expected a number"),
        ("price", True, "expected a number"),
        ("size", [1], "expected a number"),
        ("city", {"a": 1}, "expected text"),
        ("city", math.nan, "not a value"),
        ("member", "perhaps", "true or false"),
        ("member", 2, "true or false"),
        ("class", "2", "unknown label"),
        ("class", "maybe", "unknown label"),
        ("class", None, "missing"),
        ("prize", 14, "did you mean 'price'"),
        ("PRICE", 14, "a second value"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(column, cell, message):
    with pytest.raises(RowError, match=f"row 1, column '{column}': .*{message}"):
        ENCODER.labelled_rows([GOOD | {"class": 1}, GOOD | {column: cell}, GOOD])


def test_a_class_is_the_same_in_each_spelling():
    assert len(set(ENCODER.labels([1, "1", "+1", True, "TRUE", "1."]).tolist())) == 1


def test_a_row_that_is_no_object_is_refused():
    with pytest.raises(RowError, match="row 1: expected an object"):
        ENCODER.rows([GOOD, [14, "Oslo"]])


@pytest.mark.parametrize("kind", ["lists", "pandas", "nullable pandas", "polars"])
def test_columns_give_what_rows_give(kind):
    table = TABLE if kind == "lists" else pytest.importorskip(kind.split()[-1]).DataFrame(TABLE)
    table = table.convert_dtypes() if kind == "nullable pandas" else table
    assert_array_equal(ENCODER.columns(as_columns(table)), FEATURES)


def test_in_a_matrix_nan_is_missing_and_infinity_is_refused():
    encoder = Encoder(Schema.of_numbers("ab", "xy"))
    assert_array_equal(encoder.matrix(np.array([[1, np.nan]], np.float32)), [[1, np.nan]])
    with pytest.raises(RowError, match="row 1, column 'b'"):
        encoder.matrix(np.array([[1, np.nan], [1, np.inf]]))
    with pytest.raises(ValueError, match="rows of 2 cells"):
        encoder.matrix(np.zeros((2, 3)))


def features_of(values, cells):
    schema = Schema("class", ("a", "b"), (Column("code", "category", values=values, buckets=1),))
    return Encoder(schema).rows([{"code": cell} for cell in cells]).tolist()


def test_what_is_missing_in_a_file_is_missing_in_json_unless_it_is_listed():
    assert features_of(("x",), MISSING_SPELLINGS) == [[0, 0]] * len(MISSING_SPELLINGS)
    assert features_of(("Na",), ["Na"]) == [[1, 0]]


def test_a_code_is_the_same_with_and_without_leading_zeros_unless_both_are_listed():
    for listed in ("1067", "01067"):
        assert features_of((listed,), ["01067", "1067", 1067]) == [[1, 0]] * 3
    assert features_of(("01", "1"), ["01", "1"]) == [[1, 0, 0], [0, 1, 0]]


def test_a_target_is_standardised_and_must_be_a_number():
    encoder = Encoder(Schema("y", (), (Column("x", "number"),), target=Target(10, 2)))
    assert encoder.labelled_rows([{"x": 1, "y": 13}])[1].tolist() == [1.5]
    assert encoder.labels(np.array([8, 10])).tolist() == [-1.0, 0.0]
    for cell, reason in [(None, "is missing"), ("3", "a number"), (True, "a number"), (np.inf, "finite")]:
        with pytest.raises(RowError, match=f"row 1, column 'y': .*{reason}"):
            encoder.labelled_rows([{"x": 1, "y": 1}, {"x": 1, "y": cell}])
