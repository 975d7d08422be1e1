"""The one reader behind every command that takes a table. It streams, in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

from peer.data import cells
from peer.data.batch import Batch, Hints, Kind, Kinds, Parsed, Source, TableError, concatenate
from peer.data.formats import open_source
from peer.data.totals import ColumnSums, Totals

SAMPLE_ROWS = 1000
_HEAD_CELLS = 25_000  # kinds and the decimal mark are judged from this many
_MAX_AHEAD = 100  # blocks

OnError = Callable[[TableError], None]


@dataclass(frozen=True, slots=True)
class Piece:
    """Part of a table. It can be pickled, and calling it gives its rows, which may be none."""

    parser: Callable[[Kinds, str], Parsed]
    kinds: Kinds
    marks: str

    def __call__(self) -> Batch:
        batch, errors = self.parse()
        if errors:
            raise errors[min(errors)]
        return batch

    def parse(self) -> Parsed:
        return self.parser(self.kinds, self.marks)

    def with_text(self, names: Iterable[str]) -> "Piece":
        """The same rows, with these columns read as text."""
        return Piece(self.parser, {**self.kinds, **dict.fromkeys(names, "text")}, self.marks)


class Table:
    def __init__(self, files: ExitStack, source: Source, decimal: str | None) -> None:
        self._files, self._source, self._decimal = files, source, decimal
        self._is_pipe = source.fraction() is None
        self.values = source.values  # of the categories for which the file's header lists them
        self.name, self.names, self.notes = source.origin.file, source.names, source.notes
        self._blocks: Iterator[Any] | None = source.blocks()
        self._ahead: list[Any] = []  # blocks read for the sample, and not yet handed on
        self._texts: list[Batch] = []  # the first rows of some of those, as text

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._files.close()

    @property
    def fraction(self) -> float | None:
        """How much of the file has been read; None for a pipe."""
        return self._source.fraction()

    def is_unended(self, batch: Batch) -> bool:
        """Whether `batch` is the last row and has no line end, so that it may be only half written."""
        return len(batch) == 1 and int(batch.lines[0]) == self._source.unended()

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """Each column's kind, as declared or as the first rows suggest."""
        head, declared = self._head, self._source.declared
        return {
            name: declared.get(name) or cells.guess_kind(head.columns[name].tolist()) for name in self.names
        }

    @cached_property
    def sample(self) -> Batch:
        """The first rows. Those that cannot be read are left out here, and reported by `batches`."""
        return self.sample_as({})

    def sample_as(self, chosen: Kinds) -> Batch:
        """Likewise, with the `chosen` kinds in place of guesses."""
        parts = self._first(SAMPLE_ROWS, {**self.kinds, **chosen}, self._marks, [])
        return self._retyped(parts, chosen)[0]

    def batches(
        self, kinds: Kinds | None = None, rows: int | None = None, on_error: OnError | None = None
    ) -> Iterator[Batch]:
        """The columns in `kinds`, in Batches of at most `rows`. A row of totals is left out, with a note.

        A bad row raises once every row before it has been yielded. With `on_error`, it goes there instead.
        """
        totals = Totals(self.notes)
        for piece in self.pieces(kinds):
            batch, errors = piece.parse()
            if errors and on_error is None:
                batch = batch[batch.lines < min(errors)]
            if totals.skips_last(ColumnSums.of(batch)):
                batch = batch[:-1]
            step = rows or max(1, len(batch))
            for at in range(0, len(batch), step):
                yield batch[at : at + step]
            for line in sorted(errors):
                if on_error is None:
                    raise errors[line]
                on_error(errors[line])

    def pieces(self, kinds: Kinds | None = None) -> Iterator[Piece]:
        """The table cut up but not yet parsed, for callers with workers of their own."""
        kinds, marks = self.kinds if kinds is None else kinds, self._marks
        return (Piece(partial(self._source.parse, block), kinds, marks) for block in self._from_start())

    def read(self, label: str | None = None) -> Batch:
        """The whole table at once, with `label` as text."""
        chosen: Kinds = {label: "text"} if label else {}
        return self.whole(list(self.batches({**self.kinds, **chosen})), chosen)

    def whole(self, batches: list[Batch], chosen: Kinds) -> Batch:
        """`batches` as one. The kinds that were not `chosen` are judged again."""
        if not batches:
            raise TableError(f"{self.name} has a header but no rows")
        batch, errors = self._retyped(batches, chosen)
        if errors:
            raise errors[min(errors)]
        return batch

    def _retyped(self, batches: list[Batch], chosen: Kinds) -> Parsed:
        """Join `batches`, and look again at the columns that the first rows left empty."""
        whole = concatenate(batches)
        columns: dict[str, Any] = dict(whole.columns)
        kinds = {**self.kinds, **chosen}
        for name in self._head.columns.keys() - chosen.keys() - self._source.declared.keys():
            if not self._head.known(name).any():
                columns[name] = [cell or "" for cell in columns[name].tolist()]
                kinds[name] = cells.guess_kind(whole.columns[name].tolist())
        return cells.convert(whole.origin, columns, whole.lines, kinds, self._marks)

    @cached_property
    def _marks(self) -> str:
        if self._decimal:
            return self._decimal
        # A pipe's first block must do: the next may be hours away.
        head = self._as_text(1) if self._is_pipe else self._head
        distinct = set().union(*(column.tolist() for column in head.columns.values()))
        return cells.decimal_marks(distinct, self._source.delimiter)

    @cached_property
    def _head(self) -> Batch:
        return self._as_text(max(20, _HEAD_CELLS // len(self.names)))

    def _as_text(self, rows: int) -> Batch:
        declared = self._source.declared
        kinds: Kinds = {name: "text" for name in self.names if declared.get(name) != "number"}
        return concatenate(self._first(min(rows, SAMPLE_ROWS), kinds, ".", self._texts))

    def _first(self, rows: int, kinds: Kinds, marks: str, parts: list[Batch]) -> list[Batch]:
        """Add a batch to `parts` for each of the first blocks, until they hold `rows` or the file ends."""
        if self._blocks is None:
            self._blocks = self._from_start()
        while (have := sum(map(len, parts))) < rows and len(parts) < _MAX_AHEAD:
            if len(parts) == len(self._ahead):
                if (block := next(self._blocks, None)) is None:
                    break
                self._ahead.append(block)
            parts.append(self._source.parse(self._ahead[len(parts)], kinds, marks)[0][: SAMPLE_ROWS - have])
        return parts or [cells.convert(self._source.origin, dict.fromkeys(kinds, ()), [], kinds, marks)[0]]

    def _from_start(self) -> Iterator[Any]:
        blocks, self._blocks = self._blocks, None
        if blocks is None and self._is_pipe:
            raise TableError(f"{self.name} is a pipe, which can be read only once; save it as a file")
        ahead, self._ahead = self._ahead, []
        return chain(ahead, blocks or self._source.blocks())


def open_table(
    path: str | os.PathLike[str],
    expect: Iterable[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    columns: Sequence[str] = (),
    sheet: str | None = None,
) -> Table:
    """Open a file, a folder of Parquet parts, or stdin for "-". The content tells the format.

    `expect` finds the header. `columns` names the columns of a file that has none.
    """
    with ExitStack() as files:
        source = open_source(path, Hints(tuple(expect), encoding, columns, sheet), files)
        return Table(files.pop_all(), source, decimal)
