"""Rows that travel by column get the answers and the errors that they get as JSON."""

import math
import urllib.error
import urllib.request

import msgpack
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from peer.client import BadRows, Client
from peer.learning.model import Model
from peer.learning.modelfile import dump_model
from peer.protocol.cluster import Cluster
from peer.schema.column_rows import MSGPACK, ColumnRows
from peer.schema.columns import PARTS, Column, Schema, Target
from peer.schema.frames import as_cells, cells_of
from tests.client.test_client import pd, pl
from tests.peers import Peers

COLUMNS = (
    Column("size", "number"),
    Column("count", "number"),
    Column("colour", "category", values=("red", "1"), buckets=4),
    Column("member", "boolean"),
    Column("born", "date", parts=tuple(PARTS)),
    Column("note", "text", buckets=16),
)
SCHEMAS = {
    "two classes": Schema("class", ("no", "yes"), COLUMNS, ignore=("name",)),
    "three classes": Schema("class", ("a", "b", "c"), COLUMNS, ignore=("name",)),
    "target": Schema("class", (), COLUMNS, ignore=("name",), target=Target(5.0, 2.0)),
}
FEW = [
    {"size": 0.5, "count": 3, "colour": "red", "member": "Y", "born": "1971-03-04", "note": "late again"},
    {"size": math.nan, "count": 0.5, "colour": 1.0, "member": False, "born": None, "note": None},
    {"note": "", "born": 1_700_000_000, "member": None, "colour": "blue", "count": None, "size": None},
]
REPEATS = 300  # enough for dicts to go by column


@pytest.fixture(scope="module", params=SCHEMAS)
def peer(request, tmp_path_factory):
    schema, folder = SCHEMAS[request.param], tmp_path_factory.mktemp("by_column")
    weights = np.random.default_rng(0).normal(size=(schema.outputs, schema.width + 1))
    model = Model(weights, 10**6, margin=1.0 if schema.target else None)
    (folder / "model.json").write_bytes(dump_model(model, schema))
    with Peers(folder, Cluster(schema, cycle=3600, min_rows=10_000)) as peers:
        peer = peers.start(args=["--model", folder / "model.json"])
        peer.schema = schema
        yield peer
        assert " failed" not in peer.log()


@pytest.fixture
def client(peer):
    """Its `forms` has the media type of each POST."""
    with Client(peer.url, peer.token) as client:
        client.forms, send = [], client._send

        def watched(request):
            if request.body is not None:
                client.forms.append(request.headers.get("Content-Type", "json"))
            return send(request)

        client._send = watched
        yield client


def post(peer, path, data, token=True):
    headers = {"Content-Type": MSGPACK} | ({"Authorization": f"Bearer {peer.token}"} if token else {})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(peer.url + path, data, headers)) as answer:
            return answer.status, msgpack.unpackb(answer.read())
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@pytest.mark.parametrize(
    "few",
    [
        FEW,
        [row | {"name": "Ann", "class": "no"} for row in FEW],
        [{name.upper(): cell for name, cell in row.items()} for row in FEW],
        [dict.fromkeys(FEW[0])],
        [{"size": 1.0}],
    ],
    ids=["plain", "spare columns", "other spelling", "all missing", "lacking columns"],
)
def test_answers_are_those_of_json(client, few):
    expected, found = client.explain(few), client.explain(few * REPEATS)
    predicted = client.predict(few * REPEATS)
    assert client.forms == ["json", MSGPACK, MSGPACK]
    assert (found.columns, found.toward) == (expected.columns, expected.toward * REPEATS)
    assert_allclose(found.base, np.tile(expected.base, REPEATS))
    assert_allclose(found.contributions, np.tile(expected.contributions, (REPEATS, 1)), atol=1e-12)
    for answer in (found.prediction, predicted):
        assert answer.labels == expected.prediction.labels * REPEATS
        assert answer.versions == expected.prediction.versions * REPEATS
        for name in ("probabilities", "values", "intervals"):
            if (numbers := getattr(expected.prediction, name)) is not None:
                assert_allclose(getattr(answer, name), np.concatenate([numbers] * REPEATS))


