"""Mean errors of any methods on a fixed set of cells, kept on disk by cell and seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import fmean, geometric_mean, stdev
from typing import Any

from peer.lab.cache import run_jobs
from peer.lab.datasets import INCREMENTAL, SUDDEN, segmentation
from peer.lab.figure import FigureJob, Row
from peer.lab.trial import experiment_for, run_trial
from peer.scenario import Scenario

REFERENCE = "adagolf"
RATES = (0.01, 0.1, 1.0)

Cells = dict[str, dict[str, Any]]  # scenario settings by name


@dataclass(frozen=True)
class Entry:
    """One method on one cell, over seeds."""

    error: float
    standard_error: float | None
    bytes: float  # per peer and cycle, as is the CPU time
    cpu_us: float


def standard_cells(data_dir: Path | None, work_dir: Path) -> Cells:
    """Twelve cells; nine without the folder that holds Segmentation."""
    streams = {"sudden": SUDDEN, "incremental": INCREMENTAL, "noisy": SUDDEN | {"noise": 0.1}}
    if data_dir is not None:
        streams["segmentation"] = segmentation(data_dir, work_dir)
    return {f"{name}/{rate:g}": stream | {"rate": rate} for name, stream in streams.items() for rate in RATES}


def fault_cells() -> Cells:
    return {
        f"{faults}/{rate:g}": SUDDEN | {"rate": rate, "faults": faults}
        for faults in ("af-mild", "af-hard")
        for rate in (0.1, 1.0)
    }


def score(
    cells: Cells,
    methods: Sequence[str],
    seeds: Sequence[int],
    cycles: int,
    folder: Path,
    *,
    workers: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> dict[str, dict[str, Entry]]:
    """Entries by cell and method."""
    jobs = [
        FigureJob(
            _run, (settings | {"method": method, "seed": seed}, cycles), {"cell": cell, "method": method}
        )
        for seed in seeds
        for method in methods
        for cell, settings in cells.items()
    ]

    results = run_jobs(jobs, folder, workers, progress)
    board: dict[str, dict[str, Entry]] = {cell: {} for cell in cells}
    for cell, entries in board.items():
        for method in methods:
            runs = [run for (run,) in results if (run["cell"], run["method"]) == (cell, method)]
            errors = [run["error"] for run in runs]
            entries[method] = Entry(
                fmean(errors),
                stdev(errors) / sqrt(len(errors)) if len(errors) > 1 else None,
                fmean(run["bytes"] for run in runs),
                fmean(run["cpu_us"] for run in runs),
            )
    return board


def gain(rows: Sequence[dict[str, Entry]], method: str) -> float:
    """The geometric mean, over cells, of the reference's error divided by the method's."""
    floor = 1e-6  # for a method that made no error at all
    return geometric_mean(max(row[REFERENCE].error, floor) / max(row[method].error, floor) for row in rows)


def _run(settings: dict[str, Any], cycles: int) -> list[Row]:
    result = run_trial(experiment_for(Scenario(**settings)), cycles, points=1)
    costs = {"bytes": result.bytes_per_peer_cycle, "cpu_us": result.cpu_us_per_peer_cycle}
    return [{"error": result.error, **costs}]
