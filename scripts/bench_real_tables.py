#!/usr/bin/env python3
"""Real peer processes on public tables: one Markdown table for each check named.

    scripts/bench_real_tables.py pooled small streams --data-dir DIR

pooled: five peers are fed a table with `driftpeer feed`, and asked with `driftpeer predict --shared`.
small: the same for eight peers with 50 rows each of scikit-learn's breast cancer table.
streams: twenty peers get a table in time order. Each predicts its row, and is then given the label.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

sys.path.append(str(Path(__file__).parents[1]))

from real_peers import CYCLE, running, shared_error
from tables import Lines, deal, load_table, pooled_learner, run_checks, split

from peer.client import Client, NoModel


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
        train, test = split(load_table(data_dir, name), seed)
        errors = [shared_error(train, deal(train, how, 5), test, streamed) for how, streamed in ways]
        yield name, *(f"{100 * error:.1f}" for error in (scikit_learn_error(train, test), *errors))


def small(data_dir: Path, seed: int) -> Lines:
    yield "Split", "scikit-learn, pooled", "Eight sites of 50 rows"
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "class"}).astype({"class": str})
    for shuffle in range(seed, seed + 3):
        table = table.sample(frac=1, random_state=shuffle)
        train, test = table[:400], table[400:]
        yield (
            shuffle,
            scikit_learn_error(train, test),
            shared_error(train, deal(train, "even", 8), test, False),
        )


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
