"""Time commands and client calls on 1, 10 and 100 times the rows, columns, classes and peers.

    python scripts/bench_commands.py [tables] [peers]

Each cell is CPU milliseconds on the caller's side, and in brackets the peer's. The floor is the time
that the csv module takes to split the same file into cells. The peer has learned the table. In a cluster,
each site has 100 rows, and the first peer is asked as soon as it has heard of all.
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
from real_peers import Rest, scratch_folder, started, written
from tables import generate, print_table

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


def measure(folder: Path, shape: tuple[int, int, int]) -> Iterator[tuple[str, str]]:
    rows, features, classes = shape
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
        for name, given in shapes.items():
            yield f"Client: `predict`, {name}", of_peer(partial(client.predict, given))
        yield "Client: `explain`", of_peer(partial(client.explain, polars))
        yield "Client: `predict`, with ids", of_peer(partial(client.predict, polars, ids=ids))
        for name, call in (
            ("`label`", partial(client.label, ids, labels)),
            ("`forget`", partial(client.forget, ids)),
            ("`learn`", partial(client.learn, polars, labels)),
            ("`learn`, with ids", partial(client.learn, polars, labels, ids=ids)),
            ("`forget`, shuffled", partial(client.forget, rng.permutation(rows).tolist())),
        ):
            yield f"Client: {name}", of_peer(call)
            until_rest()


def measure_cluster(folder: Path, count: int) -> Iterator[tuple[str, str]]:
    table = generate("linear", 100 * count, count)
    file = written(table[:100], folder / "rows.csv")
    with started(file, count) as peers:
        for at, peer in enumerate(peers):
            with Client(peer.url, peer.token) as client:
                client.learn(table[100 * at : 100 * at + 100])
        first = peers[0]
        wait_until(lambda: len(first.get("/v1/sites")["sites"]) == count, every=1)
        for name, *arguments in (("predict", file), *zip(LISTINGS)):
            task = command(name, *arguments, "--state", first.state)
            yield f"`{name}`", timed(task, psutil.Process(first.pid))


def survey(header: str, cases: dict[str, Callable[[Path], Iterator[tuple[str, str]]]]) -> None:
    columns = []
    for case in cases.values():
        with scratch_folder() as folder:
            columns.append(dict(case(folder)))
    lines = ((task, *(each[task] for each in columns)) for task in columns[0])
    print_table(iter([(header, *cases), *lines]))


if __name__ == "__main__":
    chosen = sys.argv[1:] or ("tables", "peers")
    if "tables" in chosen:
        shapes = {"{:,} x {:,} x {}".format(*shape): partial(measure, shape=shape) for shape in SHAPES}
        survey("Rows x features x classes", shapes)
    if "peers" in chosen:
        survey("Peers", {str(count): partial(measure_cluster, count=count) for count in (1, 10, 100)})
