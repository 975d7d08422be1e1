"""A cell means the same in whichever shape of rows the client is given it."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from peer.client import BadRows, Client
from peer.client.rows import to_json
from peer.schema.column_rows import ColumnRows
from peer.schema.columns import PARTS, Column, Schema
from tests.client.test_client import pd, pl, start, still

COLUMNS = (
    Column("size", "number"),
    Column("colour", "category", values=("red", "grün"), buckets=4),
    Column("born", "date", parts=tuple(PARTS)),
)
SCHEMA = Schema("class", ("no", "yes"), COLUMNS, id="order")
ROW = {"size": 1, "colour": "grün", "born": "1971-03-04T05:00:00"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with still(tmp_path_factory.mktemp("cells"), SCHEMA) as peers:
        peer = start(peers, SCHEMA)
        with Client(peer.url, peer.token) as client:
            yield client


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("born", np.array([ROW["born"]], "M8[ns]")),
        ("born", np.datetime64(ROW["born"], "ns")),
        ("size", np.array([True])),
        ("colour", np.array([ROW["colour"].encode()])),
    ],
    ids=["nanoseconds", "nanoseconds in a dict", "booleans", "bytes"],
)
def test_numpys_kinds_of_cell(client, name, cells):
    rows = ({key: [cell] for key, cell in ROW.items()} if cells.ndim else ROW) | {name: cells}
    assert_allclose(client.predict(rows).probabilities, client.predict(ROW).probabilities)
    assert client.learn(rows, ["no"]) == 1


@pytest.mark.parametrize("shape", [list, pd.DataFrame, pl.DataFrame])
def test_bytes_are_utf_8_text(client, shape):
    rows = shape([ROW | {"colour": "grün".encode(), "order": b"bytes"}])
    assert_allclose(client.predict(rows).probabilities, client.predict(ROW).probabilities)
    assert client.learn(rows, [b"no"]) == 1
    assert client.forget(b"bytes").forgotten == 1
    with pytest.raises(BadRows, match="row 1, column 'colour': bytes must be UTF-8"):
        client.predict(shape([ROW | {"colour": cell} for cell in (b"red", b"\xff")]))


@pytest.mark.parametrize("kind", [float, object])
def test_infinity_in_a_column_is_refused(client, kind):
    rows = {key: [cell] * 2 for key, cell in ROW.items()} | {"size": np.array([np.nan, -np.inf], kind)}
    with pytest.raises(BadRows, match="row 1, column 'size': -inf"):
        client.predict(rows)


@pytest.mark.parametrize("name", ["a b", 'a "b"', "a\\b", "grün"])
def test_a_column_may_have_any_name(name):
    assert json.loads(to_json(ColumnRows({name: np.array([1.5, np.nan])}))) == [{name: 1.5}, {name: None}]


def test_an_id_may_be_labelled_again_far_on_in_one_call(client):
    ids = [f"again-{at}" for at in range(2_000)]
    client.predict([ROW] * len(ids), ids=ids)
    answer = client.label([*ids, ids[0]], ["no"] * 2_001)
    assert (answer.accepted, answer.unknown) == (2_000, ids[:1])


def test_one_row_of_a_frame_keeps_its_id(client):
    client.learn(pd.DataFrame([ROW | {"order": "a", "class": "no"}]).iloc[0])
    assert client.forget(["a"]).forgotten == 1


def test_a_key_may_have_any_length(client):
    before = client.status()["rows_accepted"]
    for key in ("注文" * 20, "注文" * 20, "注文" * 21):
        assert client.learn(ROW, ["no"], key=key) == 1
    assert client.status()["rows_accepted"] == before + 2


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (lambda: pl.LazyFrame([ROW]), r"collect\(\)"),
        (lambda: iter([tuple(ROW.values())]), "tuple"),
        (lambda: [ROW, tuple(ROW.values())], "row 1"),
    ],
    ids=["lazy frame", "iterator of tuples", "a tuple among dicts"],
)
def test_what_is_not_rows_is_refused(client, rows, words):
    with pytest.raises(BadRows, match=words):
        client.predict(rows())
    with pytest.raises(BadRows, match=words):
        client.learn(rows(), ["no"])
