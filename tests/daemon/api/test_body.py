import json
import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peer.daemon.api import body
from peer.daemon.listener import Refusal
from peer.learning.encode import RowError

awkward = st.text('{}[],:"\\ aé', max_size=12)
cells = st.one_of(
    awkward, st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False)
)
tables = st.lists(st.dictionaries(awkward, cells, max_size=3), max_size=12)


def read(data):
    rows = body.decode_rows_body(data.encode() if isinstance(data, str) else data, body.LearnBody).rows
    return [row for part in body.slices(rows) for row in part]


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(tables, st.integers(4, 80), st.sampled_from([None, 2]))
def test_slices_give_the_same_rows_wherever_they_are_cut(rows, size, indent):
    with patch.object(body, "SLICE_BYTES", size):
        assert read(json.dumps({"rows": rows}, indent=indent)) == rows


@pytest.mark.parametrize("cell", ["NaN", "Infinity", "-Infinity", "1e999", "[1]", '{"a": 1}', "9" * 5000])
@pytest.mark.parametrize("before", [0, 9_000])
def test_a_cell_that_is_no_value_is_named(cell, before):
    with pytest.raises(RowError) as caught:
        read(
            '{"rows": ['
            + '{"a": "NaN}", "padding": "to fill a slice"}, ' * before
            + '{"a": 1, "b": '
            + cell
            + ', "c": 2}, {"a": NaN}]}'
        )
    assert (caught.value.row, caught.value.column) == (before, "b")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "not valid JSON"),
        ('{"rows": [{"a": 1}', "not valid JSON"),
        ("NaN", "not valid JSON"),
        ("[]", "wrong shape"),
        ('{"row": []}', "unknown field"),
        ('{"rows": {"a": 1}}', "must be an array"),
        ('{"rows": [{}, 1]}', "row 1: expected an object"),
        (b'{"rows": [{"a": "\xff"}]}', "UTF-8"),
        ('{"rows": [{"a": ' + "[" * 500_000 + "]" * 500_000 + "}]}", "nested too deeply"),
        ('{"rows": [{"a": "' + "}" * 3 * 2**20 + '"}]}', "row 0: expected an object of at most"),
        ('{"rows": [' + "1," * 3 * 2**20 + "1]}", "more than the limit of 10,000 rows"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_body_is_refused_with_its_cause(data, message):
    with pytest.raises((Refusal, RowError), match=message):
        read(data)


def test_a_byte_order_mark_is_passed_over():
    assert read('\ufeff{"rows": [{"a": 1}]}') == [{"a": 1}]


def test_a_row_of_the_largest_size_is_taken_among_others():
    rows = [{"a": 1}] * 1000 + [{"a": "}" * (body.MAX_ROW_BYTES - 20)}] * 4 + [{"a": 2}]
    assert read(json.dumps({"rows": rows})) == rows


@pytest.mark.parametrize("row", ["1", "{}"])
@pytest.mark.parametrize("size", [body.MAX_ROW_BYTES, body.MAX_BODY_BYTES])
def test_a_body_of_countless_rows_is_refused_in_little_memory(row, size):
    data = ('{"rows": [' + f"{row}," * (size // 3 - 10) + "{}]}").encode()
    tracemalloc.start()
    try:
        with pytest.raises(body.Unusual):
            list(body.guess_slices(data))
        with pytest.raises(Refusal, match="limit of 10,000 rows"):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
