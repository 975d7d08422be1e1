#!/usr/bin/env python3
"""Node-cycles per CPU-second of the simulator, by network size, against the learner's bare step.

Example: scripts/bench_simulator.py --peers 100 --peers 10000
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import time
from statistics import median

import click
import numpy as np

from peer.lab.simulator import Simulation
from peer.learning.sgd import Learner
from peer.scenario import Scenario

WARM_UP = 20  # cycles, until nobody is still joining
ROUNDS = 5


def bare_step(steps: int = 50_000) -> float:
    """CPU seconds for one update of a model, with no network around it."""
    learner, examples = Learner(10, 2), [(np.ones(11, np.float32), 1)]
    weights, started = bytes(learner.size), time.process_time()
    for age in range(1, steps + 1):
        weights, _ = learner.update(weights, age, examples)
    return (time.process_time() - started) / steps


def node_cycle(method: str, peers: int, node_cycles: int) -> float:
    simulation = Simulation(Scenario(peers=peers, method=method))
    simulation.run(WARM_UP)
    cycles, timings = max(1, node_cycles // peers // ROUNDS), []
    for _ in range(ROUNDS):
        started = time.process_time()
        simulation.run(cycles)
        timings.append((time.process_time() - started) / (cycles * peers))
    return median(timings)


@click.command(help=__doc__)
@click.option("--method", default="adagolf", show_default=True)
@click.option("--peers", "sizes", type=int, multiple=True, default=(100, 10_000), show_default=True)
@click.option("--node-cycles", default=300_000, show_default=True, help="Timed for each size.")
def main(method: str, sizes: tuple[int, ...], node_cycles: int) -> None:
    floor = bare_step()
    click.echo("| Peers | Node-cycles per CPU-second | µs each | Against the first size | In bare steps |")
    click.echo("|---|---|---|---|---|")
    first = None
    for peers in sizes:
        each = node_cycle(method, peers, node_cycles)
        first = first or each
        click.echo(
            f"| {peers:,} | {1 / each:,.0f} | {each * 1e6:.1f} | {each / first:.2f} | {each / floor:.1f} |"
        )


if __name__ == "__main__":
    main()
