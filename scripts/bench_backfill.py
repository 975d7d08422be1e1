#!/usr/bin/env python3
"""Many rows at one of two real peers with default settings: one Markdown table for each check named.

    scripts/bench_backfill.py backfill steady memory [--table linear non-linear] [--seeds 101]

backfill: 400,000 rows are fed at once. The other peer has them when its model's age is 99% of that, and its
    model is good when it errs within half a point of its last one.
steady: 50,000 rows a second, whose rule changes after 20 s. A lag is the most seconds' worth of rows that
    were due and not yet accepted, or before the change not yet in the other peer's model. That peer has
    followed the change when it has made up nine tenths of the error that the change added.
memory: the most that a peer has in memory, from its start until it rests with a million rows.

Rows have 20 columns. During a feed, a client asks the fed peer to predict one row, a hundred times a second.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))

from comparison import Options, run_comparisons
from real_peers import (
    Rest,
    feeding,
    model_error,
    scratch_folder,
    served_model,
    started,
    wait_for_views,
    written,
)
from tables import RULES, Lines, generate

from peer.client import Client, NoModel
from tests.peers import RunningPeer

BACKFILL_ROWS, HELD_ROWS, TEST_ROWS = 400_000, 1_000_000, 10_000
RATE, SECONDS_BEFORE, SECONDS_AFTER = 50_000, 20, 15
POLL_SECONDS, PREDICT_SECONDS = 0.1, 0.01
QUIET_SECONDS = 10  # at the default cycle, ten of them
NOT_REACHED = "not reached"


@dataclass
class Moment:
    seconds: float  # since the feed began
    feeding: bool
    accepted: int  # by the fed peer
    age: int  # of the other peer's model
    model: bytes | None


@dataclass
class Recording:
    moments: list[Moment]
    latencies: list[float]
    rested: bool
    peak_megabytes: float  # of the fed peer

    @property
    def feed_seconds(self) -> float:
        return next((each for each in self.moments if not each.feeding), self.moments[-1]).seconds

    @property
    def milliseconds(self) -> tuple[object, ...]:
        """The 99th percentile of the predictions' times, and the longest."""
        return tuple(1000 * np.percentile(self.latencies, [99, 100])) if self.latencies else ("", "")


def models(moments: list[Moment]) -> list[Moment]:
    """The first moment of each."""
    return [
        now
        for before, now in zip([None, *moments], moments, strict=False)
        if not before or now.model is not before.model
    ]


def time_predictions(peer: RunningPeer, row: dict, feed: Popen) -> list[float]:
    latencies = []
    with Client(peer.url, peer.token) as client:
        while feed.poll() is None:
            with suppress(NoModel):
                start = time.perf_counter()
                client.predict(row)
                latencies.append(time.perf_counter() - start)
            time.sleep(PREDICT_SECONDS)
    return latencies


