"""What every peer of a cluster agrees on."""

import msgspec

from peer.schema.columns import Schema

METHOD_NAMES = ("challenger", "adagolf", "minadagolf", "golf")
DEFAULT_MIN_ROWS = 16


class Cluster(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    schema: Schema
    method: str = "challenger"
    cycle: float = 1.0  # seconds
    view_size: int = 20
    epsilon: float | None = None  # local differential privacy per row; None adds no noise
    min_rows: int = DEFAULT_MIN_ROWS  # by which what a site sends changes at a time; 1 hides no row
    linear: bool = False  # whether to keep to one weight for each of the schema's features

    def __post_init__(self) -> None:
        if self.method not in METHOD_NAMES:
            raise ValueError(f"unknown method {self.method!r}; choose from {', '.join(METHOD_NAMES)}")
        if not 0.001 <= self.cycle <= 86_400:
            raise ValueError(f"cycle must be between 0.001 and 86400 seconds, not {self.cycle}")
        if not 2 <= self.view_size <= 1000:
            raise ValueError(f"view_size must be between 2 and 1000, not {self.view_size}")
        if not 1 <= self.min_rows <= 100_000:
            raise ValueError(f"min_rows must be between 1 and 100000, not {self.min_rows}")
        if self.epsilon is not None and not 0 < self.epsilon < float("inf"):
            raise ValueError(f"epsilon must be a number above 0, not {self.epsilon}")
        if self.epsilon is not None and self.method != "challenger":
            raise ValueError(f"epsilon needs the challenger method; {self.method} adds no noise")
        if self.method != "challenger" and (self.schema.target or self.schema.weight):
            lack = (
                ("a target", "learns classes only") if self.schema.target else ("a weight column", "has none")
            )
            raise ValueError(f"{lack[0]} needs the challenger method; {self.method} {lack[1]}")

    @property
    def method_variant(self) -> str:
        """Models mean the same only under the same variant: epsilon sets the scale that they learn in."""
        variant = self.method if self.epsilon is None else f"{self.method} {float(self.epsilon)!r}"
        return f"{variant} linear" if self.linear else variant
