"""Other people's clients and checkers, against a live peer."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from peer.daemon.api import page
from peer.protocol.cluster import Cluster
from peer.schema.columns import Schema
from tests.daemon.api.live import PROBES, address, call, labelled, train
from tests.peers import Peers, wait_until

NUMBERS = np.array([[-2, 0], [2, 0], [3, np.nan]], np.float32)

KSERVE = """
import asyncio, sys
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "default") and not await client.is_model_ready(url, "other")
    for binary in True, False:
        tensor = InferInput("input-0", [2, 2], "FP32")
        tensor.set_data_from_numpy(np.array([[-2, 0], [2, 0]], np.float32), binary)
        request = InferRequest("default", [tensor], "r1", parameters={"binary_data_output": binary})
        answer = await client.infer(url, request, "default")
        assert answer.id == "r1" and answer.get_output_by_name("labels").data == ["no", "yes"]
        assert answer.get_output_by_name("probabilities").as_numpy().argmax(1).tolist() == [0, 1]
    too_wide = InferInput("input-0", [1, 3], "FP32", [1, 2, 3])
    try:
        await client.infer(url, InferRequest("default", [too_wide]), "default")
    except Exception as error:
        print(error)

asyncio.run(main(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def numeric(tmp_path_factory):
    cluster = Cluster(Schema.of_numbers("xy", ["no", "yes"]), cycle=0.02)
    with Peers(tmp_path_factory.mktemp("numeric"), cluster) as peers:
        peer = peers.start()
        call(peer, "/v1/learn", {"rows": labelled(300)})
        wait_until(lambda: (peer.status()["model"] or {}).get("age", 0) >= 20)
        yield peer


def client(peer):
    return triton.InferenceServerClient("{}:{}".format(*address(peer)))


def tensor(name, array, binary=True):
    return triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
        array, binary
    )


def test_triton_finds_the_model_and_sends_a_matrix(numeric):
    with client(numeric) as server:
        assert server.is_server_live() and server.is_server_ready() and server.is_model_ready("default", "1")
        assert not server.is_model_ready("other")
        assert "binary_tensor_data" in server.get_server_metadata()["extensions"]
        assert server.get_model_metadata("default")["inputs"][0]["shape"] == [-1, 2]
        rows = np.tile(NUMBERS, (1_000, 1))
        for compression in None, "gzip", "deflate":
            result = server.infer(
                "default", [tensor("rows", rows)], request_compression_algorithm=compression
            )
            assert result.as_numpy("labels").tolist() == [b"no", b"yes", b"yes"] * 1_000
            assert result.as_numpy("probabilities").argmax(1).tolist() == [0, 1, 1] * 1_000
        wanted = [triton.InferRequestedOutput("probabilities", binary_data=False)]
        result = server.infer("default", [tensor("rows", rows)], outputs=wanted, request_id="r1")
        assert result.as_numpy("probabilities").shape == (3_000, 2) and result.as_numpy("labels") is None
        assert result.get_response()["id"] == "r1"
        rows[2_500, 1] = np.inf
        with pytest.raises(InferenceServerException, match="row 2500, column 'y'"):
            server.infer("default", [tensor("rows", rows)])


@pytest.mark.parametrize("binary", [True, False])
def test_triton_sends_a_tensor_per_column(trained, binary):
    columns = {name: np.array([row[name] for row in PROBES]) for name in PROBES[0]}
    columns["colour"] = columns["colour"].astype(object)
    columns["y"] = columns["y"].reshape(2, 1)
    with client(trained) as server:
        assert [one["name"] for one in server.get_model_metadata("default")["inputs"]] == list(columns)
        result = server.infer(
            "default", [tensor(name, cells, binary) for name, cells in reversed(columns.items())]
        )
    assert result.as_numpy("labels").tolist() == [b"no", b"yes"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": [2, 2]}, "not its shape"),
        ({"shape": [2, 1]}, "expected shape"),
        ({"shape": [10**6, 2]}, "limit"),
        ({"shape": [-1, 2]}, "wrong shape"),
        ({"datatype": "FP8"}, "unknown datatype"),
        ({"data": [1, "two"]}, "row 0, column 'y'"),
        ({"data": [[1], [2]]}, "does not have its shape"),
        ({"data": None}, "neither data"),
        ({"parameters": {"binary_data_size": 8}}, "claims 8 bytes"),
    ],
)
def test_a_wrong_tensor_is_refused_with_its_cause(numeric, change, cause):
    good = {"name": "rows", "shape": [1, 2], "datatype": "FP32", "data": [[1, 2]]}
    assert call(numeric, "/v2/models/default/infer", {"inputs": [good]}).status == 200
    answer = call(numeric, "/v2/models/default/infer", {"inputs": [good | {"data": [1, 2]} | change]})
    assert 400 <= answer.status < 500 and cause in answer.json["error"]


