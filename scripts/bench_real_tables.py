#!/usr/bin/env python3
"""Real peer processes on public tables: one Markdown table for each check named.

    scripts/bench_real_tables.py pooled small streams --data-dir DIR

pooled: five peers are fed a table with `driftpeer feed`, and asked with `driftpeer predict --shared`.
small: the same for eight peers with 50 rows each of scikit-learn's breast cancer table.
streams: twenty peers get a table in time order. Each predicts its row, and is then given the label.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

sys.path.append(str(Path(__file__).parents[1]))

from tables import Lines, deal, load_table, pooled_learner, run_checks

from peer.client import Client, NoModel
from tests.peers import DRIFTPEER, Peers, driftpeer, wait_until

CYCLE = 0.05
STREAM_RATE = 500  # rows a second, for each site


@contextmanager
def running(sample: pd.DataFrame, count: int, *flags: Any) -> Iterator[tuple[Path, list[Any]]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["XDG_STATE_HOME"] = scratch
        sample.to_csv(folder / "sample.csv", index=False)
        flags = ("--label", "class", "--cycle", CYCLE, *flags)
        driftpeer("init", "--from", folder / "sample.csv", "--out", folder / "cluster", *flags, check=True)
        with Peers(folder, folder / "cluster") as peers:
            seed = peers.start()
            everyone = [
                seed,
                *[peer.wait() for peer in [peers.start(join=[seed], wait=False) for _ in range(count - 1)]],
            ]
            wait_until(lambda: all(peer.status()["view_size"] >= min(count - 1, 10) for peer in everyone))
            yield folder, everyone


def shared_error(train: pd.DataFrame, parts: list[pd.DataFrame], test: pd.DataFrame, streamed: bool) -> float:
    """Once the cluster has come to rest."""
    with running(train, len(parts)) as (folder, peers):
        feeds = []
        for number, (peer, part) in enumerate(zip(peers, parts, strict=True)):
            part.to_csv(file := folder / f"{number}.csv", index=False)
            pace = ("--rate", str(min(STREAM_RATE, len(part) // 3))) if streamed else ()
            feeds.append(
                subprocess.Popen(
                    [*DRIFTPEER, "feed", file, "--state", peer.state, *pace],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
            )
        assert not any(feed.wait() for feed in feeds)
        seen: list[Any] = []

        def at_rest() -> bool:
            seen.append([peer.status()["model"] for peer in peers])
            return len(seen) > 3 and seen[-1] == seen[-4]

        wait_until(at_rest, timeout=180, every=0.5)
        test.to_csv(folder / "test.csv", index=False)
        answer = driftpeer("predict", folder / "test.csv", "--shared", "--state", peers[0].state, check=True)
    predicted = pd.read_csv(io.StringIO(answer.stdout), dtype=str)["prediction"]
    return float(np.mean(predicted.to_numpy() != test["class"].to_numpy()))


def scikit_learn_error(train: pd.DataFrame, test: pd.DataFrame) -> float:
    return 1 - pooled_learner(train).fit(train, train["class"]).score(test, test["class"])


def pooled(data_dir: Path, seed: int) -> Lines:
    ways = [(how, streamed) for how in ("even", "by class", "sorted") for streamed in (False, True)]
    yield (
        "Error in %",
        "scikit-learn",
        *(f"{how.capitalize()}, {'streamed' if s else 'loaded'}" for how, s in ways),
    )
    for name in ("adult", "spambase", "segmentation", "letter", "correlated"):
        table = load_table(data_dir, name).sample(frac=1, random_state=seed)
        train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
        errors = [shared_error(train, deal(train, how, 5), test, streamed) for how, streamed in ways]
        yield name, *(f"{100 * error:.1f}" for error in (scikit_learn_error(train, test), *errors))


def small(data_dir: Path, seed: int) -> Lines:
    yield "Split", "scikit-learn, pooled", "Eight sites of 50 rows"
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "class"}).astype({"class": str})
    for split in range(seed, seed + 3):
        table = table.sample(frac=1, random_state=split)
        train, test = table[:400], table[400:]
        yield split, scikit_learn_error(train, test), shared_error(train, deal(train, "even", 8), test, False)


def streams(data_dir: Path, seed: int) -> Lines:
    yield "Table", "`min_rows`", "Error", "Rows a cycle", "Repeating the last label"
    for name, min_rows in [(name, min_rows) for name in ("elec2", "weather") for min_rows in (16, 1)]:
        table = load_table(data_dir, name)
        rows, wrong = table.to_dict("records"), 0
        with running(table[:200], 20, "--min-rows", min_rows) as (_, peers), ExitStack() as stack:
            clients = [stack.enter_context(Client(peer.url, peer.token)) for peer in peers]
            start = clients[0].status()["cycles"]
            for first in range(0, len(rows), 20):
                due, dealt = (
                    time.monotonic() + CYCLE,
                    list(zip(clients, rows[first : first + 20], strict=False)),
                )
                for client, row in dealt:
                    try:
                        wrong += client.predict(row).labels != [row["class"]]
                    except NoModel:
                        wrong += 1
                for client, row in dealt:
                    client.learn(row)
                time.sleep(max(0.0, due - time.monotonic()))
            cycles = clients[0].status()["cycles"] - start
        repeating = np.mean(table["class"].to_numpy()[1:] != table["class"].to_numpy()[:-1])
        yield name, min_rows, wrong / len(rows), f"{len(rows) / cycles:.1f}", float(repeating)


if __name__ == "__main__":
    run_checks(__doc__, pooled, small, streams)
