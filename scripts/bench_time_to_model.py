#!/usr/bin/env python3
"""Time from files on disk to a good model, for ten real peers and for Flower's federated XGBoost.

    scripts/bench_time_to_model.py --data-dir DIR [--table magic letter million] [--seeds 101]

Flower runs a server and ten client processes, with its best strategy, and stops at its best round.
driftpeer runs `init` on one site's file, and then `run` and `feed` at each site, with default settings.
It stops when every peer serves a model within half a point of Flower's error, or at --limit.

Start-up ends when Flower's clients are connected, or all peers listen. Reading the files comes after it,
and so does the start of each `feed`. CPU is that of all the processes. This script scores the models, which
is not counted; it asks one peer at a time for its status, four times a second, and for each new model.
`million` is generated: a million rows of 20 columns to learn from, with a non-linear rule.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from comparison import Options, run_comparisons
from real_peers import (
    children_cpu_seconds,
    feeding,
    model_error,
    scratch_folder,
    served_model,
    started,
    written,
)
from tables import SITES, Lines, deal, generate, split
from tree_rivals import best_round, flower_errors, flower_running, install_flower, write_for_flower

from tests.peers import RunningPeer

TOLERANCE = 0.005
POLL_SECONDS = 0.25
GENERATED_ROWS, GENERATED_TEST_ROWS = 1_000_000, 20_000


def clocks() -> np.ndarray:
    return np.array([time.monotonic(), children_cpu_seconds()])


@dataclass
class Run:
    begun: np.ndarray  # each a reading of `clocks`
    up: np.ndarray
    ended: np.ndarray
    error: float

    @property
    def seconds(self) -> np.ndarray:
        """Wall and CPU, with start-up and without."""
        return np.concatenate([self.ended - self.begun, self.ended - self.up])


def time_flower(
    options: Options, parts: list[pd.DataFrame], test: pd.DataFrame, strategy: str, rounds: int
) -> Run:
    install_flower(options.rivals)
    with scratch_folder() as folder:
        classes = write_for_flower(folder, parts, test)
        begun = clocks()
        with flower_running(options.rivals, folder, classes, strategy, rounds, SITES) as reports:
            (up, _), (ended, _), (_, errors) = ((clocks(), report) for report in reports)
    return Run(begun, up, ended, errors[-1])


def watch(
    peers: list[RunningPeer], test: pd.DataFrame, goal: float, limit: float
) -> tuple[np.ndarray, float]:
    """The clocks and the worst peer's error, when that meets the goal or time is up."""
    deadline, watched, seen = time.monotonic() + limit, peers[0], None
    while True:
        late, model = time.monotonic() > deadline, watched.status()["model"]
        if late or (model != seen and model_error(served_model(watched), test) <= goal):
            models, now = [served_model(peer) for peer in peers], clocks()
            errors = [model_error(each, test) for each in models]
            if late or max(errors) <= goal:
                return now, max(errors)
            watched, model = peers[np.argmax(errors)], None
        seen = model
        time.sleep(POLL_SECONDS)


def time_peers(parts: list[pd.DataFrame], test: pd.DataFrame, goal: float, limit: float) -> Run:
    with scratch_folder() as folder, ExitStack() as stack:
        files = [written(part, folder / f"{number}.csv") for number, part in enumerate(parts)]
        begun = clocks()
        peers = stack.enter_context(started(files[0], SITES))
        up = clocks()
        for peer, file in zip(peers, files, strict=True):
            stack.enter_context(feeding(peer, file))
        return Run(begun, up, *watch(peers, test, goal, limit))


def rows_of(options: Options, name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    if name != "million":
        return split(options.load(name), seed)
    table = generate("non-linear", GENERATED_ROWS + GENERATED_TEST_ROWS, seed)
    return table[:GENERATED_ROWS], table[GENERATED_ROWS:]


def times(options: Options) -> Lines:
    yield "Run", "Error in %", "Seconds", "CPU-seconds", "Seconds after start-up", "CPU-seconds after it"
    ratios, missed = [], 0
    for name in options.tables(("magic", "letter", "million")):
        for seed in options.seeds():
            train, test = rows_of(options, name, seed)
            least, rounds, strategy = best_round(flower_errors(options, name, "even", seed, train, test))
            parts, title = deal(train, "even", SITES), f"{name}, seed {seed}"
            rival = time_flower(options, parts, test, strategy, rounds)
            yield f"{title}: Flower, {strategy} to round {rounds}", 100 * rival.error, *rival.seconds
            if options.rivals_only:
                continue
            ours = time_peers(parts, test, least + TOLERANCE, options.limit)
            reached = ours.error <= least + TOLERANCE
            missed += not reached
            outcome = "" if reached else f", not reached in {options.limit:g} s"
            yield f"{title}: driftpeer{outcome}", 100 * ours.error, *ours.seconds
            ratios.append(ours.seconds / rival.seconds)
            yield f"{title}: ratio{'' if reached else ', more than'}", "", *ratios[-1]
    if ratios:
        title = f"Geometric mean of the ratios{f', more than ({missed} not reached)' if missed else ''}"
        yield title, "", *np.exp(np.log(ratios).mean(axis=0))


if __name__ == "__main__":
    run_comparisons(__doc__, times)