@pytest.mark.skipif("KSERVE_PYTHON" not in os.environ, reason="set KSERVE_PYTHON to a Python that has kserve")
def test_kserve(numeric):
    done = subprocess.run(
        [os.environ["KSERVE_PYTHON"], "-c", KSERVE, numeric.url], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "expected shape [rows, 2]" in done.stdout


def test_prometheus_parses_the_metrics(trained):
    call(trained, "/v1/predict", {"rows": [{"x": "text"}]})
    families = {
        one.name: one for one in text_string_to_metric_families(call(trained, "/metrics").body.decode())
    }
    assert {family.type for family in families.values()} == {"counter", "gauge"}
    value = {name: family.samples[0].value for name, family in families.items() if family.samples}
    assert (value["driftpeer_ready"], value["driftpeer_rows_accepted"]) == (1, 300)
    assert value["driftpeer_predictions"] >= 2 and "driftpeer_drifts" in value
    requests = [sample.labels for sample in families["driftpeer_http_requests"].samples]
    assert {"route": "/v1/predict", "code": "422"} in requests


def test_schemathesis(peers, tmp_path):
    peer = train(peers.start())
    # A row can match the spec and still be refused: labels fold, and ids pair up with rows.
    # Too many rows are refused with 413, which schemathesis does not count as a refusal unless told.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks]\npositive_data_acceptance.expected-statuses = ["2xx", "409", "422"]\n'
        'negative_data_rejection.expected-statuses = ["400", "401", "404", "405", "413", "415", "422"]\n'
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{peer.url}/openapi.json", "--seed", "1"]
    options = ["--max-examples", "10", "--phases", "examples,coverage,fuzzing"]
    header = ["--header", f"Authorization: Bearer {peer.token}"]
    done = subprocess.run([*command, *options, *header], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_page_keeps_users_text_as_text(trained):
    assert b"Rows accepted</td><td>300<" in call(trained, "/").body
    status = trained.status() | {"diagnosis": ["seed <i>"]}
    html = page.render(status, [], Schema.of_numbers("x", "ab", label="<script>"))
    assert "&lt;script&gt;" in html and "seed &lt;i&gt;" in html and "<script" not in html


def test_nan_is_a_missing_number_in_json_as_in_binary(numeric):
    answers = []
    for binary in True, False:
        tensor = triton.InferInput("rows", NUMBERS.shape, "FP32").set_data_from_numpy(NUMBERS, binary)
        with client(numeric) as connection:
            answers.append(connection.infer("default", [tensor]).as_numpy("probabilities").argmax(1).tolist())
    assert answers == [[0, 1, 1]] * 2


@pytest.mark.parametrize(
    ("cells", "id", "status"),
    [
        ("NaN, 1", "NaN", 200),
        ("[NaN, null]", "", 200),
        ("NaN, -Infinity", "", 422),
        ("Infinity, 1", "", 422),
        ("NaN, 1e999", "", 422),
        ("NaN, {}", "", 400),
        ("NaN,", "", 400),
        ("NaN, 1", r"\ud800", 400),
        pytest.param("NaN, " + "[" * 100_000, "", 400, id="deep"),
    ],
)
def test_nan_lets_nothing_else_through(numeric, cells, id, status):
    tensor = f'{{"name": "rows", "shape": [1, 2], "datatype": "FP64", "data": [{cells}]}}'
    answer = call(numeric, "/v2/models/default/infer", f'{{"id": "{id}", "inputs": [{tensor}]}}')
    assert answer.status == status
    assert answer.json["id"] == id if status == 200 else answer.json["error"]