def peak_megabytes(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def record(rows: pd.DataFrame, limit: float, *flags: object) -> Recording:
    """Feed one peer, and watch the other until both rest. Models are scored later, to spare the cores."""
    row, moments, seen, model = rows[:1].drop(columns="class").to_dict("records")[0], [], None, None
    with scratch_folder() as folder, started(written(rows[:10_000], folder / "sample.csv"), 2) as peers:
        (fed, other), file = peers, written(rows, folder / "rows.csv")
        wait_for_views(peers)
        at_rest, begun = Rest(peers, QUIET_SECONDS), time.monotonic()
        with ThreadPoolExecutor(1) as thread, feeding(fed, file, *flags) as feed:
            latencies = thread.submit(time_predictions, fed, row, feed)
            while not (rested := feed.poll() is not None and at_rest()) and time.monotonic() < begun + limit:
                time.sleep(POLL_SECONDS)
                running, accepted = feed.poll() is None, fed.status()["rows_accepted"]
                if (described := other.status()["model"]) != seen:
                    seen, model = described, served_model(other)
                age = seen["age"] if seen else 0
                moments.append(Moment(time.monotonic() - begun, running, accepted, age, model))
        return Recording(moments, latencies.result(), rested, peak_megabytes(fed.pid))


def runs(options: Options) -> Iterator[tuple[str, str, int]]:
    for rule in options.tables(RULES):
        for seed in options.seeds():
            yield f"{rule}, seed {seed}", rule, seed


def rows_and_test(
    rule: str, count: int, seed: int, changed: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = generate(rule, count + TEST_ROWS, seed, changed)
    return table[:count], table[count:]


def backfill(options: Options) -> Lines:
    reached = "In the other's model, s", "To the feed's", "Its model is good, s", "To the feed's"
    yield "Backfill", "Feed, s", *reached, "Last error in %", "p99, ms", "Longest, ms"
    for title, rule, seed in runs(options):
        rows, test = rows_and_test(rule, BACKFILL_ROWS, seed)
        run = record(rows, options.limit)
        errors = [(each.seconds, model_error(each.model, test)) for each in models(run.moments)]
        last = errors[-1][1]
        arrived = next((each.seconds for each in run.moments if each.age >= 0.99 * len(rows)), None)
        good = next(seconds for seconds, error in errors if error <= last + 0.005) if run.rested else None
        cells = [(NOT_REACHED, "") if at is None else (at, at / run.feed_seconds) for at in (arrived, good)]
        yield title, run.feed_seconds, *cells[0], *cells[1], 100 * last, *run.milliseconds


def seconds_to_follow(
    before: list[Moment], after: list[Moment], old: pd.DataFrame, new: pd.DataFrame
) -> object:
    usual, raised = (model_error(before[-1].model, test) for test in (old, new))
    goal = usual + 0.1 * (raised - usual)
    followed = next((each for each in models(after) if model_error(each.model, new) <= goal), None)
    return NOT_REACHED if followed is None or usual >= raised else followed.seconds - before[-1].seconds


def steady(options: Options) -> Lines:
    lags, errors = ("Lag of the intake, s", "Of the other's model, s"), ("Error before, %", "Last error, %")
    yield "Steady", "Rows a second", *lags, "Change followed, s", *errors, "p99, ms", "Longest, ms"
    for title, rule, seed in runs(options):
        first, old = rows_and_test(rule, RATE * SECONDS_BEFORE, seed)
        second, new = rows_and_test(rule, RATE * SECONDS_AFTER, seed, changed=True)
        run = record(pd.concat([first, second]), options.limit, "--rate", RATE)
        flowing = [each for each in run.moments if each.accepted and each.feeding]
        before = [each for each in flowing if each.accepted <= len(first)]
        after = [each for each in run.moments if each.accepted > len(first)]
        if not before or not after:
            yield title, NOT_REACHED, *[""] * 7
            continue
        start = flowing[0].seconds - flowing[0].accepted / RATE
        yield (
            title,
            f"{flowing[-1].accepted / (flowing[-1].seconds - start):,.0f}",
            max(each.seconds - start - each.accepted / RATE for each in flowing),
            max(each.seconds - start - each.age / RATE for each in before),
            seconds_to_follow(before, after, old, new),
            100 * model_error(before[-1].model, old),
            100 * model_error(after[-1].model, new),
            *run.milliseconds,
        )


def memory(options: Options) -> Lines:
    yield "Memory", "Rows accepted", "In the other's model", "At rest", "Peak, MB"
    for title, rule, seed in runs(options):
        run = record(generate(rule, HELD_ROWS, seed), options.limit)
        last, rested = run.moments[-1], "yes" if run.rested else NOT_REACHED
        yield title, f"{last.accepted:,}", f"{last.age:,}", rested, round(run.peak_megabytes)


if __name__ == "__main__":
    run_comparisons(__doc__, backfill, steady, memory)
