"""Rows that are sent by column are the same rows as in JSON."""

import math
from decimal import Decimal

import msgpack
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from peer.client import BadRows, Client, PeerError
from peer.learning.encode import Encoder, RowError
from peer.schema.column_rows import MAX_BYTES, MEDIA_TYPE, ColumnRows
from peer.schema.columns import PARTS, Column, Schema, Target
from tests.daemon.api.live import SCHEMA, call, knows_the_task, labelled
from tests.peers import wait_until

BY_COLUMN = {"Content-Type": MEDIA_TYPE}
COLUMNS = (*SCHEMA.columns, Column("day", "date", parts=tuple(PARTS)), Column("words", "text", buckets=8))
USUAL = {"x": 0.5, "y": 2, "colour": "red", "flag": True, "day": "2026-03-01", "words": "a b", "class": 1}
NUMBERS = st.sampled_from([0.0, 1.0, -2.5, 1e300, math.nan, math.inf])
CELLS = NUMBERS | st.sampled_from([None, True, 0, 1, 2**63, "", "1", "red", "2026-03-02"])
ODD_COLUMN = st.lists(CELLS, min_size=2, max_size=2) | st.tuples(NUMBERS, NUMBERS).map(
    lambda pair: np.array(pair).tobytes()
)


def encoded(encoder, rows):
    try:
        return np.column_stack(encoder.labelled_rows(rows))
    except RowError:
        return None


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.booleans(), st.sampled_from(list(USUAL)), ODD_COLUMN)
def test_columns_that_are_accepted_give_the_same_features_when_read_from_the_store(target, name, cells):
    schema = (
        Schema("class", (), COLUMNS, target=Target(0, 1)) if target else Schema("class", ("0", "1"), COLUMNS)
    )
    rows = ColumnRows.unpack(msgpack.packb({key: [cell] * 2 for key, cell in USUAL.items()} | {name: cells}))
    if (features := encoded(Encoder(schema), rows)) is not None:
        assert_array_equal(features, encoded(Encoder(schema), list(ColumnRows.unpack(rows.pack()))))


def test_a_frame_is_stored_without_ignored_columns_and_is_learned_again_after_a_restart(peers):
    peer, frame = peers.start(), pd.DataFrame(labelled(3000)).assign(colour=None, flag=True, note="a secret")
    frame.loc[5, "y"] = math.nan
    body = ColumnRows({name: frame[name].to_numpy() for name in frame}).pack()
    assert call(peer, "/v1/learn", body, BY_COLUMN).json == {"accepted": 3000}
    peer.kill()
    assert not any(b"a secret" in file.read_bytes() for file in peer.state.iterdir())
    peer = peers.start(state=peer.state)
    wait_until(lambda: knows_the_task(peer) and peer.status()["model"]["age"] == 3000)


def test_a_key_that_json_had_counts_the_same_frame_once(peers):
    peer, rows = peers.start(), [{"x": 0.5, "y": 1.5, "colour": "red", "flag": True, "class": "yes"}] * 3
    assert call(peer, "/v1/learn", {"rows": rows}, {"Idempotency-Key": "old"}).status == 200
    with Client(peer.url, peer.token) as client:
        assert [client.learn(pd.DataFrame(rows), key=key) for key in ("old", "new", "new")] == [3] * 3
        assert client.learn(pd.DataFrame(rows).assign(x=Decimal("0.5"))) == 3
        with pytest.raises(PeerError, match="other rows"):
            client.learn(pd.DataFrame(rows[:2]), key="new")
        with pytest.raises(BadRows, match="row 1, column 'x'"):
            client.learn(pd.DataFrame(rows).assign(x=[0, math.inf, 0]))
    assert peer.status()["rows_accepted"] == 9


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"\xc1", 400, "not a msgpack map"),
        (b"", 400, "not a msgpack map"),
        ({}, 400, "must be columns"),
        ({"x": [1, 2], "class": ["yes"]}, 400, "one length"),
        ({"x": b"seven b", "class": ["yes"]}, 400, "not a msgpack map"),
        ({"x": [[1]], "class": ["yes"]}, 400, "not a msgpack map"),
        ({"x": [1, "far"], "class": ["yes"] * 2}, 422, "row 1, column 'x'"),
        ({"z": [1], "class": ["yes"]}, 422, "unknown column"),
        ({"class": ["yes"] * 10_001}, 413, "10,000 rows"),
        ({"x": bytes(MAX_BYTES)}, 413, "larger than the limit"),
        (dict.fromkeys(map(str, range(20_000)), (1,)), 413, "20,000 columns"),
    ],
    ids=range(11),
)
def test_a_faulty_body_is_refused_with_its_cause(trained, body, status, message):
    before = trained.status()["rows_accepted"]
    answer = call(trained, "/v1/learn", body if isinstance(body, bytes) else msgpack.packb(body), BY_COLUMN)
    assert (answer.status, trained.status()["rows_accepted"]) == (status, before)
    assert message in answer.json["error"]
