"""Measure the error of real peer processes on two public tables.

    python scripts/bench_real_tables.py --data-dir DIR [segmentation] [elec2] [--method M]

segmentation: seven peers are each fed one class of segment_train.csv with `driftpeer feed`. After
2,000 cycles, `driftpeer predict` asks each of them, at several moments, about the rows of
segment_test.csv that are not training rows.

elec2: the rows of elec2.csv are dealt in order to twenty peers. A peer predicts its row and is then
given the label. The schema comes from the first 200 rows.
"""

import argparse
import csv
import io
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1]))

from peer.client import Client, NoModel
from peer.data.table import open_table
from tests.peers import Peers, driftpeer, wait_until


def write(path: Path, header: str, lines: list[str]) -> Path:
    path.write_text("\n".join([header, *lines, ""]))
    return path


@contextmanager
def running(folder: Path, sample: Path, count: int, method: str, cycle: float) -> Iterator[list[Any]]:
    flags = ["--label", "class", "--method", method, "--cycle", cycle]
    driftpeer("init", "--from", sample, "--out", folder / "cluster", *flags, check=True)
    with Peers(folder, folder / "cluster") as peers:
        seed = peers.start()
        others = [peers.start(join=[seed], wait=False) for _ in range(count - 1)]
        yield [seed, *(peer.wait() for peer in others)]


def segmentation(folder: Path, options: argparse.Namespace) -> str:
    header, *train = (options.data_dir / "segment_train.csv").read_text().split()
    test = (options.data_dir / "segment_test.csv").read_text().split()[1:]

    def values(line: str) -> tuple[float, ...]:
        return tuple(round(float(cell), 4) for cell in line.split(",")[:-1])

    seen = set(map(values, train))
    others = [line for line in test if values(line) not in seen]
    unseen = write(folder / "test.csv", header, others)
    classes = sorted({line.rpartition(",")[2] for line in train})
    sample = options.data_dir / "segment_train.csv"
    with running(folder, sample, len(classes), options.method, options.cycle or 0.01) as peers:
        for peer, name in zip(peers, classes, strict=True):
            own = write(folder / f"{name}.csv", header, [line for line in train if line.endswith(f",{name}")])
            driftpeer("feed", own, "--state", peer.state, check=True)
        start = peers[0].status()["cycles"]
        errors = []
        for moment in range(options.moments):
            due = start + 2000 + 100 * moment
            wait_until(lambda due=due: peers[0].status()["cycles"] >= due, timeout=600, every=0.5)
            for peer in peers:
                table = driftpeer("predict", unseen, "--state", peer.state, check=True).stdout
                errors.append(
                    statistics.mean(r["prediction"] != r["class"] for r in csv.DictReader(io.StringIO(table)))
                )
    spread = f"{min(errors):.3f} to {max(errors):.3f} over {len(errors)} answers"
    alone = 1 - 1 / len(classes)
    return f"error {statistics.mean(errors):.3f} ({spread}, {len(others):,} rows each); alone {alone:.3f}"


def elec2(folder: Path, options: argparse.Namespace) -> str:
    path, cycle, step = options.data_dir / "elec2.csv", options.cycle or 0.05, options.rows_per_cycle
    header, *lines = path.read_text().split()
    with open_table(path) as table:
        columns = {name: cells.tolist() for name, cells in table.read("class").columns.items()}
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    sample = write(folder / "first.csv", header, lines[:200])
    with running(folder, sample, 20, options.method, cycle) as peers, ExitStack() as stack:
        clients = [stack.enter_context(Client(peer.url, peer.token)) for peer in peers]
        wait_until(lambda: all(client.status()["view_size"] >= 10 for client in clients))
        start, wrong = clients[0].status()["cycles"], 0
        for first in range(0, len(rows), step):
            due = time.monotonic() + cycle
            dealt = [(clients[at % 20], row) for at, row in enumerate(rows[first : first + step], first)]
            for client, row in dealt:
                try:
                    wrong += client.predict(row).labels != [row["class"]]
                except NoModel:
                    wrong += 1
            for client, row in dealt:
                client.learn(row)
            time.sleep(max(0.0, due - time.monotonic()))
        cycles = clients[0].status()["cycles"] - start
        stored = sum(client.status()["rows_accepted"] for client in clients)
    labels = columns["class"]
    previous = statistics.mean(a != b for a, b in pairwise(labels))
    known = statistics.mean(labels[at] != labels[at // step * step - 1] for at in range(step, len(labels)))
    return (
        f"error {wrong / len(rows):.3f} "
        f"({stored:,} of {len(rows):,} rows stored, {len(rows) / cycles:.1f} a cycle); "
        f"repeating the previous label {previous:.3f}, or the last one known {known:.3f}"
    )


if __name__ == "__main__":
    runs = {"segmentation": segmentation, "elec2": elec2}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help="segmentation, elec2 (default: both)")
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--method", default="challenger")
    parser.add_argument("--cycle", type=float, help="seconds (default: 0.01 and 0.05)")
    parser.add_argument("--moments", type=int, default=4)
    parser.add_argument("--rows-per-cycle", type=int, default=20, help="of Elec2, over all peers")
    arguments = parser.parse_args()
    for name in arguments.tables or runs:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_STATE_HOME"] = scratch
            print(f"{name}, {arguments.method}: {runs[name](Path(scratch), arguments)}", flush=True)
