"""Scaling that follows columns which move, grow or shrink after the schema was fixed."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from peer.learning.model import LIMIT, Floats, squash, unsquash

Mask = NDArray[np.bool_]

TOO_FAR = 3.0  # a mean or s.d. above this, in the frame's units, moves the frame
TOO_FINE = 0.2  # an s.d. below this narrows it,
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

        A narrowed column starts afresh: what was known of it was mostly blur.
        """
        (center, scale), (new_center, new_scale) = self.arrays(width), other.arrays(width)
        unit = np.where(new_scale < scale, np.inf, new_scale)
        return scale / unit, (center - new_center) / unit

    def refit(self, mean: Floats, spread: Floats, far: Mask, fine: Mask) -> "Frame | None":
        """Fit the `far` and `fine` features, whose mean and s.d. are given in this frame's units."""
        center, scale = self.arrays(len(mean))
        mean, spread = mean.clip(-LIMIT, LIMIT), spread.clip(0.25, LIMIT)
        low, high = unsquash(mean - spread), unsquash(mean + spread)
        factor = np.where(far, np.maximum((high - low) / 2, 1.0), np.where(fine, 1 / NARROWING, 1.0))
        center = np.where(far | fine, center + scale * unsquash(mean), center)
        # Frames travel in single precision, which must still resolve the centre.
        new_scale = np.clip(scale * factor, np.maximum(np.abs(center) * 2.0**-22, 1e-15), 1e30)
        if not (far | (new_scale < scale / 2)).any():
            return None
        return Frame.of(center.clip(-1e30, 1e30), new_scale, self.key[0] + 1)


def varies_finely(rows: Floats) -> Mask:
    """Which columns of these exact rows are too narrow for their frame, yet differ from row to row."""
    if len(rows) < 16:
        return np.zeros(rows.shape[1], np.bool_)
    low, middle, high = np.sort(rows, axis=0)[len(rows) * np.arange(1, 4) // 4]
    return (low < middle) & (middle < high) & (rows.std(axis=0) < TOO_FINE)
