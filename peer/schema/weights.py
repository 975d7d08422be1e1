"""The cells of a weight column."""

from peer.schema.names import show

MAX_WEIGHT = 1e9


def to_weight(cell: object) -> float:
    """A missing cell is 1. Raises `ValueError`."""
    if cell is None:
        return 1.0
    if isinstance(cell, bool | str) or not hasattr(cell, "__float__") or not 0 <= cell <= MAX_WEIGHT:  # type: ignore[operator]
        raise ValueError(f"a weight is a number from 0 to {MAX_WEIGHT:,.0f}, not {show(cell)}")
    return float(cell)
