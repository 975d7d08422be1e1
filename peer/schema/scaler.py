"""Scaling for columns that the schema did not measure, or that have left its range."""

from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from peer.schema.columns import Schema

Floats = NDArray[np.float64]

TOO_FAR = 5.0  # when a tenth of a column's values lie beyond this many units, it is widened
TOO_FINE = 0.03  # when most lie within this of their middle, it is narrowed,
TOO_FINE_UNMEASURED = 0.25  # or within this, if the schema has no measure of it
FEWEST_ROWS = 12  # that show a column to be narrow


@dataclass(frozen=True)
class Scaler:
    """A centre and a scale for each feature, on top of the schema's.

    A column is narrowed at most once in a concept, and after that only widens. So sites whose rows lie
    in different ranges come to agree.
    """

    center: Floats
    scale: Floats
    settled: Floats  # 0 for a column as the schema has it; else 1 + the concept in which it last changed
    tag: int = field(init=False)  # equal for scalers that give weights the same meaning

    def __post_init__(self) -> None:
        object.__setattr__(self, "tag", crc32(self.center.tobytes() + self.scale.tobytes()))

    @classmethod
    def uniform(cls, width: int, scale: float = 1.0) -> "Scaler":
        return cls(np.zeros(width), np.full(width, scale), np.zeros(width))

    @classmethod
    def unpack(cls, data: bytes, width: int) -> "Scaler":
        center, scale, settled = np.frombuffer(data, "<f8").reshape(3, width)
        if not (
            np.abs(center).max() < 1e30 and scale.min() > 1e-30 and scale.max() < 1e30 and settled.min() >= 0
        ):
            raise ValueError("not a scale")
        return cls(center, scale, settled)

    def pack(self) -> bytes:
        return np.array([self.center, self.scale, self.settled], "<f8").tobytes()

    def arrays(self) -> tuple[Floats, Floats] | tuple[None, None]:
        """As a `Model` takes them."""
        return (self.center, self.scale) if self.center.any() or (self.scale != 1).any() else (None, None)


class Rescaling:
    """One site's check of a scaler.

    A column that the schema has measured is narrowed only if it has shrunk at this site, as in another unit.
    One that was always narrow here, such as a latitude, has other values at other sites.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._widest = np.zeros(schema.width)  # each column's spread so far, in the schema's units

    def refitted(self, old: Scaler, features: NDArray[Any], trim: int, concept: int) -> Scaler | None:
        """A scaler that suits these rows too, or None if the `old` one does.

        It ignores each column's `trim` highest and lowest values and is rounded to a power of two, so it
        shows no row.
        """
        schema = self._schema
        # Only numbers are sorted, with missing cells last. Any other feature reads the column of NaN.
        numbers = np.column_stack((features[:, schema.numeric], np.full(len(features), np.nan, np.float32)))
        ordered, columns = np.sort(numbers, axis=0), np.where(schema.numeric, schema.numeric.cumsum() - 1, -1)
        known = len(ordered) - np.isnan(ordered).sum(axis=0)[columns]
        cut = np.maximum(known // 10, trim)
        low, middle, high = (
            (ordered[np.clip(rank, 0, len(ordered) - 1), columns] - old.center) / old.scale
            for rank in (cut, known // 2, known - 1 - cut)
        )
        usable = known > 2 * cut
        far = usable & (np.maximum(-low, high) > TOO_FAR)
        varied = usable & (known >= FEWEST_ROWS) & (low < middle) & (middle < high)
        # Between these ranks a bell curve spans about this many standard deviations.
        span = 1.17 * np.log(np.maximum((known - cut) / (cut + 1), 1.5))
        bound = (high - low) / span * (1 + 30 / np.maximum(known, 1))  # on the spread, allowing for chance
        unsuited = far | (bound < TOO_FINE_UNMEASURED) | (np.abs(middle) > np.maximum(3 * bound, 1))
        fresh = varied & schema.unmeasured & (old.settled == 0) & unsuited
        self._widest = np.fmax(self._widest, usable * (high - low) / span * old.scale)
        shrunk = schema.unmeasured | (self._widest > TOO_FINE_UNMEASURED * old.scale)
        fresh |= varied & ~far & shrunk & (old.settled <= concept) & (bound < TOO_FINE)
        if not (changed := far | fresh).any():
            return None
        low, high = np.where(fresh, low, np.minimum(low, -1)), np.where(fresh, high, np.maximum(high, 1))
        spread = np.where(changed, (high - low) / np.where(fresh, span, 3), 1) * old.scale
        scale = np.exp2(np.round(np.log2(spread)).clip(-90, 90))
        center = np.round((old.center + old.scale * (low + high) / 2) / scale * 2) * scale / 2
        center, scale = np.where(changed, center, old.center), np.where(changed, scale, old.scale)
        return Scaler(center, scale, np.where(changed, concept + 1.0, old.settled))
