#!/usr/bin/env python3
"""One scenario's error in the simulator and on real processes, seed by seed.

Flags that this script does not know describe the scenario.

Example: scripts/bench_fidelity.py --method adagolf --peers 10 --rate 0.5 --drift-every 200
"""

import json
import subprocess
import sys
from statistics import fmean
from typing import Any

import click


def driftpeer(*arguments: str) -> Any:
    return json.loads(subprocess.check_output([sys.executable, "-m", "peer", *arguments, "--json"]))


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--cycles", default=800, show_default=True)
@click.option("--cycle", default=0.05, show_default=True, help="Seconds, for the real peers.")
@click.option("--seeds", default=3, show_default=True)
@click.argument("scenario", nargs=-1, type=click.UNPROCESSED)
def main(cycles: int, cycle: float, seeds: int, scenario: tuple[str, ...]) -> None:
    click.echo(
        "| Seed | Simulated error | Real error | Simulated messages | Real messages | Real cycles that ran |"
    )
    click.echo("|---|---|---|---|---|---|")
    lines = []
    for seed in range(1, seeds + 1):
        flags = ("--peers", "10", *scenario, "--seed", str(seed))  # the two commands' defaults differ
        simulated = driftpeer("simulate", *flags, "--cycles", str(cycles))
        real = driftpeer(
            "testbed", *flags, "--cycle", str(cycle), "--duration", str(cycles * cycle), "--port", "0"
        )
        line = [run[name] for name in ("error", "messages_per_peer_cycle") for run in (simulated, real)]
        lines.append([*line, real["cycles_achieved"]])
        click.echo(f"| {seed} | {' | '.join(f'{figure:.3f}' for figure in lines[-1])} |")
    click.echo(f"| Mean | {' | '.join(f'{fmean(column):.3f}' for column in zip(*lines, strict=True))} |")


if __name__ == "__main__":
    main()
