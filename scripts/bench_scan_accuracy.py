"""How well `scan` finds drifts, beside the OMR-DDM paper's method, on seeds that it was not tuned on.

    python scripts/bench_scan_accuracy.py [--seeds 50] [--data-dir DIR]

With --data-dir, Usenet is scanned too. It takes about twelve minutes.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from peer.data.streams import add_noise, sea, sea_labels, sea_points
from peer.lab.omr import SEA, USENET, Truth, score, usenet
from peer.scan import scan

ROWS = 60_000
STILL_ROWS = 1_000_000
SHORT_ROWS = 20_000
CHANGE = 12_000
STILL = Truth((), 0)
DEFAULT = {"method": "cusum"}
PAPER = {"method": "ddm", "mappers": 2, "chunk": 128}
DDM_SETTINGS = [{"method": "ddm", "mappers": m, "chunk": c} for m in (1, 2, 4, 20) for c in (1, 128, 1024)]


def gradual_sea(rng, width=2000):
    """Over the `width` rows around each change, the new concept takes a rising share of rows."""
    points = sea_points(ROWS, rng)
    concepts = np.searchsorted(SEA.changes, np.arange(ROWS) + rng.uniform(-width / 2, width / 2, ROWS))
    return points, add_noise(sea_labels(points, concepts), 2, 0.1, rng)


def seven_classes(rng, rows=ROWS, concepts=4):
    """Ten normal features, and seven linear scores whose weights turn by 0.4 radians at each change."""
    points, weights, labels = rng.normal(size=(rows, 10)), rng.normal(size=(10, 7)), []
    for part in np.split(points, concepts):
        labels.append((part @ weights).argmax(axis=1))
        weights = np.cos(0.4) * weights + np.sin(0.4) * rng.normal(size=weights.shape)
    return points, add_noise(np.concatenate(labels), 7, 0.1, rng)


def rare_class(rng):
    """Skewed, correlated features with missing cells, and a class of about one row in fifty."""
    points = np.exp(rng.normal(size=(STILL_ROWS, 3)) @ rng.normal(0, 0.7, (3, 3)))
    signal = np.log(points[:, 0]) + rng.normal(0, 0.3, STILL_ROWS)
    points[rng.random(points.shape) < 0.1] = np.nan
    return points, (signal > np.quantile(signal, 0.98)).astype(int)


def seasons(rng):
    """A fixed logistic rule, on a column that follows a season of 4,000 rows."""
    season = 1.5 * np.sin(np.arange(SHORT_ROWS) * np.pi / 2000)
    points = np.c_[rng.normal(season, 0.6), rng.normal(size=SHORT_ROWS)]
    return points, rng.logistic(size=SHORT_ROWS) < points @ [3, 1.5]


def label_runs(rng):
    """Labels in runs of 50 rows on average, and columns that depend on the label alone."""
    labels = np.cumsum(rng.random(SHORT_ROWS) < 0.02) % 2
    return rng.normal(np.outer(labels, [1.5, 1, 0])), labels


def wandering(rng):
    """The label is the sign of three autoregressions' sum, and one of them is not recorded."""
    series = lfilter([1], [1, -0.97], rng.normal(size=(3, SHORT_ROWS)))
    return series[:2].T, [1, 1, 0.7] @ series > 0


def weekends(rng, drift=SHORT_ROWS):
    """A row every two minutes, with higher odds at weekends. From row `drift` on, `b` is turned round."""
    seconds, (a, b) = rng.exponential(120, SHORT_ROWS).cumsum().astype(int), rng.normal(size=(2, SHORT_ROWS))
    scores = 2 * a + np.where(np.arange(SHORT_ROWS) < drift, b, -b) + 3 * (seconds // 86_400 % 7 >= 5) - 1
    table = {"when": np.datetime64("2024-01-01T00:00:00") + seconds, "a": a, "b": b}
    return table, rng.logistic(size=SHORT_ROWS) < scores


def many_classes(rng):
    labels = rng.integers(0, 256, SHORT_ROWS)
    return rng.normal(1.5 * rng.normal(size=(256, 8))[labels]), labels


def sensor(rng, slope=0, level=0):
    """A linear target whose noise is an autoregression of variance 1. Its rule may change at `CHANGE`."""
    points, noise = (
        rng.normal(size=(SHORT_ROWS, 3)),
        lfilter([0.141], [1, -0.99], rng.normal(size=SHORT_ROWS)),
    )
    later = np.arange(SHORT_ROWS) >= CHANGE
    return points, points @ [2, 1, 0] + noise + later * (slope * points[:, 1] + level)


def report(name, histories, truth, settings, role="label"):
    scores = [
        [score(scan(table, **{role: column}, **own).drifts, truth) for own in settings]
        for table, column in histories
    ]
    for own, (at_alarm, located, false_alarms, misses) in zip(settings, np.mean(scores, axis=0), strict=True):
        method = " ".join([own["method"], " x ".join(str(own[key]) for key in own if key != "method")])
        total = round(false_alarms * len(scores))
        errors = f"{at_alarm:,.0f} | {located:,.0f}" if truth.changes else " | "
        print(f"| {name} | {method} | {errors} | {false_alarms:.2f} ({total}) | {misses:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=10_000, help="the settings were chosen on 0 to 199")
    parser.add_argument("--data-dir", type=Path)
    options = parser.parse_args()

    def seeded(make):
        return (make(np.random.default_rng(options.first_seed + seed)) for seed in range(options.seeds))

    print("| Stream | Method (mappers x chunk) | At the alarm | Located | False alarms (all runs) | Misses |")
    print("|---|---|---|---|---|---|")
    report("SEA", seeded(partial(sea, ROWS)), SEA, [DEFAULT, *DDM_SETTINGS])
    report("SEA, 25% noise", seeded(partial(sea, ROWS, noise=0.25)), SEA, [DEFAULT, PAPER])
    onsets = Truth([change - 1000 for change in SEA.changes], SEA.penalty)
    report("SEA, gradual", seeded(gradual_sea), onsets, [DEFAULT, PAPER])
    report("Seven classes", seeded(seven_classes), SEA, [DEFAULT, PAPER])
    report("Still SEA", seeded(partial(sea, STILL_ROWS, concepts=1)), STILL, [DEFAULT, PAPER])
    report("Still, a rare class", seeded(rare_class), STILL, [DEFAULT, PAPER])
    report("Still, with seasons", seeded(seasons), STILL, [DEFAULT, PAPER])
    report("Still, labels in runs", seeded(label_runs), STILL, [DEFAULT, PAPER])
    report("Still, wandering columns", seeded(wandering), STILL, [DEFAULT, PAPER])
    report("Still, 256 classes", seeded(many_classes), STILL, [DEFAULT])
    report("Still, with weekends", seeded(weekends), STILL, [DEFAULT])
    one = Truth([CHANGE], SEA.penalty)
    report("A drift amid weekends", seeded(partial(weekends, drift=CHANGE)), one, [DEFAULT])
    report("Still, a target with wandering noise", seeded(sensor), STILL, [DEFAULT], "target")
    report("A new slope amid that noise", seeded(partial(sensor, slope=-2)), one, [DEFAULT], "target")
    report("A jump amid that noise", seeded(partial(sensor, level=4)), one, [DEFAULT], "target")
    if options.data_dir:
        many = [DEFAULT | {"mappers": mappers, "chunk": 256} for mappers in (1, 4, 20)]
        report("Usenet", [usenet(options.data_dir)], USENET, [*many, *DDM_SETTINGS])


if __name__ == "__main__":
    main()
