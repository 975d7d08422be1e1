"""Find where the concept changes in a labelled history."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from msgspec.structs import replace

from peer.data.table import open_table
from peer.scan import history, omr, prefix, runner
from peer.scan.buffer import RowBuffer
from peer.scan.concepts import Concepts
from peer.scan.result import Result
from peer.scan.runner import MAX_MAPPERS
from peer.scan.segments import SegmentLog
from peer.schema.infer import infer_classes
from peer.schema.names import show

MAX_ROUND_CELLS = 2**28  # 1 GB of rows in memory
CHUNK_CELLS, MAX_CHUNK = 2**20, 65_536  # of `cusum`, unless told
PAPER_MAPPERS, PAPER_CHUNK = 2, 128  # `ddm` answers by these, so they do not follow the machine

_RUNS = {
    ("cusum", "barrier"): prefix.run,
    ("ddm", "barrier"): omr.run_barrier,
    ("ddm", "frontier"): omr.run_frontier,
}

Progress = Callable[[float | None, int], None]


def scan(
    data: Any,
    label: Any,
    *,
    method: str = "cusum",
    mappers: int | None = None,
    chunk: int | None = None,
    sync: str = "barrier",
    scheduler: str | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    numbers: Sequence[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    columns: Sequence[str] = (),
    sheet: str | None = None,
    models: bool = True,
    progress: Progress = lambda fraction, rows: None,
) -> Result:
    """Split rows that are in time order into segments of one concept each.

    `data` is a file's path, "-" for stdin, a pandas or polars frame, a mapping of names to columns, or
    a (rows, columns) array. `label` names the column to predict or, for data in memory, may be the labels
    themselves. `models=False` gives up the concepts' models, which saves time if there are many.
    `progress` is given the share of the history that has been read, where known, and the rows done.
    The rest is as for `driftpeer scan`.
    """
    if (method, sync) not in _RUNS:
        raise ValueError("the method is cusum or ddm, and sync is barrier or, with ddm only, frontier")
    if (mappers is not None and not 1 <= mappers <= MAX_MAPPERS) or (chunk is not None and chunk < 1):
        raise ValueError(f"a scan needs 1 to {MAX_MAPPERS:,} mappers, and a chunk of at least 1 row")
    choices = {"ignore": ignore, "categories": categories, "numbers": numbers}
    with ExitStack() as stack:
        from_file = isinstance(data, str | os.PathLike)
        if not from_file:
            source = history.from_memory(data, label, choices)
        elif isinstance(label, str):
            table = stack.enter_context(open_table(data, [label], encoding, decimal, columns, sheet))
            source = history.from_table(table, label, choices)
        else:
            raise ValueError("the label of a file is the name of one of its columns")
        workers = stack.enter_context(
            runner.dask(scheduler) if scheduler else runner.local(mappers, from_file)
        )
        return scan_history(source, workers, method, sync, mappers, chunk, models, progress)


def scan_history(
    source: history.History,
    workers: runner.Runner,
    method: str = "cusum",
    sync: str = "barrier",
    mappers: int | None = None,
    chunk: int | None = None,
    models: bool = True,
    progress: Progress = lambda fraction, rows: None,
) -> Result:
    """`scan`, on workers that the caller supplies."""
    width = source.schema.width
    if method == "ddm":
        mappers, chunk = mappers or PAPER_MAPPERS, chunk or PAPER_CHUNK
        if mappers * chunk * width > MAX_ROUND_CELLS:
            raise ValueError(
                f"mappers times chunk may be at most {MAX_ROUND_CELLS // width:,} rows of this table"
            )
    else:
        chunk = min(chunk or min(MAX_CHUNK, CHUNK_CELLS // width), MAX_ROUND_CELLS // width)
        mappers = max(1, min(mappers or workers.workers, MAX_ROUND_CELLS // (chunk * width)))
    buffer = RowBuffer(workers.ahead(source.pieces), source.schema)
    concepts = Concepts(source.schema, models)
    log = SegmentLog(buffer, concepts, lambda rows: progress(source.fraction(rows), rows))
    _RUNS[method, sync](buffer, log, workers, mappers, chunk)

    label, notes = show(source.schema.label), list(source.notes)
    if not buffer.classes:
        raise ValueError(f"column {label} holds no labels")
    if unscored := log.rows - log.total.scored:
        why = "no label, or a mapper that lagged" if sync == "frontier" else "no label"
        notes.append(f"{unscored:,} of {log.rows:,} rows were not scored ({why}).")
    schema = None
    if len(buffer.classes) == 1:
        notes.append(f"Column {label} holds only {show(buffer.classes[0])}, so there is nothing to learn.")
    else:
        schema = replace(source.schema, classes=infer_classes(buffer.classes))
    fit = partial(concepts.models, schema, buffer.classes)
    total, found = log.total, (log.drifts, log.segments)
    return Result(method, log.rows, total.scored, total.error, *found, notes, log.curve(), schema, fit)
