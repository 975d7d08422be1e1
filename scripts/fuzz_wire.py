"""Coverage-guided fuzzing of the wire decoder, the node and every method. Needs `pip install atheris`.

    python scripts/fuzz_wire.py -max_total_time=60

Inputs are what a holder of the cluster key could send; the first byte picks the method.
Flags are libFuzzer's.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

import atheris

with atheris.instrument_imports(include=["peer"]):
    from peer.protocol.methods import METHODS
    from tests.fuzzing import Target

    TARGETS = [Target(method) for method in METHODS]


def check(data):
    if data:
        TARGETS[data[0] % len(TARGETS)].check(data[1:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, target in enumerate(TARGETS):
            Path(corpus, str(number)).write_bytes(bytes([number]) + target.example())
        atheris.Setup([sys.argv[0], "-max_total_time=60", *sys.argv[1:], corpus], check)
        atheris.Fuzz()
