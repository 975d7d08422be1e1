"""Time init, feed, predict and the client's calls on inputs 1, 10 and 100 times a small one.

    python scripts/bench_commands.py

Each cell is CPU milliseconds on the caller's side, and in brackets the peer's. The floor is the time
that the csv module takes to split the same file into cells.
"""

import csv
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
import polars as pl
import psutil

from peer.client import Client
from peer.daemon.config import load_cluster
from peer.learning.model import Model, outputs_for
from peer.learning.modelfile import dump_model
from tests.peers import Peers, driftpeer

SHAPES = [  # rows, features, classes
    (2_000, 10, 2),
    *((rows, 10, 2) for rows in (20_000, 200_000)),
    *((2_000, features, 2) for features in (100, 1_000)),
    *((2_000, 10, classes) for classes in (20, 200)),
]
TASKS = ["floor", "init", "feed", "predict", "predict(numpy)", "predict(pandas)", "predict(polars)"]
TASKS += ["predict(dicts)", "learn(pandas)"]


def own_cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(task: Callable[[], object], server: psutil.Process | None = None) -> str:
    served = sum(server.cpu_times()[:2]) if server else 0
    start = own_cpu()
    task()
    text = f"{1000 * (own_cpu() - start):,.0f}"
    return f"{text} ({1000 * (sum(server.cpu_times()[:2]) - served):,.0f})" if server else text


def measure(folder: Path, rows: int, features: int, classes: int) -> list[str]:
    rng = np.random.default_rng(rows + features + classes)
    matrix = rng.normal(100, 20, (rows, features)).round(4)
    columns = {f"x{at}": column for at, column in enumerate(matrix.T)}
    labels = [f"c{row % classes}" for row in range(rows)]
    file, cluster, model = folder / "rows.csv", folder / "cluster", folder / "model.json"
    pl.DataFrame(columns | {"class": labels}).write_csv(file)
    pandas, polars = pd.DataFrame(columns), pl.DataFrame(columns)
    dicts = polars.to_dicts()

    def command(*arguments: object) -> Callable[[], object]:
        return lambda: driftpeer(*arguments, check=True, env=os.environ | {"XDG_STATE_HOME": str(folder)})

    with file.open() as text:
        cells = [timed(lambda: sum(map(len, csv.reader(text))))]
    # The peer hardly ticks, so its CPU is that of the requests.
    cells.append(
        timed(command("init", "--from", file, "--label", "class", "--out", cluster, "--cycle", 3600))
    )
    weights = rng.normal(size=(outputs_for(classes), features + 1))
    model.write_bytes(dump_model(Model(weights, 10**6), load_cluster(cluster)[0].schema))
    with Peers(folder, cluster) as peers:
        peer = peers.start(args=["--model", model])
        with Client(peer.url, peer.token) as client:
            tasks = [command(name, file, "--state", peer.state) for name in ("feed", "predict")]
            tasks += [lambda shape=shape: client.predict(shape) for shape in (matrix, pandas, polars, dicts)]
            tasks.append(lambda: client.learn(pandas, labels))
            return cells + [timed(task, psutil.Process(peer.pid)) for task in tasks]


if __name__ == "__main__":
    print("| Rows, features, classes |", " | ".join(TASKS), "|")
    print("|---|" + "--:|" * len(TASKS))
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as name:
            cells = measure(Path(name), *shape)
        print("| {:,} x {:,} x {} |".format(*shape), " | ".join(cells), "|", flush=True)
