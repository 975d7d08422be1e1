"""Scaling that follows columns which move, grow or shrink after the schema was fixed."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import Floats, squash, unsquash

TOO_FAR = 3.0  # a mean or s.d. above this, in the frame's units, moves the frame
TOO_FINE = 0.15  # an s.d. below this narrows it,
NARROWING = 4.0  # by this much at a time: blur hides how much more is needed


@dataclass(frozen=True, slots=True)
class Frame:
    """A centre and scale for each feature. Of two frames, the one with the greater key holds."""

    center: Floats | None = None
    scale: Floats | None = None
    key: tuple[int, int] = (0, 0)  # version and checksum
    packed: bytes = b""

    @classmethod
    def of(cls, center: Floats, scale: Floats, version: int) -> "Frame":
        return cls.unpack(np.array([center, scale], "<f4").tobytes(), version, len(center))

    @classmethod
    def unpack(cls, data: bytes, version: int, width: int) -> "Frame":
        if not version and not data:
            return cls()
        center, scale = np.frombuffer(data, "<f4").astype(np.float64).reshape(2, width)
        if not (np.isfinite(center + scale).all() and scale.min() > 0):
            raise ValueError("not a scale")
        return cls(center, scale, (version, crc32(data)), data)

    def arrays(self, width: int) -> tuple[Floats, Floats]:
        if self.center is None or self.scale is None:
            return np.zeros(width), np.ones(width)
        return self.center, self.scale

    def apply(self, features: Floats) -> Floats:
        if self.center is None or self.scale is None:
            return squash(features)
        return squash((features - self.center) / self.scale)

    def change_to(self, other: "Frame", width: int) -> tuple[Floats, Floats]:
        """The gain and offset that carry evidence over to `other`.

        The gain stops at 1: magnified, old blur would pass for firm evidence.
        """
        (center, scale), (new_center, new_scale) = self.arrays(width), other.arrays(width)
        unit = np.maximum(scale, new_scale)
        return scale / unit, (center - new_center) / unit

    def refit(self, mean: Floats, spread: Floats, far: NDArray[np.bool_], fine: NDArray[np.bool_]) -> "Frame":
        """Centre the `far` and `fine` features, whose mean and s.d. are given in this frame's units."""
        center, scale = self.arrays(len(mean))
        spread = np.maximum(spread, 0.25)
        low, high = unsquash(mean - spread), unsquash(mean + spread)
        factor = np.where(far, np.maximum((high - low) / 2, 1.0), np.where(fine, 1 / NARROWING, 1.0))
        center = np.where(far | fine, center + scale * unsquash(mean), center)
        # Frames travel in single precision, which must still resolve the centre.
        scale = np.clip(scale * factor, np.maximum(np.abs(center) * 2.0**-22, 1e-15), 1e30)
        return Frame.of(center.clip(-1e30, 1e30), scale, self.key[0] + 1)
