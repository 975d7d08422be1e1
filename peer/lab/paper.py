"""Figures 1 to 6 of the AdaGoLF paper, and its Table I as measured."""

from collections.abc import Callable
from functools import partial
from typing import Any

from peer.lab import plots
from peer.lab.baselines import BASELINES, CACHE, Baseline
from peer.lab.datasets import INCREMENTAL, SEGMENTATION_FILES, SUDDEN, segmentation
from peer.lab.figure import Figure, FigureJob, FigureSettings, Row
from peer.lab.trial import experiment_for, run_trial
from peer.scenario import FAULTS, Scenario

SEED = 1
RATES = (0.01, 0.1, 1.0, 10.0)
SHOWN = 2_000  # the last cycles of a run: one drift each way
POINTS = 40  # of a curve, over the cycles shown


def error_curve(settings: dict[str, Any], cycles: int, shown: int, points: int) -> list[Row]:
    """The error over the last `shown` cycles."""
    experiment = experiment_for(Scenario(seed=SEED, **settings))
    experiment.run(cycles - shown)
    result = run_trial(experiment, cycles, cycles - shown, points=points)
    return [{"cycle": point.cycle, "error": round(point.error, 5)} for point in result.curve]


def costs(method: str, peers: int) -> list[Row]:
    experiment = experiment_for(Scenario(seed=SEED, method=method, peers=peers))
    experiment.run(CACHE)  # until caches are full
    result = run_trial(experiment, CACHE + 10, CACHE, points=1)
    return [
        {
            "messages": round(result.messages_per_peer_cycle, 2),
            "bytes": round(result.bytes_per_peer_cycle),
            "cpu_us": round(result.cpu_us_per_peer_cycle, 1),
            "models": experiment.voters if isinstance(experiment, Baseline) else 1,
        }
    ]


def _curve(settings: FigureSettings, panel: str, line: str, scenario: dict[str, Any]) -> FigureJob:
    # In full, the models' ages have settled before the cycles shown.
    peers, cycles = (50, 3_000) if settings.quick else (100, 12_000)
    return FigureJob(
        error_curve, ({"peers": peers} | scenario, cycles, SHOWN, POINTS), {"panel": panel, "line": line}
    )


def _datasets(settings: FigureSettings) -> dict[str, dict[str, Any]]:
    """Those at hand."""
    found = {"sudden": SUDDEN, "incremental": INCREMENTAL}
    folder = settings.data_dir
    if folder is not None and all((folder / name).is_file() for name in SEGMENTATION_FILES):
        found["segmentation"] = segmentation(folder, settings.work_dir)
    return found


def _burn_in(settings: FigureSettings) -> list[FigureJob]:
    # It takes very many cycles to show, and few peers: a model sees one row a cycle whatever their number.
    peers, cycles = (5, 100_000) if settings.quick else (20, 200_000)
    return [
        FigureJob(
            error_curve,
            (SUDDEN | {"method": method, "peers": peers}, cycles, cycles, cycles // (2 * SHOWN)),
            {"panel": f"sudden drift every 1,000 cycles, {peers} peers", "line": method},
        )
        for method in ("golf", "adagolf", "minadagolf")
    ]


def _sampling_rates(dataset: str, settings: FigureSettings) -> list[FigureJob]:
    data = _datasets(settings)[dataset]
    return [
        _curve(settings, f"sampling rate {rate:g}", method, data | {"method": method, "rate": rate})
        for rate in RATES
        for method in (*BASELINES, "adagolf", "minadagolf")
    ]


def _varying(
    name: str, values: Callable[[FigureSettings], Any], line: str, settings: FigureSettings
) -> list[FigureJob]:
    """AdaGoLF on each data set, with a line for each value of one setting."""
    return [
        _curve(settings, dataset, line.format(value), data | {"method": "adagolf", "rate": 1.0, name: value})
        for dataset, data in _datasets(settings).items()
        for value in values(settings)
    ]


def _table(settings: FigureSettings) -> list[FigureJob]:
    return [
        FigureJob(costs, (method, peers), {"method": method, "peers": peers})
        for method in (*BASELINES, "adagolf", "minadagolf")
        for peers in (20, 200)
    ]


def _sizes(settings: FigureSettings) -> tuple[int, ...]:
    return (10, 50, 200) if settings.quick else (20, 100, 1_000)


FIGURES = {
    "1": Figure("The burn-in effect", _burn_in, plots.curves),
    "2": Figure("Sampling rate under sudden drift", partial(_sampling_rates, "sudden"), plots.curves),
    "3": Figure(
        "Sampling rate under incremental drift", partial(_sampling_rates, "incremental"), plots.curves
    ),
    "4": Figure(
        "Sampling rate on Segmentation with rotating labels",
        partial(_sampling_rates, "segmentation"),
        plots.curves,
        needs=SEGMENTATION_FILES,
    ),
    "5": Figure("AdaGoLF under failures", partial(_varying, "faults", lambda _: FAULTS, "{}"), plots.curves),
    "6": Figure("AdaGoLF by network size", partial(_varying, "peers", _sizes, "{:,} peers"), plots.curves),
    "table1": Figure("Costs per peer and cycle", _table, plots.costs),
}