@pytest.mark.parametrize(
    ("column", "cell"),
    [("size", True), ("size", "big"), ("size", math.inf), ("member", "maybe"), ("born", "soon"), ("x", 1)],
)
def test_errors_are_those_of_json(client, column, cell):
    rows = [FEW[0]] * REPEATS + [bad := FEW[0] | {column: cell}]
    with pytest.raises(BadRows) as alone:
        client.predict(bad)
    with pytest.raises(BadRows) as among:
        client.predict(rows)
    assert (among.value.row, among.value.column) == (REPEATS, column)
    assert among.value.reason == alone.value.reason


@pytest.mark.parametrize(("first", "form"), [(0, MSGPACK), (2**70, "json")])
def test_rows_with_ids_wait_for_their_labels_without_ignored_columns(peer, client, first, form):
    rows = [row | {"name": "Ann Example"} for row in FEW] * REPEATS
    ids = list(range(first, first + len(rows)))
    assert client.predict(rows, ids).pending == len(rows)
    assert client.forms == [form]
    assert not any(b"Ann Example" in file.read_bytes() for file in peer.state.glob("state.db*"))
    assert client.label(ids[:3], [(*peer.schema.classes, 1.5)[0]] * 3).accepted == 3
    assert client.forget(ids).forgotten == len(rows)


def test_no_rows(client):
    answer = client.explain({name: [] for name in FEW[0]})
    assert (len(answer.contributions), len(answer.base), len(answer.prediction.probabilities)) == (0, 0, 0)


def test_the_documented_form(peer):
    body = {"rows": {"size": np.array([1.0, np.nan], "<f8").tobytes(), "colour": ["red", None]}}
    status, answer = post(peer, "/v1/explain", msgpack.packb(body))
    expected = peer.post("/v1/explain", {"rows": [{"size": 1.0, "colour": "red"}, {}]})
    assert (status, answer.keys()) == (200, expected.keys())
    sizes = [row["size"] for row in expected["contributions"]]
    assert_allclose(np.frombuffer(answer["contributions"]["size"], "<f8"), sizes)
    name = "intervals" if peer.schema.target else "probabilities"
    assert_allclose(np.frombuffer(answer[name], "<f8").reshape(2, -1), expected[name])


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b'{"rows": []}', 400),
        (b"\x81\xa4rows" + b"\x91" * 100_000, 400),
        (b"\x81\xa4rows\x81\xa1\xff\x90", 400),
        ({"rows": [{"size": 1}]}, 400),
        ({"rows": {}}, 400),
        ({"rows": {"size": b"odd"}}, 400),
        ({"rows": {"size": [1], "count": []}}, 400),
        ({"rows": {"size": [1]}, "other": 1}, 400),
        ({"rows": {"size": [1]}, "ids": [""]}, 400),
        ({"rows": {"size": [1]}, "ids": [1, 2]}, 422),
        ({"rows": {"size": [1]}, "version": "none"}, 422),
        ({"rows": {"size": [math.inf]}}, 422),
        ({"rows": {"sise": [1]}}, 422),
        ({"rows": {"size": [1] * 10_001}}, 413),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_is_refused(peer, body, status):
    assert post(peer, "/v1/predict", body if isinstance(body, bytes) else msgpack.packb(body))[0] == status


def test_ids_and_explanations_need_the_token(peer):
    rows = {"rows": {"size": [1]}}
    assert post(peer, "/v1/predict", msgpack.packb(rows), token=False)[0] == 200
    assert post(peer, "/v1/predict", msgpack.packb(rows | {"ids": [1]}), token=False)[0] == 401
    assert post(peer, "/v1/explain", msgpack.packb(rows), token=False)[0] == 401


def test_dicts_with_other_keys_have_no_form_by_column():
    assert list(ColumnRows.of([{"a": 1, "b": 2}, {"b": 3, "a": 4}])) == [{"a": 1, "b": 2}, {"a": 4, "b": 3}]
    with pytest.raises(ValueError, match="different columns"):
        ColumnRows.of([{"a": 1}, {"b": 1}])


@pytest.mark.parametrize(
    "shape", [pd.DataFrame, lambda table: pd.DataFrame(table).convert_dtypes(), pl.DataFrame]
)
def test_a_frames_numbers_keep_their_types_when_taken_together(shape):
    table = {"a": [0.5, None], "id": [2**60 + 1, 2], "gap": [1, None], "b": [1.5, 2.5], "text": ["x", None]}
    frame, names = shape(table), ["b", "id", "text", "gap", "a", "b"]
    for name, cells in zip(names, cells_of(frame, names), strict=True):
        assert_array_equal(cells, as_cells(frame[name]), strict=True)
