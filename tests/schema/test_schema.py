import msgspec
import pytest

from peer.schema.columns import MAX_CLASSES, MAX_WIDTH, Column, Schema
from peer.schema.names import find_column, fold, spell

COLUMNS = (Column("a", "number", 1, 2), Column("c", "category", values=("x", "y")), Column("b", "boolean"))
SCHEMA = Schema("class", ("no", "yes"), COLUMNS)


def test_features_follow_the_columns():
    assert SCHEMA.width == 8
    assert SCHEMA.feature_names[:4] == ("a", "c=x", "c=y", "c=(other 1)")
    assert SCHEMA.numeric.tolist() == [True] + [False] * 7


def test_fingerprint_changes_with_the_meaning_of_weights_only():
    replace = msgspec.structs.replace
    reloaded = msgspec.json.decode(msgspec.json.encode(SCHEMA), type=Schema)
    assert reloaded.fingerprint == replace(SCHEMA, ignore=("id",)).fingerprint == SCHEMA.fingerprint
    others = [
        replace(SCHEMA, classes=("yes", "no")),
        replace(SCHEMA, columns=COLUMNS[::-1]),
        replace(SCHEMA, columns=(Column("a", "number", 1, 3), *COLUMNS[1:])),
    ]
    assert len({schema.fingerprint for schema in [SCHEMA, *others]}) == 4


@pytest.mark.parametrize(
    ("names", "classes", "message"),
    [
        ("a", "x", "2 to"),
        ("a", map(str, range(MAX_CLASSES + 1)), "2 to"),
        ("", "xy", "features"),
        (map(str, range(MAX_WIDTH + 1)), "xy", "features"),
        (map(str, range(MAX_WIDTH)), map(str, range(100)), "weights"),
        ("a", ["1", "1.0"], "twice"),
        (["a", "A "], "xy", "twice"),
        (["Class"], "xy", "twice"),
        (["a", ""], "xy", "empty"),
    ],
    ids=range(9),
)
def test_an_unusable_schema_is_refused(names, classes, message):
    with pytest.raises(ValueError, match=message):
        Schema.of_numbers(names, classes)


@pytest.mark.parametrize(
    "spellings",
    [
        (1, 1.0, "1", "1.0", " 1,0", "1.000000000000000000e+00"),
        ("Café", "CAFE\u0301 "),
        (True, "TRUE", 1, "+1", "+1.0"),
        (False, "0"),
        ("low", "Low.", "low. "),
        (-1, "\u22121"),
    ],
)
def test_spellings_of_a_value_fold_together(spellings):
    assert len(set(map(fold, spellings))) == 1


def test_other_values_stay_apart():
    values = ["1", "-1", "10", ".1", "+", "-", ".", "..", "A+", "A", "yes", "<=50K", ">50K"]
    assert len(set(map(fold, values))) == len(values)


def test_codes_keep_their_spelling():
    assert [spell(code) for code in ("007", "1.5", "1e5", "1,000")] == ["007", "1.5", "1e5", "1,000"]


def test_a_column_is_found_in_any_case_or_a_near_one_suggested():
    assert find_column(["Price ", "size"], "price") == "Price "
    with pytest.raises(ValueError, match="did you mean 'price'"):
        find_column(["price", "size"], "prize")
