import json
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from peer.cli.main import cli
from tests.daemon.api.live import CLUSTER, PROBES, train
from tests.peers import Peers, driftpeer

EARLIER = (Path(__file__).parents[1] / "samples" / "model-v1.json").read_bytes()


def test_an_exported_model_starts_another_peer(tmp_path):
    with Peers(tmp_path, CLUSTER) as peers:
        peer, file = peers.start(), tmp_path / "model.json"
        file.write_bytes(EARLIER)
        early = driftpeer("export", "--state", peer.state, "--out", file)
        assert early.returncode == 1 and "no trained model" in early.stderr
        assert file.read_bytes() == EARLIER

        assert driftpeer("export", "--state", train(peer).state, "--out", file).returncode == 0
        assert (
            json.loads(driftpeer("export", "--state", peer.state).stdout).keys()
            == json.loads(file.read_text()).keys()
        )
        assert "needs its token" in driftpeer("export", "--url", peer.url).stderr
        answer = peers.start(args=["--model", file]).post("/v1/predict", {"rows": PROBES})
        assert answer["labels"] == ["no", "yes"] and np.max(answer["probabilities"]) > 0.6


def test_only_an_earlier_export_is_overwritten(tmp_path):
    with Peers(tmp_path, CLUSTER) as peers:
        state, file = train(peers.start()).state, tmp_path / "out"

        def export(form):
            line = ["export", "--state", str(state), "--format", form, "--out", str(file)]
            return CliRunner().invoke(cli, line, catch_exceptions=False)

        for theirs in ("x,driftpeer\n1,a\n", '[{"x": 1}]', '{"format": "driftpeer-profile"}'):
            file.write_text(theirs)
            for result in map(export, ("json", "onnx")):
                assert result.exit_code == 2 and "give another --out" in result.stderr
            assert file.read_text() == theirs
        file.write_text("")
        for form in ("json", "onnx", "onnx", "json"):
            assert export(form).exit_code == 0
            assert file.read_bytes().startswith(b"{") == (form == "json")
