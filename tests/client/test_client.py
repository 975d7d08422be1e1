import asyncio
import math

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from peer.client import AsyncClient, BadRows, Client, NoModel, PeerError, Unreachable
from peer.learning.encode import Encoder
from peer.learning.model import Model
from peer.learning.modelfile import dump_model, load_model
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.peers import Peers

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

NUMBERS = Schema.of_numbers("ab", ["no", "yes"])
MIXED = Schema(
    "class",
    ("0", "1", "2"),
    (Column("a", "number"), Column("c", "category", values=("x", "y")), Column("t", "boolean")),
)
TABLE = {"b": [1.0, None, 0.5], "extra": ["p", "q", "r"], "a": [-1, 2, 3]}
MATRIX = np.array([[-1, 1], [2, np.nan], [3, 0.5]])
RECORDS = [{"a": np.int64(-1), "b": np.float32(1)}, {"a": 2, "b": math.nan}, {"b": 0.5, "a": 3}]
SHAPES = {
    "dicts": lambda: RECORDS,
    "generator": lambda: iter(RECORDS),
    "columns": lambda: TABLE,
    "matrix": lambda: MATRIX,
    "float32": lambda: np.asfortranarray(MATRIX, np.float32),
    "lists": MATRIX.tolist,
    "record array": lambda: pd.DataFrame(TABLE).to_records(),
    "pandas": lambda: pd.DataFrame(TABLE, index=[7, 3, 5]).rename(columns=str.upper),
    "nullable pandas": lambda: pd.DataFrame(TABLE).convert_dtypes(),
    "unnamed pandas": lambda: pd.DataFrame(MATRIX),
    "polars": lambda: pl.DataFrame(TABLE),
    "arrow": lambda: pa.table(TABLE),
    "arrow batch": lambda: pa.record_batch(TABLE),
}


def model_for(schema):
    outputs = 1 if len(schema.classes) == 2 else len(schema.classes)
    return Model(np.random.default_rng(0).normal(size=(outputs, schema.width + 1)), 10**6)


def start(peers, schema, **settings):
    """A peer that serves `model_for(schema)`."""
    (peers.folder / "model.json").write_bytes(dump_model(model_for(schema), schema))
    return peers.start(args=["--model", peers.folder / "model.json"], **settings)


def still(folder, schema):
    return Peers(folder, Cluster(schema, "adagolf", cycle=3600))


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with still(tmp_path_factory.mktemp("client"), NUMBERS) as peers:
        yield start(peers, NUMBERS)


@pytest.fixture
def client(peer):
    with Client(peer.url, peer.token) as client:
        yield client


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_rows_gives_the_same(client, shape):
    answer = client.predict(SHAPES[shape]())
    assert_allclose(answer.probabilities, model_for(NUMBERS).probabilities(MATRIX))
    assert answer.labels == [NUMBERS.classes[at] for at in model_for(NUMBERS).predict(MATRIX)]
    assert client.learn(SHAPES[shape](), np.array(["no", "yes", "no"])) == 3


def test_a_frames_names_fold_as_the_peer_folds_a_dicts(client):
    row = {" A.": 1.0, "\uff42": pd.NA}
    assert_allclose(client.predict(pd.DataFrame([row])).probabilities, client.predict(row).probabilities)
    with pytest.raises(BadRows, match="could each be 'a'"):
        client.predict({"A": [1], "a ": [2], "b": [3]})


def test_one_row_and_none(client):
    rows = (RECORDS[0], MATRIX[0], pd.DataFrame(TABLE).iloc[0])
    assert len({client.predict(row).probabilities.round(9).tobytes() for row in rows}) == 1
    assert client.predict([]).probabilities.shape == client.predict(MATRIX[:0]).probabilities.shape == (0, 2)
    assert client.learn([]) == 0


def test_frames_with_categories_and_gaps(tmp_path):
    table = {"a": [1.5, None, 0], "c": ["y", None, "new"], "t": [True, None, False], "class": [0, 1, 2]}
    expected = model_for(MIXED).probabilities(Encoder(MIXED).columns(table))
    frames = [
        pd.DataFrame(table).astype({"c": "category"}),
        pd.DataFrame(table).convert_dtypes(),
        pl.DataFrame(table),
        pa.table(table | {"c": pa.array(table["c"]).dictionary_encode()}),
    ]
    with still(tmp_path, MIXED) as peers:
        peer = start(peers, MIXED)
        with Client(peer.url, peer.token) as client:
            for frame in frames:
                assert_allclose(client.predict(frame).probabilities, expected)
                assert client.learn(frame) == 3


