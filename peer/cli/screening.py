"""Pick out the rows of a table that a peer will take, so that no request is refused for one bad row."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from peer.cli.tables import Skipped, padded_batches
from peer.data.batch import Batch, Kinds, TableError
from peer.data.table import Table
from peer.learning.encode import Encoder, RowError
from peer.schema.cells import cell_reader
from peer.schema.columns import Schema
from peer.schema.ids import to_id
from peer.schema.names import match_columns
from peer.schema.weights import to_weight

BATCH_ROWS = 5_000
BATCH_CELLS = 100_000

Check = Callable[[list[Any]], Any]  # raises ValueError if one of a column's values is wrong


def good_rows(
    table: Table, schema: Schema, kinds: Kinds, skipped: Skipped, skip_bad: bool
) -> Iterator[Batch]:
    """Rows that the peer will take, under the schema's names. A bad one raises after those before it."""
    names = [*schema.names, schema.label]
    names += match_columns(schema.roles, list(kinds)[len(names) :])  # those that the table has
    checks = {name: check for name, check in _checks(schema).items() if name in names}
    size = max(100, min(BATCH_ROWS, BATCH_CELLS // schema.width))
    for read in padded_batches(table, kinds, size, on_error=skipped if skip_bad else None):
        batch = Batch(read.origin, dict(zip(names, read.columns.values(), strict=True)), read.lines)
        labelled = batch.known(schema.label)
        for line in batch.lines[~labelled].tolist():
            skipped(batch.origin.error(line, "it has no label"))
        batch = batch if labelled.all() else batch[labelled]
        if faults := _faults(batch, checks):
            batch = batch[~np.isin(batch.lines, list(faults)) if skip_bad else batch.lines < min(faults)]
        if len(batch):
            yield batch
        for line in sorted(faults):
            if not skip_bad:
                raise faults[line]
            skipped(faults[line])


def _checks(schema: Schema) -> dict[str, Check]:
    """Numbers are checked already, and a category takes any text."""
    checks: dict[str, Check] = {} if schema.target else {schema.label: Encoder(schema).labels}
    for column in schema.columns:
        if column.kind == "boolean":
            checks[column.name] = partial(_encode, Encoder(Schema(schema.label, ("0", "1"), (column,))))
        elif column.kind in ("date", "text"):
            checks[column.name] = partial(_read, cell_reader(column))
    if schema.id:
        checks[schema.id] = partial(_read, to_id)
    if schema.time:
        checks[schema.time] = partial(_read, schema.seconds)
    if schema.weight:
        checks[schema.weight] = lambda values: [to_weight(value) for value in values if value == value]
    return checks


def _read(read: Callable[[str], object], values: list[str]) -> None:
    for value in values:
        read(value)


def _encode(encoder: Encoder, values: list[str]) -> None:
    encoder.columns({encoder.schema.names[0]: values})


def _faults(batch: Batch, checks: dict[str, Check]) -> dict[int, TableError]:
    """By line. Each distinct value is checked once, however many rows are bad."""
    faults: dict[int, TableError] = {}
    for name, check in checks.items():
        if (cells := batch.columns[name]).dtype == object:
            codes, values = batch.coded(name)
        else:
            distinct, codes = np.unique(cells, return_inverse=True)
            values = distinct.tolist()
        reasons = {}
        for code, value in enumerate(values):
            try:
                check([value])
            except ValueError as error:
                reasons[code] = error.reason if isinstance(error, RowError) else str(error)
        bad = np.isin(codes, list(reasons))
        for line, code in zip(batch.lines[bad].tolist(), codes[bad].tolist(), strict=True):
            faults.setdefault(line, batch.origin.error(line, reasons[code], name))
    return faults
