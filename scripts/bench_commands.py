"""Time commands and client calls on 1, 10 and 100 times the rows, columns and classes of a small table.

    python scripts/bench_commands.py

Each cell is CPU milliseconds on the caller's side, and in brackets the peer's. The floor is the time
that the csv module takes to split the same file into cells. The peer has learned the table.
"""

import csv
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
import polars as pl
import psutil
from real_peers import Rest, scratch_folder
from tables import print_table

from peer.client import Client
from tests.peers import Peers, driftpeer, wait_until

SHAPES = [  # rows, features, classes
    (2_000, 10, 2),
    *((rows, 10, 2) for rows in (20_000, 200_000)),
    *((2_000, features, 2) for features in (100, 1_000)),
    *((2_000, 10, classes) for classes in (20, 200)),
]
LISTINGS = ("status", "members", "quality", "events", "columns", "sites", "versions")
QUIET_SECONDS = 1.5


def own_cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(task: Callable[[], object], server: psutil.Process | None = None) -> str:
    served = sum(server.cpu_times()[:2]) if server else 0
    start = own_cpu()
    task()
    text = f"{1000 * (own_cpu() - start):,.0f}"
    return f"{text} ({1000 * (sum(server.cpu_times()[:2]) - served):,.0f})" if server else text


def command(*arguments: object) -> Callable[[], object]:
    return partial(driftpeer, *arguments, check=True)


def measure(folder: Path, rows: int, features: int, classes: int) -> Iterator[tuple[str, str]]:
    rng = np.random.default_rng(rows + features + classes)
    points = rng.normal(size=(rows, features))
    scores = points @ rng.normal(size=(features, classes)) + rng.gumbel(size=(rows, classes))
    matrix, labels = (100 + 20 * points).round(4), [f"c{at}" for at in scores.argmax(axis=1)]
    polars, ids = pl.DataFrame(matrix, [f"x{at}" for at in range(features)]), list(range(rows))
    file, cluster = folder / "rows.csv", folder / "cluster"
    polars.with_columns(pl.Series("class", labels)).write_csv(file)

    with file.open() as text:
        yield "Floor", timed(lambda: sum(map(len, csv.reader(text))))
    for name, *arguments in (
        ("profile", file, "--label", "class", "--out", folder / "profile.json"),
        ("scan", file, "--label", "class"),
        ("init", "--from", file, "--label", "class", "--out", cluster, "--cycle", 0.1),
    ):
        yield f"`{name}`", timed(command(name, *arguments))
    with Peers(folder, cluster) as peers, Client((peer := peers.start()).url, peer.token) as client:
        of_peer = partial(timed, server=psutil.Process(peer.pid))

        def at_peer(*arguments: object) -> str:
            return of_peer(command(*arguments, "--state", peer.state))

        def until_rest() -> None:
            wait_until(Rest([peer], QUIET_SECONDS), timeout=300)

        yield "`feed`", at_peer("feed", file)
        yield "Learning, until it rests", of_peer(until_rest)
        yield "`predict`", at_peer("predict", file)
        for kind in ("json", "onnx"):
            yield (
                f"`export` as {kind}",
                at_peer("export", "--format", kind, "--out", folder / f"model.{kind}"),
            )
        for name in LISTINGS:
            yield f"`{name}`", at_peer(name)
        shapes = {"numpy": matrix, "pandas": polars.to_pandas(), "polars": polars, "dicts": polars.to_dicts()}
        for name, shape in shapes.items():
            yield f"Client: `predict`, {name}", of_peer(partial(client.predict, shape))
        yield "Client: `explain`", of_peer(partial(client.explain, polars))
        yield "Client: `predict`, with ids", of_peer(partial(client.predict, polars, ids=ids))
        for name, call in (
            ("label", partial(client.label, ids, labels)),
            ("forget", partial(client.forget, ids)),
            ("learn", partial(client.learn, polars, labels)),
        ):
            yield f"Client: `{name}`", of_peer(call)
            until_rest()


if __name__ == "__main__":
    columns = []
    for shape in SHAPES:
        with scratch_folder() as folder:
            columns.append(dict(measure(folder, *shape)))
    header = ("Rows x features x classes", *("{:,} x {:,} x {}".format(*shape) for shape in SHAPES))
    print_table(iter([header, *((task, *(each[task] for each in columns)) for task in columns[0])]))
