import json
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peer.daemon.api import body, quick
from peer.learning.encode import Encoder
from peer.learning.outputs import outputs
from peer.schema.columns import Column, Schema, Target
from tests.learning.rich import random_model

COLUMNS = [
    Column("colour", "category", values=("red", "1")),
    Column("größe in m", "number", 170.0, 0.25),
    Column("flag", "boolean"),
    Column("x", "number"),
]
number = st.one_of(
    st.none(), st.floats(-9, 9), st.integers(), st.floats(allow_nan=False, allow_infinity=False)
)
CELLS = {
    "number": number,
    "boolean": st.sampled_from([True, False, None, "Yes", 0, 1.0]),
    "category": st.sampled_from(["red", " RED", "blue", 1, 1.0, True, None, ""]),
}


@st.composite
def tasks(draw):
    columns = draw(st.permutations(COLUMNS))[: draw(st.integers(1, 4))]
    classes = tuple("abc"[: draw(st.sampled_from([0, 2, 3]))])
    target = {} if classes else {"target": Target(3.0, 2.0)}
    schema = Schema("class", classes, tuple(columns), ignore=("note",), **target)
    cells = {column.name: CELLS[column.kind] for column in columns} | {
        "note": st.just("n"),
        "class": st.just(1),
    }
    rows = draw(st.lists(st.fixed_dictionaries({}, optional=cells), min_size=1, max_size=6))
    model = random_model(schema, draw(st.sampled_from([0, 40])), draw(st.integers(0, 99)))
    if draw(st.booleans()):
        model.center = model.scale = None
    else:
        model.center = np.random.default_rng(0).normal(size=schema.width)
    return Encoder(schema), model, rows


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(tasks(), st.integers(1, 200), st.sampled_from([None, 1]))
def test_the_shortcut_gives_the_general_result(task, size, indent):
    encoder, model, rows = task
    shortcut, data = quick.Quick(encoder), json.dumps({"rows": rows}, indent=indent).encode()
    features = encoder.rows(rows)
    with patch.object(body, "SLICE_BYTES", size):
        np.testing.assert_array_equal(
            np.vstack(list(map(shortcut.features, shortcut.slices(data)))), features
        )
    singly = [shortcut.one(row, model) for row in shortcut.rows(data)]
    np.testing.assert_allclose(singly, outputs(model, encoder.schema, features), atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        '{"rows": [{"x": 1}, {"x": true}]}',
        '{"rows": [{"x": 1}, {"X": 1}]}',
        '{"rows": [{"x": 1}, {"x": 1e999}]}',
        '{"rows": [{"x": 1} {"x": 1}]}',
        '{"rows": [{"x": 1},]}',
        '{"rows": [{"x": 1}], "ids": [1]}',
        '{"rows": [{"x": 1}], "more": [{"x": 1}]}',
        '{"rows": [{"class": "}, {"}]}',
    ],
)
def test_the_shortcut_gives_up_on_anything_else(text):
    shortcut = quick.Quick(Encoder(Schema.of_numbers("x", "ab")))
    with patch.object(body, "SLICE_BYTES", 1), pytest.raises(body.Unusual):
        list(shortcut.slices(text.encode()))
