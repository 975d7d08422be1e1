"""Cells of a yes/no or 0/1 column that are neither, such as `unknown`, where the first rows had none."""

from collections.abc import Iterable, Iterator

import numpy as np

from peer.data.cells import number
from peer.learning.encode import Encoder, RowError
from peer.learning.model import Floats
from peer.scan.plan import Columns
from peer.schema.frames import is_missing
from peer.schema.names import TRUTH, fold, show

ThirdValues = dict[str, str]  # one of each column that has any


def flags_as_numbers(columns: Columns, flags: Iterable[str]) -> tuple[Columns, ThirdValues]:
    """In the 0/1 columns `flags`, a yes is 1, a no is 0, and other text is taken for an empty cell."""
    columns, found = dict(columns), ThirdValues()
    for name in flags:
        if columns[name].dtype != object:
            continue
        cells = columns[name].tolist()
        values = dict.fromkeys(cells, np.nan)
        for cell in values:
            try:
                values[cell] = TRUTH[fold(cell)] if _is_truth(cell) else number(str(cell), ".,")
            except ValueError:
                if not is_missing(cell):
                    found.setdefault(name, str(cell))
        columns[name] = np.fromiter(map(values.__getitem__, cells), float, len(cells))
    return columns, found


def encode_without(encoder: Encoder, columns: Columns) -> tuple[Floats, ThirdValues]:
    """The features, with such cells of yes/no columns taken for empty ones."""
    found: ThirdValues = {}
    while True:
        try:
            return encoder.columns(columns), found
        except RowError as error:
            name = error.column
            booleans = [own.name for own in encoder.schema.columns if own.kind == "boolean"]
            if name not in booleans or name in found:
                raise
            cells = columns[name].tolist()
            found[name] = str(cells[error.row])
            columns = {**columns, name: np.array([own if _is_truth(own) else None for own in cells], object)}


def third_value_notes(values: ThirdValues, read_again: bool) -> Iterator[str]:
    outcome = (
        "so it is read as a category."
        if read_again
        else "which was taken for an empty cell. To tell them apart, give the column as --category."
    )
    for name, value in values.items():
        yield f"Column {show(name)} starts as yes or no, and later holds {show(value)}, {outcome}"


def _is_truth(cell: object) -> bool:
    return not is_missing(cell) and fold(cell) in TRUTH
