#!/usr/bin/env python3
"""Mean error of methods on the twelve standard cells, with bytes and CPU per peer and cycle.

Example: scripts/scoreboard.py challenger adagolf --data-dir data --seeds 1,2,3
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

from fnmatch import fnmatch
from pathlib import Path

import click

from peer.cli.progress import progress
from peer.lab.scoreboard import REFERENCE, Entry, fault_cells, gain, score, standard_cells
from peer.lab.trial import ALL_METHODS


@click.command(help=__doc__)
@click.argument("methods", nargs=-1, required=True, type=click.Choice(ALL_METHODS), metavar="METHOD...")
@click.option(
    "--data-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Holds segment_train.csv and segment_test.csv.",
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=".cache/scoreboard",
    show_default=True,
)
@click.option("--seeds", default="1,2,3", show_default=True)
@click.option(
    "--cycles",
    type=click.IntRange(min=2),
    default=12_000,
    show_default=True,
    help="The second half is scored.",
)
@click.option("--min-rows", type=click.IntRange(min=1), default=16, show_default=True)
@click.option("--faults", is_flag=True, help="Run the four cells under af-mild and af-hard instead.")
@click.option("--cell", "patterns", multiple=True, help="Only these, such as sudden/1 or '*/0.01'.")
@click.option("--workers", type=click.IntRange(min=1), help="[default: one for each core]")
def main(
    methods: tuple[str, ...],
    data_dir: Path | None,
    cache: Path,
    seeds: str,
    cycles: int,
    min_rows: int,
    faults: bool,
    patterns: tuple[str, ...],
    workers: int | None,
) -> None:
    try:
        cells = fault_cells() if faults else standard_cells(data_dir, cache)
        chosen = {
            name: cell | {"min_rows": min_rows}
            for name, cell in cells.items()
            if any(fnmatch(name, p) for p in patterns or "*")
        }
        if not chosen:
            raise ValueError(f"no such cell; choose from {', '.join(cells)}")
        numbers = sorted({int(seed) for seed in seeds.split(",")})
        methods = tuple(dict.fromkeys(methods))
        with progress("scoring") as update:
            board = score(chosen, methods, numbers, cycles, cache, workers=workers, progress=update)
    except (ValueError, OSError) as error:
        raise click.ClickException(str(error)) from error

    lines = [["Cell/rate", *methods], ["---"] * (len(methods) + 1)]
    lines += [[cell, *map(describe, entries.values())] for cell, entries in board.items()]
    if REFERENCE in methods:
        gains = [f"{gain(list(board.values()), method):.2f}" for method in methods]
        lines.append([f"{REFERENCE}'s error ÷ this, geometric mean", *gains])
    click.echo("\n".join(f"| {' | '.join(line)} |" for line in lines))
    if data_dir is None and not faults:
        click.echo("Segmentation is left out: give --data-dir.", err=True)


def describe(entry: Entry) -> str:
    spread = "" if entry.standard_error is None else f" ± {entry.standard_error:.3f}"
    return f"{entry.error:.3f}{spread} ({entry.bytes:,.0f} B, {entry.cpu_us:.0f} µs)"


if __name__ == "__main__":
    main()
