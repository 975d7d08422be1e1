"""The features that one cell of a date or a text column turns on, counted from the column's first."""

import math
import re
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from zlib import crc32

from peer.schema.columns import PARTS, Column
from peer.schema.names import MISSING, fold_case, show
from peer.schema.times import forms_of, to_moment

MAX_TEXT = 100_000  # characters in a cell

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, in which each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0e7f])+")  # with vowel signs
_NEVER = (0, -1, "0", "-1", "0.0", "-1.0")

# Gives the features, and the value that each of them takes. Raises `ValueError`.
CellReader = Callable[[object], tuple[list[int], float]]


def cell_reader(column: Column) -> CellReader:
    return _date_reader(column) if column.kind == "date" else _text_reader(column)


def _date_reader(column: Column) -> CellReader:
    """One feature in each of the column's parts."""
    starts = list(accumulate((len(PARTS[part]) for part in column.parts), initial=0))

    @cache
    def features(hour: int, weekday: int, month: int) -> list[int]:
        places = {"hour": hour, "weekday": weekday, "month": month - 1}
        return [start + places[part] for part, start in zip(column.parts, starts, strict=False)]

    def read(cell: object) -> tuple[list[int], float]:
        try:
            moment = None if cell in _NEVER else to_moment(cell, column.form)
        except ValueError as error:
            if forms := " or ".join(map(repr, forms_of(cell))):
                raise ValueError(
                    f"{error}; or set the column's `form` to {forms} in this site's cluster.toml, "
                    "and restart its peer"
                ) from None
            raise
        return (features(moment.hour, moment.weekday(), moment.month) if moment else []), 1.0

    return read


def _text_reader(column: Column) -> CellReader:
    """The buckets of its words (Weinberger et al., 2009), scaled so that a cell's features have length 1."""

    def read(cell: object) -> tuple[list[int], float]:
        if not isinstance(cell, str | int | float | None):
            raise ValueError(f"expected text, not {show(cell)}")
        if isinstance(cell, str) and len(cell) > MAX_TEXT:
            raise ValueError(f"the text has {len(cell):,} characters, and may have {MAX_TEXT:,}")
        text = "" if cell is None else fold_case(cell)
        words = () if text in MISSING else set(_WORD.findall(text))
        buckets = list({crc32(word.encode()) % column.buckets for word in words})
        return buckets, 1 / math.sqrt(len(buckets) or 1)

    return read
