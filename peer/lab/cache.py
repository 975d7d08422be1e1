"""Run jobs on every core, and keep each result on disk so that none is computed twice."""

import ast
import hashlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

import msgspec

from peer.lab.figure import Job, Row


def run_jobs(
    jobs: Sequence[Job],
    folder: Path,
    version: Callable[[Job], str],
    acceptable: Callable[[list[Row]], bool] = bool,
    workers: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> list[list[Row]]:
    """Each job's rows, tagged. Kept rows stand while `version` is the same and they are `acceptable`."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{_name(job, version(job))}.json" for job in jobs]
    missing = {
        path: job
        for path, job in zip(paths, jobs, strict=True)
        if (rows := _load(path)) is None or not acceptable(rows)
    }
    if missing:
        processes = min(workers or os.cpu_count() or 1, len(missing))
        # Ctrl-C is for the parent, which ends the workers as it leaves the block.
        ignore_interrupts = signal.SIGINT, signal.SIG_IGN
        with multiprocessing.get_context("spawn").Pool(processes, signal.signal, ignore_interrupts) as pool:
            for done, _ in enumerate(pool.imap_unordered(_run, missing.items()), 1):
                if progress is not None:
                    progress(1 - (len(missing) - done) / len(set(paths)))
    return [[job.tags | row for row in _load(path) or ()] for path, job in zip(paths, jobs, strict=True)]


def code_version(modules: Iterable[str]) -> str:
    """A digest of what these modules, or packages, do: comments and layout have no part in it."""
    digest = hashlib.sha256()
    for module in modules:
        spec = find_spec(module)
        assert spec is not None and spec.origin is not None
        source = Path(spec.origin)
        for path in sorted(source.parent.rglob("*.py")) if spec.submodule_search_locations else [source]:
            digest.update(ast.dump(ast.parse(path.read_bytes())).encode())
    return digest.hexdigest()


def imported_by(module: str, within: tuple[str, ...]) -> list[str]:
    """`module`, and all that it imports, directly or not, whose names start with one of `within`."""
    found = [module]
    for name in found:
        spec = find_spec(name)
        assert spec is not None and spec.origin is not None
        for node in ast.walk(ast.parse(Path(spec.origin).read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(within):
                found += {str(node.module)} - {*found}
    return sorted(found)


def _name(job: Job, version: str) -> str:
    identity = job.function.__module__, job.function.__qualname__, job.arguments, version
    return hashlib.sha256(msgspec.json.encode(identity, enc_hook=os.fspath)).hexdigest()[:24]


def _load(path: Path) -> list[Row] | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Row])
    except (FileNotFoundError, msgspec.DecodeError):  # the second, if a write was cut short
        return None


def _run(task: tuple[Path, Job]) -> None:
    path, job = task
    rows = job.function(*job.arguments)
    path.write_bytes(msgspec.json.encode(rows, enc_hook=lambda number: number.item()))
