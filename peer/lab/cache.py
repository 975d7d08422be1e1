"""Run jobs on every core, and keep each result on disk so that none is computed twice."""

import hashlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import msgspec

from peer.lab.figure import FigureJob, Row


def run_jobs(
    jobs: Sequence[FigureJob],
    folder: Path,
    workers: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[list[Row]]:
    """Each job's rows, tagged. Kept rows stand until driftpeer's source changes."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{_name(job)}.json" for job in jobs]
    missing = {path: job for path, job in zip(paths, jobs, strict=True) if not _load(path)}
    if missing:
        processes = min(workers or os.cpu_count() or 1, len(missing))
        # Ctrl-C is for the parent, which ends the workers as it leaves the block.
        ignore_interrupts = signal.SIGINT, signal.SIG_IGN
        with multiprocessing.get_context("spawn").Pool(processes, signal.signal, ignore_interrupts) as pool:
            for done, _ in enumerate(pool.imap_unordered(_run, missing.items()), 1):
                if progress is not None:
                    progress(1 - (len(missing) - done) / len(set(paths)))
    return [[job.tags | row for row in _load(path) or ()] for path, job in zip(paths, jobs, strict=True)]


@cache
def code_version(package: Path = Path(__file__).parents[1]) -> str:
    """A digest of the package's source."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))).hexdigest()


def _name(job: FigureJob) -> str:
    identity = job.function.__module__, job.function.__qualname__, job.arguments, code_version()
    return hashlib.sha256(msgspec.json.encode(identity, enc_hook=os.fspath)).hexdigest()[:24]


def _load(path: Path) -> list[Row] | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Row])
    except (FileNotFoundError, msgspec.DecodeError):  # the second, if a write was cut short
        return None


def _run(task: tuple[Path, FigureJob]) -> None:
    path, job = task
    rows = job.function(*job.arguments)
    path.write_bytes(msgspec.json.encode(rows, enc_hook=lambda number: number.item()))
