#!/usr/bin/env python3
"""Accuracy at ten sites beside LightGBM, Flower and MOA: one Markdown table for each check named.

    scripts/bench_boosting.py classes flower rare targets streams real --data-dir DIR

classes: the shared model's error, beside LightGBM's on the pooled rows and on one site's.
flower: beside Flower's federated XGBoost, with the strategy and round that are best on the test rows.
rare: average precision for a rare class.
targets: squared error as a share of the variance, and how many values lie in their 90% intervals.
streams: each site predicts its row and then learns it, beside MOA's Adaptive Random Forest on all rows.
real: ten real peers, beside the same sites in virtual time, in which the other checks run.

Figures are means over the seeds. `flower`, `streams` and `real` are slow, and take the first seed unless
--seeds is given. It needs lightgbm, and for `streams` a JDK. It installs Flower in an environment of its own.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import sys
from collections.abc import Callable, Sequence
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

sys.path.append(str(Path(__file__).parents[1]))

from comparison import SEEDS, Options, run_comparisons
from real_peers import shared_error
from tables import SITES, Lines, deal, label_of, split
from tree_rivals import ROUNDS, best_round, flower_errors, forest_error, lightgbm_outputs

from peer.learning.encode import Encoder
from peer.learning.outputs import outputs
from peer.schema.infer import decide
from tests.protocol.challenger.sites import Sites

TABLES = ("adult", "magic", "phoneme", "spambase", "pendigits", "letter", "segmentation")
IN_TIME_ORDER = ("elec2", "weather")
RARE_CLASS = "1"
QUIET_CYCLES, MOST_CYCLES = 10, 300

Score = Callable[[pd.DataFrame, pd.DataFrame], float]  # of a model's outputs, and the test rows


def error(answers: pd.DataFrame, test: pd.DataFrame) -> float:
    return float(np.mean(answers.idxmax(axis=1).to_numpy() != test["class"].to_numpy()))


def average_precision(answers: pd.DataFrame, test: pd.DataFrame) -> float:
    return float(average_precision_score(test["class"] == RARE_CLASS, answers[RARE_CLASS]))


def squared_error(answers: pd.DataFrame, test: pd.DataFrame) -> float:
    values = test["target"].to_numpy()
    return float(np.mean((answers["target"].to_numpy() - values) ** 2) / values.var())


def coverage(answers: pd.DataFrame, test: pd.DataFrame) -> float:
    values = test["target"].to_numpy()
    return float(np.mean((answers["low"] <= values) & (values <= answers["high"])))


def encoder_for(table: pd.DataFrame) -> Encoder:
    label = label_of(table)
    return Encoder(decide(dict(table.items()), label, target=label == "target", narrow=False)[0])


def encoded(encoder: Encoder, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return encoder.columns(dict(table.items())), encoder.labels(table[label_of(table)])


def our_scores(options: Options, name: str, how: str, seed: int, *scores: Score) -> list[float]:
    """Of the shared model, once it has stopped changing."""
    if options.rivals_only:
        return [nan] * len(scores)
    train, test = split(options.load(name), seed)
    encoder = encoder_for(train)
    sites, model, quiet = Sites(SITES, schema=encoder.schema, seed=seed), None, 0
    for site, part in enumerate(deal(train, how, SITES)):
        sites.feed(site, *encoded(encoder, part))
    for _ in range(MOST_CYCLES):
        sites.step()
        model, last = sites[0].shared_model, model
        quiet = quiet + 1 if model is last and model is not None else 0
        if quiet == QUIET_CYCLES:
            break
    else:
        print(f"{name}, {how}, seed {seed}: not at rest after {MOST_CYCLES} cycles", file=sys.stderr)
    columns = list(encoder.schema.classes) or ["target", "low", "high"]
    answers = pd.DataFrame(outputs(model, encoder.schema, encoded(encoder, test)[0]), columns=columns)
    return [score(answers, test) for score in scores]


def our_means(options: Options, name: str, how: str, seeds: Sequence[int], *scores: Score) -> np.ndarray:
    return np.mean([our_scores(options, name, how, seed, *scores) for seed in seeds], axis=0)


def lightgbm_mean(options: Options, name: str, score: Score, pooled: bool = True) -> float:
    def measure(seed: int) -> float:
        train, test = split(options.load(name), seed)
        return score(lightgbm_outputs(train if pooled else deal(train, "even", SITES)[0], test), test)

    key = "lightgbm", name, "pooled" if pooled else "one site"
    return np.mean(
        [options.cached((*key, seed), lambda seed=seed: measure(seed)) for seed in options.seeds()]
    )


def with_geometric_mean(lines: Lines) -> Lines:
    """Of each column of numbers, in a last line."""
    seen = []
    for line in lines:
        seen.append(line)
        yield line
    _, *columns = zip(*seen, strict=True)
    with np.errstate(divide="ignore"):
        means = [np.exp(np.log(cells).mean()) if isinstance(cells[0], float) else "" for cells in columns]
    yield "Geometric mean", *means


def classes(options: Options) -> Lines:
    def line(name: str) -> tuple:
        pooled, alone = (100 * lightgbm_mean(options, name, error, pooled) for pooled in (True, False))
        (ours,) = 100 * our_means(options, name, "even", options.seeds(), error)
        return name, ours, pooled, alone, ours / pooled, ours / alone

    yield "Error in %", "driftpeer", "LightGBM, pooled", "LightGBM, one site", "To pooled", "To one site"
    yield from with_geometric_mean(map(line, options.tables(TABLES)))


def flower(options: Options) -> Lines:
    seeds = options.seeds(SEEDS[:1])

    def line(name: str, how: str) -> tuple:
        runs = [flower_errors(options, name, how, seed, *split(options.load(name), seed)) for seed in seeds]
        best = [best_round(run) for run in runs]
        rival = 100 * np.mean([least for least, _, _ in best])
        patient = 100 * np.mean([min(map(min, run.values())) for run in runs])
        (ours,) = 100 * our_means(options, name, how, seeds, error)
        rounds = ", ".join(f"{strategy} {number}" for _, number, strategy in best)
        return f"{name}, {how}", ours, rival, rounds, ours / rival, patient, ours / patient

    longer = f"Flower, with {ROUNDS * SITES} cyclic rounds"
    yield "Error in %", "driftpeer", f"Flower, {ROUNDS} rounds", "Its best round", "Ratio", longer, "Ratio"
    for how in ("even", "by class"):
        yield from with_geometric_mean(line(name, how) for name in options.tables(TABLES))


def rare(options: Options) -> Lines:
    yield "Average precision", "driftpeer", "LightGBM, pooled", "Difference"
    for name in options.tables(("ai4i", "mammography")):
        rival = lightgbm_mean(options, name, average_precision)
        (ours,) = our_means(options, name, "even", options.seeds(), average_precision)
        yield name, ours, rival, ours - rival


def targets(options: Options) -> Lines:
    yield "Squared error, of the variance", "driftpeer", "LightGBM, pooled", "Ratio", "In the 90% intervals"
    for name in options.tables(("california", "bike")):
        rival = lightgbm_mean(options, name, squared_error)
        ours, covered = our_means(options, name, "even", options.seeds(), squared_error, coverage)
        yield name, ours, rival, ours / rival, covered


def stream_error(stream: pd.DataFrame, min_rows: int, seed: int) -> float:
    """Each site gets one row a cycle. A site with no model guesses the first class."""
    encoder = encoder_for(stream)
    features, labels = encoded(encoder, stream)
    sites, wrong = Sites(SITES, schema=encoder.schema, seed=seed, min_rows=min_rows), 0
    for at, label in enumerate(labels):
        site, row = at % SITES, features[at : at + 1]
        model = sites[site].model
        wrong += label != (0 if model is None else model.predict(row)[0])
        sites.feed(site, row, labels[at : at + 1])
        if site == SITES - 1:
            sites.step()
    return wrong / len(labels)


def streams(options: Options) -> Lines:
    def errors(name: str, seed: int) -> list[float]:
        table = options.load(name)
        stream = table if name in IN_TIME_ORDER else table.sample(frac=1, random_state=seed)
        rival = options.cached(("moa", options.trees, name, seed), lambda: forest_error(options, stream))
        ours = [nan if options.rivals_only else stream_error(stream, least, seed) for least in (16, 1)]
        return [*ours, rival, np.mean(stream["class"].to_numpy()[1:] != stream["class"].to_numpy()[:-1])]

    def line(name: str) -> tuple:
        each = [errors(name, seed) for seed in options.seeds(SEEDS[:1])]
        usual, at_once, rival, repeating = 100 * np.mean(each, axis=0)
        return name, usual, at_once, rival, usual / rival, at_once / rival, repeating

    ours, ratios = ("driftpeer", "With `min_rows` 1"), ("Ratio", "With `min_rows` 1")
    yield "Error in %", *ours, f"MOA, {options.trees} trees", *ratios, "Repeating the last label"
    yield from with_geometric_mean(map(line, options.tables((*TABLES, *IN_TIME_ORDER))))


def real(options: Options) -> Lines:
    seeds = options.seeds(SEEDS[:1])

    def on_peers(name: str, seed: int) -> float:
        train, test = split(options.load(name), seed)
        return shared_error(train, deal(train, "even", SITES), test, False, options.limit)

    def line(name: str) -> tuple:
        ours = 100 * np.mean([nan if options.rivals_only else on_peers(name, seed) for seed in seeds])
        (virtual,) = 100 * our_means(options, name, "even", seeds, error)
        return name, ours, virtual, ours / virtual

    yield "Error in %", "Real peers", "Virtual time", "Ratio"
    yield from with_geometric_mean(map(line, options.tables(("phoneme", "magic", "spambase"))))


if __name__ == "__main__":
    run_comparisons(__doc__, classes, flower, rare, targets, streams, real)
