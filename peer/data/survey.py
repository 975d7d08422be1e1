"""One pass over a whole table, whose first rows may be unlike the rest."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from peer.data.batch import Batch, Kinds, TableError, concatenate
from peer.data.table import OnError, Table

MAX_LABELS = 10_000  # spellings; a column with more is not a label
_SURVEY_CELLS = 2_000_000
_IN_ORDER = 200  # a survey's sample starts with this many rows as they come, which shows up row numbers
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?|sum:?|summe:?|gesamt:?")


@dataclass(frozen=True, slots=True)
class Survey:
    sample: Batch  # drawn evenly from the labelled rows of the whole file
    labels: Counter[str]  # none, if the label is a number
    rows: int
    labelled: int


class TooManyLabels(TableError):
    pass


def survey(
    table: Table,
    label: str,
    kinds: Kinds,
    on_error: OnError | None = None,
    on_batch: Callable[[Batch], None] = lambda batch: None,
) -> Survey:
    """`kinds` overrule guesses. `on_batch` sees every labelled row."""
    chosen: Kinds = {label: "text", **kinds}
    size = min(20_000, max(500, _SURVEY_CELLS // len(table.names)))
    rng = np.random.default_rng(0)
    labels: Counter[str] = Counter()
    kept: list[Batch] = []
    draws, bar, rows, labelled = np.empty(0), 1.0, 0, 0
    for batch in table.batches({**table.kinds, **chosen}, on_error=on_error):
        if chosen[label] != "number":
            batch = _count_labels(table, batch, label, labels)
        known = batch.known(label)
        # Each row draws a number, and the lowest are kept.
        draw = rng.random(len(batch))
        draw[: max(0, _IN_ORDER - rows)] = 0.0
        taken = np.flatnonzero((draw < bar) & known)
        rows, labelled = rows + len(batch), labelled + int(known.sum())
        kept.append(batch[taken])
        draws = np.concatenate((draws, draw[taken]))
        if len(draws) > 2 * size:
            bar = np.partition(draws, size)[size]
            kept, draws = [concatenate(kept)[draws < bar]], draws[draws < bar]
        on_batch(batch if known.all() else batch[known])
    del labels[None]
    return Survey(table.whole(kept, chosen), labels, rows, labelled)


def _count_labels(table: Table, batch: Batch, label: str, labels: Counter[str]) -> Batch:
    """Adds to `labels`. Gives the batch, less a last row that seems to be no row."""
    cells = batch.columns[label]
    if doubt := _doubt(cells[-1], table.is_unended(batch), labels, cells[:-1]):
        table.notes.append(f"Skipped {batch.origin.error(int(batch.lines[-1]), doubt, label)}")
        batch = batch[:-1]
    labels.update(batch.columns[label].tolist())
    if len(labels) > MAX_LABELS:
        message = f"{table.name}: column {label!r} has over {MAX_LABELS:,} values, so is no label"
        raise TooManyLabels(message)
    return batch


def _doubt(
    last: str | None, unended: bool, earlier: Counter[str], before: Iterable[str | None]
) -> str | None:
    """Why a label that is new in the last row of a batch is no class."""
    if last is None or last in earlier or last in before:
        return None
    if _TOTAL.fullmatch(last):
        return f"{last!r} seems to start a row of totals"
    if unended and any(other and count > 1 and other.startswith(last) for other, count in earlier.items()):
        return f"{last!r} seems to be half written; if it is whole, end the line"
    return None
