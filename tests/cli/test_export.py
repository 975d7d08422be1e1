import json

import numpy as np

from tests.daemon.api.live import CLUSTER, PROBES, train
from tests.peers import Peers, driftpeer


def test_an_exported_model_starts_another_peer(tmp_path):
    with Peers(tmp_path, CLUSTER) as peers:
        peer, file = peers.start(), tmp_path / "model.json"
        file.write_text("an earlier export")
        early = driftpeer("export", "--state", peer.state, "--out", file)
        assert early.returncode == 1 and "no trained model" in early.stderr
        assert file.read_text() == "an earlier export"

        assert driftpeer("export", "--state", train(peer).state, "--out", file).returncode == 0
        assert (
            json.loads(driftpeer("export", "--state", peer.state).stdout).keys()
            == json.loads(file.read_text()).keys()
        )
        assert "needs its token" in driftpeer("export", "--url", peer.url).stderr
        answer = peers.start(args=["--model", file]).post("/v1/predict", {"rows": PROBES})
        assert answer["labels"] == ["no", "yes"] and np.max(answer["probabilities"]) > 0.6
