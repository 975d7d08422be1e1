"""Make the sample state folders of format 1 that tests/daemon/test_upgrade.py opens.

    python scripts/make_released_states.py CHECKOUT_OF_0.1.0

Each is the folder of a real peer of that release, with its cluster and the probabilities that it served.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.daemon.api.live import call
from tests.daemon.gossiping import run_cycles
from tests.daemon.released import CASES, KEY, PENDING, Case
from tests.peers import DRIFTPEER, Peers


def make(case: Case, folder: Path) -> None:
    init = [
        "init",
        "--features",
        ",".join(case.names),
        "--classes",
        ",".join(case.classes),
        "--cycle",
        "0.02",
    ]
    init += ["--epsilon", str(case.epsilon)] if case.epsilon else []
    subprocess.run([*DRIFTPEER, *init, "--out", folder / "cluster"], check=True, stdout=subprocess.DEVNULL)
    with Peers(folder, folder / "cluster") as peers:
        peer = peers.start(state=folder / "state")
        for number, rows in enumerate(case.requests()):
            call(peer, "/v1/learn", {"rows": rows}, {"Idempotency-Key": f"{KEY}{number}"})
            run_cycles(peer, 3)
        peer.post("/v1/predict", {"rows": case.probes()[: len(PENDING)], "ids": PENDING})
        run_cycles(peer, 600)  # until the model has settled, and is saved
        served, status = peer.post("/v1/predict", {"rows": case.probes()}), peer.status()
        peer.kill() if case.killed else peer.stop()
    facts = {"id": status["id"], "age": served["model"]["age"], "probabilities": served["probabilities"]}
    (folder / "served.json").write_text(json.dumps(facts))
    with tarfile.open(case.archive, "w:xz") as archive:
        for name in (
            "cluster/cluster.toml",
            "state/state.db",
            "state/state.db-wal",
            "state/api.token",
            "served.json",
        ):
            if (folder / name).exists():
                archive.add(folder / name, name)


if __name__ == "__main__":
    os.chdir(sys.argv[1])  # so that `python -m peer` is the release
    for case in CASES:
        with tempfile.TemporaryDirectory() as name:
            make(case, Path(name))
        print(case.archive.name, case.archive.stat().st_size)
