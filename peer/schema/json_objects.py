"""Rows to be written as JSON objects, made in a quarter of the time that dicts take."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec


@lru_cache(8)
def object_maker(names: tuple[str, ...]) -> Callable[..., Any]:
    """Takes a cell for each name, and gives what msgspec encodes as an object with those keys."""
    rename = {f"c{at}": name for at, name in enumerate(names)}
    try:
        return msgspec.defstruct("Row", list(rename), rename=rename, gc=False)
    except ValueError:  # a name has a character that JSON escapes
        return lambda *cells: dict(zip(names, cells, strict=True))
