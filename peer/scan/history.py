"""A labelled history, from a file or from memory, as tasks that each encode a piece of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.data.batch import Batch, Coded, Kind, TableError, code
from peer.data.table import SAMPLE_ROWS, Piece, Table
from peer.data.totals import ColumnSums, Totals
from peer.learning.encode import Encoder, RowError
from peer.learning.model import Floats
from peer.scan.bayes import Cells, to_cells
from peer.scan.plan import Choices, Columns, Plan, make_plan
from peer.scan.target import as_numbers
from peer.scan.third_values import ThirdValues, encode_without, flags_as_numbers
from peer.scan.unlisted import Counts, count_unlisted
from peer.schema.columns import MAX_CLASSES
from peer.schema.frames import as_cells, as_columns
from peer.schema.names import find_column, match_columns, show, spell

PIECE_CELLS = 2**17
PIECE_ROWS = 512  # at least, since each column of a piece has a cost of its own
TIME, TARGET = 0, 1  # the columns of `extras`


class Encoded(NamedTuple):
    cells: Cells
    labels: Coded
    extras: Floats  # (rows, 2), with NaN where missing; (rows, 0) if the history has neither
    sums: ColumnSums | None = None  # of a file's piece
    unlisted: Counts | None = None
    third_values: ThirdValues | None = None
    skipped: Sequence[str] = ()  # why each bad row was left out


@dataclass(frozen=True)
class History:
    plan: Plan
    pieces: Iterator[Callable[[], Encoded]]
    fraction: Callable[[int], float | None]  # of the whole, once so many rows are done
    notes: list[str]
    third_values: ThirdValues = field(default_factory=dict)  # in the pieces read so far

    def without_totals(self, pieces: Iterator[Encoded]) -> Iterator[Encoded]:
        """The encoded pieces, in the file's order, less a row of totals. Skipped rows get a note."""
        totals, skipped, first = Totals(self.notes), 0, list[str]()
        for piece in pieces:
            cells, (codes, values), extras, sums, *_ = piece
            if totals.skips_last(sums):
                piece = piece._replace(cells=cells[:-1], labels=Coded(codes[:-1], values), extras=extras[:-1])
            skipped, first = skipped + len(piece.skipped), first or [*piece.skipped[:1]]
            yield piece
        self.notes.extend(f"Skipped {why}" + f", and {skipped - 1:,} more" * (skipped > 1) for why in first)


def from_table(table: Table, label: str, choices: Choices, skip_bad: bool = False) -> History:
    label = find_column(table.names, label)
    chosen: dict[str, Kind] = dict.fromkeys(match_columns(table.names, choices.numbers), "number")
    chosen |= dict.fromkeys(match_columns(table.names, [*choices.ignore, *choices.categories]), "text")
    if choices.time:
        chosen.pop(find_column(table.names, choices.time), None)  # it is read even if it is ignored
    first, of_table = table.sample_as(chosen), list(table.notes)
    if not len(first):
        for piece in table.pieces({**table.kinds, **chosen}):
            piece()  # raises if there are rows, but none could be read
        raise TableError(f"{table.name} has a header but no rows")
    sample = (first[:-1] if Totals([]).skips_last(ColumnSums.of(first)) else first).columns

    def first_kind(name: str) -> Kind:
        return "text" if sample[name].dtype == object else "number"

    def read(kinds: Mapping[str, Kind | None]) -> Iterator[Columns]:
        if table.fraction is None:  # a pipe can be read only once
            return iter([sample])
        own = {name: kind or first_kind(name) for name, kind in kinds.items()}
        return (
            batch.columns for batch in table.batches(own, on_error=(lambda _: None) if skip_bad else None)
        )

    plan, notes = make_plan(sample, read, label, choices)
    kinds: dict[str, Kind] = {**plan.schema.kinds(table.names)}
    if plan.time:
        kinds[plan.time.name] = first_kind(plan.time.name)
    if plan.target:
        kinds[label] = "number"
    pieces = (partial(_encode_batch, piece, plan, skip_bad) for piece in table.pieces(kinds))
    return History(plan, pieces, lambda _: table.fraction, of_table + notes)


