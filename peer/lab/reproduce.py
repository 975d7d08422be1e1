"""Turn the papers' figures into files."""

import csv
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

import matplotlib.figure

from peer.lab import omr, paper
from peer.lab.cache import run_jobs
from peer.lab.figure import Figure, FigureSettings, Row

FIGURES = paper.FIGURES | omr.FIGURES


def missing_files(name: str, data_dir: Path | None) -> list[str]:
    return [file for file in FIGURES[name].needs if data_dir is None or not (data_dir / file).is_file()]


def reproduce(
    names: Iterable[str],
    settings: FigureSettings,
    out: Path,
    workers: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[Path]:
    """Write each figure as CSV and PNG, and return the paths. Runs that finished before are not repeated."""
    jobs = {name: FIGURES[name].jobs(settings) for name in names}
    everything = [job for figure in jobs.values() for job in figure]
    results = iter(run_jobs(everything, settings.work_dir, workers, progress))
    written = []
    for name, own in jobs.items():
        rows = [row for result in islice(results, len(own)) for row in result]
        stem = out / (f"figure{name}" if name.isdigit() else name)
        written += [_write_csv(stem, rows), _draw(stem, FIGURES[name], rows, settings.quick)]
    return written


def _write_csv(stem: Path, rows: list[Row]) -> Path:
    path = stem.with_suffix(".csv")
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def _draw(stem: Path, figure: Figure, rows: list[Row], quick: bool) -> Path:
    path = stem.with_suffix(".png")
    picture = matplotlib.figure.Figure(figsize=(11, 5), layout="constrained")
    figure.draw(picture, rows)
    picture.suptitle(f"{figure.title} (quick run)" if quick else figure.title)
    picture.savefig(path, dpi=90)
    return path
