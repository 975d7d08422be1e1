#!/usr/bin/env python3
"""Real peer processes on public tables: one Markdown table for each check named.

    scripts/bench_real_tables.py pooled correlated small streams --data-dir DIR

pooled: five peers are fed a table with `driftpeer feed`, and asked with `driftpeer predict --shared`.
correlated: the same for 6,400 generated rows of 130 columns, with 20,000 more to test on.
small: the same for eight peers with 50 rows each of scikit-learn's breast cancer table.
streams: twenty peers get a table in time order. Each predicts its row, and is then given the label.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

sys.path.append(str(Path(__file__).parents[1]))

from real_peers import running, shared_error
from tables import Lines, deal, generate_correlated, load_table, pooled_learner, run_checks, split

from peer.client import Client, NoModel

STREAM_CYCLE = 0.2  # seconds, in which twenty peers are each asked about a row and given it


def scikit_learn_error(train: pd.DataFrame, test: pd.DataFrame) -> float:
    return 1 - pooled_learner(train).fit(train, train["class"]).score(test, test["class"])


def in_any_order(tables: dict[str, tuple[pd.DataFrame, pd.DataFrame]]) -> Lines:
    ways = [(how, streamed) for how in ("even", "by class", "sorted") for streamed in (False, True)]
    titles = (f"{how.capitalize()}, {'streamed' if s else 'loaded'}" for how, s in ways)
    yield "Error in %", "scikit-learn", *titles
    for name, (train, test) in tables.items():
        errors = [shared_error(train, deal(train, how, 5), test, streamed) for how, streamed in ways]
        yield name, *(f"{100 * error:.1f}" for error in (scikit_learn_error(train, test), *errors))


def pooled(data_dir: Path, seed: int) -> Lines:
    names = ("adult", "spambase", "segmentation", "letter")
    return in_any_order({name: split(load_table(data_dir, name), seed) for name in names})


def correlated(data_dir: Path, seed: int) -> Lines:
    table = generate_correlated(26_400, seed)
    return in_any_order({"correlated": (table[:6400], table[6400:])})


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


def stream_error(table: pd.DataFrame, min_rows: int) -> tuple[float, float]:
    """Also the rows that came in a cycle, which are fewer than the peers if they could not keep up."""
    rows, wrong, flags = table.to_dict("records"), 0, ("--min-rows", min_rows)
    with running(table[:200], 20, *flags, cycle=STREAM_CYCLE) as (_, peers), ExitStack() as stack:
        clients = [stack.enter_context(Client(peer.url, peer.token)) for peer in peers]
        start = clients[0].status()["cycles"]
        for first in range(0, len(rows), 20):
            due = time.monotonic() + STREAM_CYCLE
            dealt = list(zip(clients, rows[first : first + 20], strict=False))
            for client, row in dealt:
                try:
                    wrong += client.predict(row).labels != [row["class"]]
                except NoModel:
                    wrong += 1
            for client, row in dealt:
                client.learn(row)
            time.sleep(max(0.0, due - time.monotonic()))
        return wrong / len(rows), len(rows) / (clients[0].status()["cycles"] - start)


def streams(data_dir: Path, seed: int) -> Lines:
    yield "Table", "Default", "Rows a cycle", "`min_rows` 1", "Rows a cycle", "Repeating the last label"
    for name in ("weather", "elec2"):
        table = load_table(data_dir, name)
        with ThreadPoolExecutor() as clusters:  # each mostly waits for its cycle
            default, open_ = clusters.map(partial(stream_error, table), (16, 1))
        labels = table["class"].to_numpy()
        yield name, *default, *open_, float(np.mean(labels[1:] != labels[:-1]))


if __name__ == "__main__":
    run_checks(__doc__, pooled, correlated, small, streams)