def test_a_frame_may_lack_a_column_but_not_misspell_it(tmp_path):
    schema = Schema("class", ("no", "yes"), (Column("height", "number"), Column("colour", "category")))
    with still(tmp_path, schema) as peers:
        peer = start(peers, schema)
        with Client(peer.url, peer.token) as client:
            for row in ({"height": 1.5, "class": "no"}, {"colour": "red", "class": "no"}):
                frame = pd.DataFrame([row])
                assert_allclose(client.predict(frame).probabilities, client.predict(row).probabilities)
                assert client.learn(frame) == 1
            with pytest.raises(BadRows, match="did you mean 'hieght'"):
                client.predict({"hieght": [1.5], "colour": ["red"]})
            with pytest.raises(BadRows, match="no column is named 'class'"):
                client.learn({"height": [1.5]})


def test_a_frame_of_numbers_may_lack_one(client):
    assert_allclose(client.predict({"a": [1.5]}).probabilities, client.predict({"a": 1.5}).probabilities)


def test_a_batch_past_the_peers_limit_goes_in_parts(client):
    rows = np.random.default_rng(1).normal(size=(12_000, 2))
    expected = model_for(NUMBERS).probabilities(rows)
    assert_allclose(client.predict(rows).probabilities, expected)
    assert_allclose(client.predict([{"a": a, "b": b} for a, b in rows.tolist()]).probabilities, expected)
    before = client.status()["rows_accepted"]
    assert [client.learn(rows, ["no"] * len(rows), key="día 1") for _ in range(2)] == [12_000] * 2
    assert client.status()["rows_accepted"] == before + 12_000


def test_a_bad_row_is_counted_from_the_start_of_the_call(client):
    rows = np.zeros((12_000, 2))
    with pytest.raises(BadRows, match=r"^row 11999, column 'class': unknown label") as caught:
        client.learn(rows, ["no"] * 11_999 + ["maybe"])
    assert caught.value.accepted == 10_000
    rows[11_000, 1] = np.inf
    for shape in (rows, [{"a": a, "b": b} for a, b in rows.tolist()]):
        with pytest.raises(BadRows, match=r"^row 11000, column 'b': inf is not a finite"):
            client.predict(shape)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.zeros((2, 3)), "rows of 2 cells"),
        ({"a": [1], "bb": [1]}, "no column is named 'b'"),
        ({"c": [1]}, "no column is named 'a'"),
        ({"a": [1], "b": [1, 2]}, "one length"),
        ([{"a": 1, "bb": 1}], "unknown column"),
        ([{"a": object()}], "not object"),
        ("rows.csv", "not str"),
    ],
    ids=range(7),
)
def test_rows_of_the_wrong_shape(client, rows, message):
    with pytest.raises(BadRows, match=message):
        client.predict(rows)


def test_late_labels(client):
    answer = client.predict(MATRIX, ids=["p", "q", 3])
    assert answer.pending == 3
    result = client.label([3, "z"], [answer.labels[2], "no"])
    assert (result.accepted, result.unknown, result.live_accuracy) == (1, ["z"], 1.0)


def test_the_other_calls(client, peer):
    assert client.ready()
    assert client.members() == []
    assert load_model(client.model())[1] == NUMBERS
    with Client(peer.url, "wrong") as stranger, pytest.raises(PeerError, match="token") as caught:
        stranger.learn(MATRIX, ["no"] * 3)
    assert caught.value.status == 401


async def test_async_calls_overlap(peer, client):
    async with AsyncClient(peer.url, peer.token) as other:
        answers = await asyncio.gather(*(other.predict(shape()) for shape in SHAPES.values()))
        assert {tuple(answer.labels) for answer in answers} == {tuple(client.predict(MATRIX).labels)}
        assert await other.learn(np.zeros((3, 2)), ["no"] * 3) == 3
        assert (await other.label(["nobody"], ["no"])).unknown == ["nobody"]
        assert (await other.status())["id"] == client.status()["id"]
        with pytest.raises(BadRows, match="row 0, column 'a'"):
            await other.predict({"a": "one"})


def test_a_peer_that_is_untrained_gone_and_then_back_with_another_schema(tmp_path):
    swapped = Schema.of_numbers("ba", ["yes", "no"])
    with still(tmp_path / "old", NUMBERS) as old, still(tmp_path / "new", swapped) as new:
        peer = old.start(http="127.0.0.77:0")  # an address of its own keeps the port free for the second
        with Client(peer.url) as client:
            with pytest.raises(NoModel):
                client.predict(MATRIX)
            peer.kill()
            with pytest.raises(Unreachable, match=peer.url):
                client.status()
            start(new, swapped, http=peer.http)
            answer = client.predict(pd.DataFrame(TABLE))
    assert answer.classes == ["yes", "no"]
    assert_allclose(answer.probabilities, model_for(swapped).probabilities(MATRIX[:, ::-1]))
