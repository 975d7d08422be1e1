#!/usr/bin/env python3
"""The default method beyond the scoreboard, in virtual time: one Markdown table for each check named.

Example: scripts/bench_challenger.py recovery streams --data-dir data --seed 101
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from tables import Lines, print_table

from peer.lab.datasets import segmentation
from peer.lab.simulator import Simulation
from peer.lab.trial import run_trial
from peer.protocol.node import Node
from peer.scenario import Scenario

SEEDS = 16  # where a check compares close figures

Make = Callable[..., Simulation]
Data = dict[str, dict[str, Any]]


def mean_error(simulation: Simulation, cycles: int) -> float:
    errors = []
    for _ in range(cycles):
        simulation.step()
        errors.append(simulation.error(sample=5))
    return float(np.mean(errors))


def settled_error(simulation: Simulation, cycles: int) -> float:
    """Over the second half of a run."""
    simulation.run(cycles // 2)
    return mean_error(simulation, cycles // 2)


def cycles_to_recover(simulation: Simulation, gap: int) -> int:
    """From a change until the error is under 0.10 for good."""
    simulation.workload.cause_drift(simulation.cycle)
    bad = [cycle for cycle in range(gap) if simulation.run(1) or simulation.error(sample=20) >= 0.1]
    return max(bad, default=-1) + 2


def drifts_reported(simulation: Simulation) -> str:
    counts = [node.method.report().drifts for node in simulation.nodes]
    return str(counts[0]) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"


def recovery(make: Make, data: Data) -> Lines:
    yield "`min_rows`", "Cycles to get under 0.10, after each of five changes", "Changes reported"
    for min_rows in (16, 1):
        simulation = make(min_rows=min_rows, drift_every=0)
        simulation.run(100)
        times = [cycles_to_recover(simulation, 100) for _ in range(5)]
        yield min_rows, ", ".join(map(str, times)), drifts_reported(simulation)


def ageing(make: Make, data: Data) -> Lines:
    yield "Cycles (5 peers, a change every 1,000)", "Error", "Changes reported so far"
    simulation = make(peers=5)
    for start in (1000, 46_000, 100_000):
        simulation.run(start - simulation.cycle)
        yield f"{start:,} to {start + 8000:,}", mean_error(simulation, 8000), drifts_reported(simulation)


def streams(make: Make, data: Data) -> Lines:
    yield "Table, 20 peers", "Rows a cycle", "`min_rows`", "Error", "Alone", "Repeating the last label"
    for name in ("elec2", "weather"):
        for rate, min_rows in ((1, 16), (1, 1)):
            result = run_trial(make(peers=20, rate=rate, min_rows=min_rows, **data[name]), compare=True)
            yield (
                name,
                round(20 * rate),
                min_rows,
                result.error,
                result.error_alone,
                result.error_repeat_previous,
            )


def shapes(make: Make, data: Data) -> Lines:
    yield "Cluster", "Error", "A peer alone"
    still = {"drift_every": 0}
    cases: list[tuple[str, dict[str, Any], int]] = [
        *(
            (f"{peers} peer{'s' * (peers > 1)}", {"peers": peers}, 2000 if peers > 3 else 10_000)
            for peers in (1, 2, 3, 20)
        ),
        ("1,000 peers, a change every 100 cycles", {"peers": 1000, "drift_every": 100}, 200),
        ("20 peers, a row in 100 cycles each", {"peers": 20, "rate": 0.01}, 4000),
        ("20 peers, 10 rows per cycle each", {"peers": 20, "rate": 10}, 2000),
        ("20 peers, one load of 50 rows each", {"peers": 20, "rate": 0, "bulk": 50, **still}, 400),
        ("20 peers, one class each", {"peers": 20, "deal": "by-class"}, 2000),
        (
            "Segmentation, 7 peers, one class each",
            {"peers": 7, "deal": "by-class", **data["segmentation"]},
            2000,
        ),
    ]
    for name, settings, cycles in cases:
        alone = make(**settings | {"peers": 1})
        one_class = f"{1 - 1 / len(alone.workload.schema.classes):.2f} (it knows one class)"
        together = settled_error(make(**settings), cycles)
        yield name, together, one_class if "deal" in settings else settled_error(alone, cycles)


def joined_and_alone(scenario: Scenario, cycles: int) -> list[float]:
    """The mean error of peer 0, of its twin that gets the same rows and meets no one, and so for peer 1."""
    simulation = Simulation(scenario)
    workload, errors = simulation.workload, []
    twins = [Node(simulation.cluster, 1, scenario.rng("twin", peer)) for peer in (0, 1)]
    tests = workload.features[workload.test_index]
    for cycle in range(cycles):
        rows = simulation.step()
        for peer, twin in enumerate(twins):
            own = rows[rows.peers == peer]
            if len(own):
                twin.observe(workload.features[own.index], own.labels)
            twin.tick(cycle)
            twin.work()
        if cycle >= cycles // 3:
            truth = workload.test_labels(cycle)
            models = (simulation.nodes[0].model, twins[0].model, simulation.nodes[1].model, twins[1].model)
            errors.append([np.mean(model.predict(tests) != truth) if model else 0.5 for model in models])
    return np.mean(errors, axis=0).tolist()


def joining(make: Make, data: Data) -> Lines:
    yield "20 peers", "Cycles between changes", "The busiest", "It alone", "Difference", "Another", "It alone"
    for name, settings, gaps in (
        ("One has 90% of the rows", {"share": 0.9}, (0, 1000, 150)),
        ("The same, a row a cycle in all", {"share": 0.9, "rate": 0.05}, (1000,)),
        ("The same, Spambase", {"share": 0.9, **data["spambase"]}, (0,)),
        ("One has half", {"share": 0.5}, (1000, 150)),
        ("50 rows a cycle each", {"rate": 50}, (150,)),
    ):
        for gap in gaps:
            runs = [
                make(offset, peers=20, **settings | {"drift_every": gap}).scenario for offset in range(SEEDS)
            ]
            with ProcessPoolExecutor() as pool:
                errors = np.array(list(pool.map(partial(joined_and_alone, cycles=max(3 * gap, 900)), runs)))
            means, excess = [f"{mean:.4f}" for mean in errors.mean(axis=0)], errors[:, 0] - errors[:, 1]
            difference = f"{excess.mean():+.4f} ± {excess.std(ddof=1) / SEEDS**0.5:.4f}"
            yield name, f"{gap:,}" if gap else "no change", *means[:2], difference, *means[2:]


def silence(make: Make, data: Data) -> Lines:
    yield "Rows stop at cycle 300 (10 peers)", "Error then", "After 300 more", "After 5,000 more"
    for name, settings in (("Hyperplane", {}), ("Spambase", data["spambase"])):
        simulation = make(peers=10, stop_at=300, **settings | {"drift_every": 0})
        yield name, *(simulation.run(cycles) or simulation.error() for cycles in (300, 300, 4700))


def liar(make: Make, data: Data) -> Lines:
    yield "20 peers", "All honest", "One with every label wrong"
    for name, settings in (
        ("Hyperplane, sudden changes", {}),
        ("Spambase", data["spambase"] | {"drift_every": 0}),
        ("Segmentation, rotating", data["segmentation"]),
    ):
        yield name, *(settled_error(make(peers=20, liars=liars, **settings), 2000) for liars in (0, 1))


def alarms(make: Make, data: Data) -> Lines:
    yield "Still stream, 20 peers", "Rows", "Changes reported", "Error", "A peer's estimate"
    for name, settings, cycles in (
        ("Hyperplane", {}, 10_000),
        ("Hyperplane, 10% of labels wrong", {"noise": 0.1}, 10_000),
        ("Spambase", data["spambase"], 3000),
    ):
        simulation = make(peers=20, **settings | {"drift_every": 0})
        simulation.run(cycles)
        estimate = simulation.nodes[0].method.report().error
        yield name, f"{20 * cycles:,}", drifts_reported(simulation), simulation.error(), estimate


def width(make: Make, data: Data) -> Lines:
    yield "Features (20 peers, a change every 500 cycles)", "challenger", "adagolf"
    for features in (10, 57, 100, 200, 1000):
        runs = (
            make(peers=20, features=features, method=m, drift_every=500) for m in ("challenger", "adagolf")
        )
        results = [run_trial(run, 1000) for run in runs]
        costs = (
            f"{r.error:.3f} ({r.bytes_per_peer_cycle:,.0f} B, {r.cpu_us_per_peer_cycle:.0f} µs)"
            for r in results
        )
        yield features, *costs


def epsilon(make: Make, data: Data) -> Lines:
    yield "ε (20 peers, no drift, 20,000 rows)", "Hyperplane", "Spambase"
    for budget in (None, 16, 8, 4, 2, 1):
        still = partial(make, peers=20, rate=2.5, drift_every=0, epsilon=budget)
        yield budget or "not set", *(settled_error(still(**table), 400) for table in ({}, data["spambase"]))


CHECKS = {
    check.__name__: check
    for check in (recovery, ageing, streams, shapes, joining, silence, liar, alarms, width, epsilon)
}


@click.command(help=__doc__)
@click.argument("checks", nargs=-1, required=True, type=click.Choice(list(CHECKS)))
@click.option("--data-dir", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seed", default=101, show_default=True)
def main(checks: tuple[str, ...], data_dir: Path, seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data = {
            name: {"data": str(data_dir / f"{name}.csv"), "label": "class"}
            for name in ("elec2", "weather", "spambase")
        }
        data["segmentation"] = segmentation(data_dir, Path(scratch))
        for check in checks:
            rows = CHECKS[check](
                lambda offset=0, **settings: Simulation(Scenario(seed=seed + offset, **settings)), data
            )
            print_table(rows)


if __name__ == "__main__":
    main()
