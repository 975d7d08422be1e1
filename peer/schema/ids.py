"""The ids of rows."""

import re

from peer.schema.names import show

MAX_ID = 200  # characters

# One zero only: `1.000` may be a thousand.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)[.,]0")


def id_text(id: object) -> str:
    """As it is stored. Once one id is blank, pandas writes 900 as `900.0`, or as `900,0`."""
    text = str(id)
    return whole[1] if text.endswith((".0", ",0")) and (whole := _WHOLE.fullmatch(text)) else text


def to_id(cell: object) -> str | None:
    """A cell of the id column, or None if it is missing. Raises `ValueError`."""
    inexact = isinstance(cell, float) and not (cell.is_integer() and abs(cell) < 2**53)
    if inexact or isinstance(cell, bool) or len(text := id_text(cell)) > MAX_ID:
        raise ValueError(f"an id is a whole number, or text of up to {MAX_ID} characters, not {show(cell)}")
    return None if cell in (None, "") else text
