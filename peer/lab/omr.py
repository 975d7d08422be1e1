"""Figures 4 and 5 of the OMR-DDM paper: detection error and running time, by mappers and chunk size."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from peer.data.streams import sea
from peer.data.table import open_table
from peer.lab.figure import Figure, FigureJob, FigureSettings, Row

if TYPE_CHECKING:
    import matplotlib.figure

    from peer.scan import Drift

USENET_FILE = "usenet.csv.gz"
MAPPERS = (1, *range(2, 21, 2))
CHUNKS = (1, 2, 4, 8, 12, 16, 20, 32, 40, 64, 128, 256, 384, 512, 768, 1024)
QUICK_MAPPERS, QUICK_CHUNKS = (1, 2, 4, 8, 20), (8, 32, 128, 1024)
SEEDS = 5  # of SEA; Usenet is one fixed file


@dataclass(frozen=True)
class Truth:
    changes: Sequence[int]
    penalty: int  # rows, for a change that is missed


SEA = Truth((15_000, 30_000, 45_000), 5000)
USENET = Truth((1192, 2377, 3562, 4354, 5143), 400)


class Score(NamedTuple):
    at_alarm: int  # the paper's error, of the rows at which drifts were detected
    located: int  # the same, of the rows at which they are said to begin
    false_alarms: int
    misses: int


def position_error(found: Sequence[int], truth: Truth) -> int:
    """Section IV-B: each change costs the distance to the furthest detection close to it, or the penalty.

    The paper leaves "close" open. Here it is within the penalty, so a detection never costs more than a miss.
    """
    distances = np.abs(np.subtract.outer(truth.changes, found))
    return sum(int(max(own[own <= truth.penalty], default=truth.penalty)) for own in distances)


def score(drifts: "Sequence[Drift]", truth: Truth) -> Score:
    """A change is found if an alarm comes before the next change. Every other alarm is false."""
    alarms, positions = [drift.detected_at for drift in drifts], [drift.position for drift in drifts]
    found = len(set(np.searchsorted(truth.changes, alarms, side="right").tolist()) - {0})
    errors = position_error(alarms, truth), position_error(positions, truth)
    return Score(*errors, len(drifts) - found, len(truth.changes) - found)


@cache
def usenet(folder: Path) -> tuple[Any, Any]:
    with open_table(folder / USENET_FILE, ["class"]) as table:
        columns = table.read("class").columns
    labels = np.unique(columns.pop("class"), return_inverse=True)[1]
    return np.column_stack(list(columns.values())), labels


def _histories(data_dir: str | Path | None, seeds: int) -> list[tuple[Any, Any]]:
    if data_dir:
        return [usenet(Path(data_dir))]
    return [sea(60_000, np.random.default_rng(seed)) for seed in range(seeds)]


def errors(data_dir: Path | None, mappers: int, chunks: list[int]) -> list[Row]:
    """On Usenet if there is a folder, else on SEA."""
    from peer.scan import scan

    histories, truth = _histories(data_dir, SEEDS), USENET if data_dir else SEA
    rows = []
    for method, chunk in [*(("ddm", chunk) for chunk in chunks), ("cusum", chunks[-1])]:
        results = [scan(*own, method=method, mappers=mappers, chunk=chunk) for own in histories]
        means = np.mean([score(result.drifts, truth) for result in results], axis=0).round(2).tolist()
        rows.append({"method": method, "chunk": chunk} | dict(zip(Score._fields, means, strict=True)))
    return rows


def times(data_dir: Path | None, mappers: int, chunks: list[int]) -> list[Row]:
    """With a thread for each mapper and a barrier each round, as in the paper, and as `scan` runs it."""
    from peer.scan import history, runner
    from peer.scan.plan import Choices
    from peer.scan.scanning import scan_history

    [own] = _histories(data_dir, 1)

    def milliseconds(workers: runner.Runner, chunk: int) -> float:
        source, start = history.from_memory(*own, Choices()), time.perf_counter()
        scan_history(source, workers, "ddm", mappers=mappers, chunk=chunk)
        return round(1000 * (time.perf_counter() - start), 1)

    with ThreadPoolExecutor(mappers) as pool, runner.local(mappers) as usual:
        threads = runner.Runner(pool, pool, mappers)
        milliseconds(threads, chunks[-1]), milliseconds(usual, chunks[0])  # loads the compiled code
        return [
            {
                "chunk": chunk,
                "threads_ms": milliseconds(threads, chunk),
                "scan_ms": milliseconds(usual, chunk),
            }
            for chunk in chunks
        ]


def _jobs(function: Any, settings: FigureSettings) -> list[FigureJob]:
    folders: dict[str, Path | None] = {"SEA": None}
    if settings.data_dir and (settings.data_dir / USENET_FILE).is_file():
        folders["Usenet"] = settings.data_dir.resolve()
    counts, chunks = (QUICK_MAPPERS, QUICK_CHUNKS) if settings.quick else (MAPPERS, CHUNKS)
    return [
        FigureJob(function, (folder, mappers, list(chunks)), {"data": name, "mappers": mappers})
        for name, folder in folders.items()
        for mappers in counts
    ]


def _draw(panels: dict[str, str], figure: "matplotlib.figure.Figure", rows: list[Row]) -> None:
    """A grid for each data set and each column in `panels`. `cusum` has one line: chunks have no say."""
    from matplotlib.colors import LogNorm

    names = list(dict.fromkeys(row["data"] for row in rows))
    figure.set_size_inches(6.5 * len(names), 4.6 * len(panels))
    for name, column_of_axes in zip(
        names, figure.subplots(len(panels), len(names), squeeze=False).T, strict=True
    ):
        own = [row for row in rows if row["data"] == name]
        lines = [row["chunk"] if row.get("method", "ddm") == "ddm" else "cusum" for row in own]
        counts, lines = list(dict.fromkeys(row["mappers"] for row in own)), list(dict.fromkeys(lines))
        values = np.array([[row[column] for row in own] for column in panels])
        scale = LogNorm(max(1, values.min()), max(2, values.max()), clip=True)
        for axes, title, flat in zip(column_of_axes, panels.values(), values, strict=True):
            grid = flat.reshape(len(counts), len(lines)).T
            axes.imshow(
                np.maximum(grid, 1), cmap="YlOrRd", norm=scale, aspect="auto", origin="lower", alpha=0.7
            )
            for (line, count), value in np.ndenumerate(grid):
                axes.text(count, line, f"{value:.0f}", ha="center", va="center", fontsize=8)
            axes.set_xticks(range(len(counts)), counts)
            axes.set_yticks(range(len(lines)), lines)
            axes.set(title=f"{name}: {title}", xlabel="mappers", ylabel="chunk (rows)")


FIGURES = {
    "omr4": Figure(
        "OMR-DDM Figure 4: rows between true and detected drifts",
        partial(_jobs, errors),
        partial(_draw, {"at_alarm": "at the alarm", "located": "once located"}),
    ),
    "omr5": Figure(
        "OMR-DDM Figure 5: running time in milliseconds",
        partial(_jobs, times),
        partial(_draw, {"threads_ms": "a thread for each mapper", "scan_ms": "as driftpeer scan runs it"}),
    ),
}