def from_memory(data: Any, label: Any, choices: Choices) -> History:
    """`label` is the name of a column of `data`, or the labels themselves."""
    columns = as_columns(data)
    if isinstance(label, str):
        name = find_column(columns, label)
    else:
        name = str(getattr(label, "name", None) or ("target" if choices.numeric else "class"))
        columns[name] = as_cells(label)
    rows = len(columns[name])
    if not rows:
        raise ValueError("there are no rows to scan")
    for own, cells in columns.items():
        if cells.shape != (rows,):
            raise ValueError(f"column {show(own)} has shape {cells.shape}, but there are {rows:,} labels")
    sample = {own: cells[:SAMPLE_ROWS].copy() for own, cells in columns.items()}
    plan, notes = make_plan(sample, lambda _: iter([columns]), name, choices)
    schema = plan.schema
    step = max(PIECE_ROWS, PIECE_CELLS // schema.width)
    is_matrix = (
        isinstance(data, np.ndarray) and data.dtype.kind in "fiu" and data.shape == (rows, schema.width)
    )
    center, scale = np.array([(column.center, column.scale) for column in schema.columns]).T.copy()
    used = [name, *([plan.time.name] if plan.time else []), *(() if is_matrix else schema.names)]

    def piece(start: int) -> Callable[[], Encoded]:
        part = {own: columns[own][start : start + step] for own in used}
        if is_matrix:
            return partial(_encode_matrix, data[start : start + step], part, start, plan, center, scale)
        return partial(_encode_columns, part, start, plan)

    return History(plan, map(piece, range(0, rows, step)), lambda done: done / rows, notes)


_encoder = lru_cache(maxsize=4)(Encoder)  # a wide one takes longer to build than to run on a piece


def _encode(columns: Columns, plan: Plan, batch: Batch | None = None) -> Encoded:
    """`batch` is where a file's columns come from."""
    columns, in_flags = flags_as_numbers(columns, plan.flags)
    features, in_booleans = encode_without(_encoder(plan.schema), columns)
    cells = to_cells(features, np.zeros(plan.schema.width), np.ones(plan.schema.width))
    labels = None if batch is None or plan.target else batch.coded(plan.schema.label)
    sums = None if batch is None else ColumnSums.of(replace(batch, columns=dict(columns)))
    return _encoded(cells, columns, plan, labels)._replace(sums=sums, third_values=in_flags | in_booleans)


def _encoded(cells: Cells, columns: Columns, plan: Plan, labels: Coded | None = None) -> Encoded:
    extras = np.full((len(cells), plan.extras), np.nan)
    if plan.time:
        extras[:, TIME] = plan.time.seconds(columns[plan.time.name])
    if plan.target:
        extras[:, TARGET] = as_numbers(plan.target.name, columns[plan.target.name])
        labels = plan.target.coded(extras[:, TARGET])
    labels = labels or _code_labels(columns[plan.schema.label])
    return Encoded(cells, labels, extras, unlisted=count_unlisted(plan, columns, cells))


def _encode_batch(piece: Piece, plan: Plan, skip_bad: bool) -> Encoded:
    batch, errors = piece.parse()
    if errors and plan.flags:
        batch, errors = piece.with_text(plan.flags).parse()
    if errors and not skip_bad:
        raise errors[min(errors)]
    with batch.located():
        encoded = _encode(batch.columns, plan, batch)
    return encoded._replace(skipped=[str(errors[line]) for line in sorted(errors)])


def _encode_columns(columns: Columns, first: int, plan: Plan) -> Encoded:
    try:
        return _encode(columns, plan)
    except RowError as error:
        raise RowError(first + error.row, error.column, error.reason) from None


def _encode_matrix(
    values: NDArray[Any], others: Columns, first: int, plan: Plan, center: Floats, scale: Floats
) -> Encoded:
    """Plain numbers in one pass, which takes a fifth of the encoder's time."""
    cells = to_cells(np.ascontiguousarray(values, float), center, scale)
    if np.isinf(cells).any():  # the encoder clips a number that overflows, and names a cell that is infinite
        return _encode_columns({**as_columns(values), **others}, first, plan)
    return _encoded(cells, others, plan)


def _code_labels(labels: NDArray[Any]) -> Coded:
    if labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < MAX_CLASSES:
        return Coded(labels.astype(np.intp), list(map(str, range(int(labels.max()) + 1))))
    return code(labels.tolist(), lambda cell: None if cell is None or cell != cell else spell(cell) or None)
