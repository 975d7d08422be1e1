"""Find where the concept changes in a labelled history."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from msgspec.structs import replace

from peer.data.table import open_table
from peer.scan import history, omr, prefix, runner
from peer.scan.buffer import HistoryBuffer
from peer.scan.changes import Traces, Units, describe
from peer.scan.concepts import Concepts
from peer.scan.cycles import Cycle, find_cycles
from peer.scan.findings import Shift
from peer.scan.models import ConceptModels
from peer.scan.ordering import in_time_order
from peer.scan.plan import Choices, Plan
from peer.scan.result import Result
from peer.scan.runner import MAX_MAPPERS
from peer.scan.segments import SegmentLog
from peer.scan.shifts import find_steps
from peer.scan.third_values import ThirdValues, third_value_notes
from peer.scan.times import first_time, iso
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
    label: Any = None,
    *,
    target: Any = None,
    time: str | None = None,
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
    skip_bad: bool = False,
    models: bool = True,
    progress: Progress = lambda fraction, rows: None,
) -> Result:
    """Split rows that are in time order into segments of one concept each.

    `data` is a file's path, "-" for stdin, a pandas or polars frame, a mapping of names to columns, or
    a (rows, columns) array. `label` names the column to predict or, for data in memory, may be the labels
    themselves. `target` takes its place for a number. `time` names a column to sort and date the rows by.
    `models=False` gives up the concepts' models, which saves time if there are many.
    `progress` is given the share of the history that has been read, where known, and the rows done.
    The rest is as for `driftpeer scan`.
    """
    if (method, sync) not in _RUNS:
        raise ValueError("the method is cusum or ddm, and sync is barrier or, with ddm only, frontier")
    if (mappers is not None and not 1 <= mappers <= MAX_MAPPERS) or (chunk is not None and chunk < 1):
        raise ValueError(f"a scan needs 1 to {MAX_MAPPERS:,} mappers, and a chunk of at least 1 row")
    if (label is None) == (target is None):
        raise ValueError("give either a label, which is a class, or a target, which is a number")
    choices = Choices(ignore, categories, numbers, time, numeric=label is None)
    label = target if label is None else label
    from_file = isinstance(data, str | os.PathLike)
    if from_file and not isinstance(label, str):
        raise ValueError("the label of a file is the name of one of its columns")
    if skip_bad and not from_file:
        raise ValueError("skip_bad is for the rows of a file")

    def read(stack: ExitStack) -> history.History:
        if not from_file:
            return history.from_memory(data, label, choices)
        table = stack.enter_context(open_table(data, [label], encoding, decimal, columns, sheet))
        return history.from_table(table, label, choices, skip_bad)

    with ExitStack() as stack:
        source = read(stack)
        workers = stack.enter_context(
            runner.dask(scheduler) if scheduler else runner.local(mappers, from_file)
        )
        settings = workers, method, sync, mappers, chunk, models, progress
        result, time_column = scan_history(source, *settings), source.plan.time
        again = source.fraction(0) is not None  # a pipe can be read only once
        if source.third_values and again:
            choices = choices._replace(categories=[*categories, *source.third_values])
            result = scan_history(read(stack), *settings)
        confirmed = result.drifts and method == "cusum"
        if time_column and confirmed and (cycles := find_cycles(result.traces.sample.drawn())):
            result = scan_history(read(stack), *settings, cycles) if again else result
            result.notes.append(_cycles_note(cycles, time_column.name, again))
        result.notes.extend(third_value_notes(source.third_values, again))
        return result


def scan_history(
    source: history.History,
    workers: runner.Runner,
    method: str = "cusum",
    sync: str = "barrier",
    mappers: int | None = None,
    chunk: int | None = None,
    models: bool = True,
    progress: Progress = lambda fraction, rows: None,
    cycles: Sequence[Cycle] = (),
) -> Result:
    """One pass of `scan`, on workers that the caller supplies, and for a rule that follows these `cycles`."""
    plan, width = source.plan, source.plan.schema.width
    if method == "ddm":
        mappers, chunk = mappers or PAPER_MAPPERS, chunk or PAPER_CHUNK
        if mappers * chunk * width > MAX_ROUND_CELLS:
            raise ValueError(
                f"mappers times chunk may be at most {MAX_ROUND_CELLS // width:,} rows of this table"
            )
    else:
        chunk = min(chunk or min(MAX_CHUNK, CHUNK_CELLS // width), MAX_ROUND_CELLS // width)
        mappers = max(1, min(mappers or workers.workers, MAX_ROUND_CELLS // (chunk * width)))
    units = Units(plan.schema)
    pieces = _noting_values(source.without_totals(workers.ahead(source.pieces)), units, source.third_values)
    if plan.time and plan.sort:
        pieces = in_time_order(pieces, width, plan.time.newest_first)
    buffer = HistoryBuffer(pieces, plan, cycles)
    concepts = Concepts(
        units.columns, ConceptModels(plan.schema) if models else None, confirmed=method == "cusum"
    )
    log = SegmentLog(buffer, units, concepts, lambda rows: progress(source.fraction(rows), rows))
    _RUNS[method, sync](buffer, log, workers, mappers, chunk)

    classes, timeline, total = buffer.classes, log.timeline, log.total
    if not classes:
        raise ValueError(f"column {show(plan.schema.label)} holds no labels")
    schema = None
    if len(classes) > 1:
        schema = plan.schema if plan.target else replace(plan.schema, classes=infer_classes(classes))
    bins, edges = timeline.bins, timeline.edges
    traces = Traces(
        units, classes, bool(plan.target), bins, edges, timeline.times[: len(edges) - 1], log.sample
    )
    steps = find_steps(bins, timeline.shift, log.sample, [drift.position for drift in log.drifts])
    changes = describe(traces, log.boundaries, steps)
    first, last = iso(first_time(timeline.times)), iso(timeline.last_time)
    return Result(
        method=method,
        rows=log.rows,
        scored=total.scored,
        error=total.error,
        drifts=log.drifts,
        shifts=[
            Shift(own.position, own.kind, own.columns, own.time) for own in changes if own.kind != "rule"
        ],
        segments=log.segments,
        changes=changes,
        dates=(first, last) if first and last else None,
        notes=[*source.notes, *_notes(plan, log, classes, sync)],
        schema=schema,
        traces=traces,
        _fit=partial(concepts.models, schema, classes),
    )


def _noting_values(
    pieces: Iterator[history.Encoded], units: Units, third_values: ThirdValues
) -> Iterator[history.Encoded]:
    for piece in pieces:
        units.unlisted.add(piece.unlisted or {})
        for name, value in (piece.third_values or {}).items():
            third_values.setdefault(name, value)
        yield piece


def _cycles_note(cycles: Sequence[Cycle], column: str, allowed_for: bool) -> str:
    names = " and ".join(cycle.name for cycle in cycles)
    outcome = (
        f"Only rows of the same {names} were compared. The models have no column for that."
        if allowed_for
        else "Some drifts may be only that. To allow for it, scan a file and not a pipe."
    )
    return f"The rule follows the {names} of {show(column)}. {outcome}"


def _notes(plan: Plan, log: SegmentLog, classes: list[str], sync: str) -> Iterator[str]:
    if unscored := log.rows - log.total.scored:
        why = "no label, or a mapper that lagged" if sync == "frontier" else "no label"
        yield f"{unscored:,} of {log.rows:,} rows were not scored ({why})."
    if len(classes) == 1:
        yield f"Column {show(plan.schema.label)} holds only {show(classes[0])}, so there is nothing to learn."
    if plan.time and (undated := log.timeline.undated):
        yield f"{undated:,} of {log.rows:,} rows have no readable time, and stay beside their neighbours."
    if plan.time and (backward := log.timeline.backward):
        yield f"Time runs backwards at {backward:,} of {log.rows:,} rows. Give --time to sort the rows by it."
