import json

import pytest

from tests.peers import driftpeer

SCENARIO = [
    "--method",
    "minadagolf",
    "--peers",
    "6",
    "--rate",
    "0.5",
    "--drift-every",
    "0",
    "--seed",
    "1",
    "--json",
]


def test_real_processes_err_as_the_simulator_does():
    real = json.loads(
        driftpeer("testbed", *SCENARIO, "--cycle", "0.05", "--duration", "12", "--port", "0").stdout
    )
    cycles = round(240 * real["cycles_achieved"])  # a busy machine runs fewer
    simulated = json.loads(driftpeer("simulate", *SCENARIO, "--cycles", str(cycles)).stdout)
    assert real["error"] == pytest.approx(simulated["error"], abs=0.06)
    assert real["error_alone"] == pytest.approx(simulated["error_alone"], abs=0.05)
