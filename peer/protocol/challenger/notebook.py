"""The rows that this peer learned last, each with the one blurred copy that it will ever have."""

import numpy as np

from peer.learning.evidence import Layout
from peer.learning.model import Labels

BYTES = 2_000_000
MIN_ROWS, MAX_ROWS = 128, 8192


class Notebook:
    """A ring of rows. Its memory is touched only as it fills."""

    def __init__(self, layout: Layout) -> None:
        rows = min(max(BYTES // (16 * (layout.terms + 3)), MIN_ROWS), MAX_ROWS)
        self.capacity = rows
        self.written = 0
        self.features = np.empty((rows, layout.terms - 1))  # exact, in the schema's scaling
        self.blurred = np.empty((rows, layout.terms))  # in the frame's scaling, with the bias term
        self.labels = np.empty(rows, np.intp)
        self.stamps = np.empty((rows, 3))  # cycle, experience, and the newest contender to learn the row
        self.looks = np.empty(rows, np.intp)  # lessons that have been drawn from the exact row in revision

    def write(
        self, features: np.ndarray, blurred: np.ndarray, labels: Labels, stamp: tuple[int, float, int]
    ) -> None:
        count = min(len(labels), self.capacity)
        start = self.written % self.capacity
        fits = start + count <= self.capacity
        at = slice(start, start + count) if fits else (start + np.arange(count)) % self.capacity
        self.features[at] = features[-count:]
        self.blurred[at] = blurred[-count:]
        self.labels[at] = labels[-count:]
        self.stamps[at] = stamp
        self.looks[at] = 0
        self.written += count

    def latest(self, count: int) -> Labels:
        """The places of the last rows, oldest first."""
        return np.arange(max(self.written - count, 0), self.written) % self.capacity

    def select(self, cycle: float = -np.inf, experience: float = -np.inf, contender: int = 0) -> Labels:
        """The places of the rows whose stamps are at least these, oldest first."""
        places = self.latest(self.capacity)
        return places[(self.stamps[places] >= (cycle, experience, contender)).all(axis=1)]

    def credit(self, places: Labels, contender: int) -> None:
        self.stamps[places, 2] = contender

    def renew(self, experience: float, contender: int) -> None:
        """Count every row as just learned by this contender."""
        self.stamps[self.latest(self.capacity), 1:] = experience, contender

    def pack(self) -> bytes:
        at = self.latest(self.capacity)
        parts = (self.features, self.blurred, self.labels, self.stamps[:, 1:], self.looks)
        return np.column_stack([part[at] for part in parts]).astype("<f8").tobytes()

    def unpack(self, data: bytes) -> None:
        """Raises `ValueError`."""
        width = self.features.shape[1]
        rows = np.frombuffer(data, "<f8").reshape(-1, 2 * width + 5)[-self.capacity :]
        self.written = count = len(rows)
        self.features[:count], self.blurred[:count] = rows[:, :width], rows[:, width:-4]
        self.labels[:count], self.stamps[:count, 1:], self.looks[:count] = (
            rows[:, -4],
            rows[:, -3:-1],
            rows[:, -1],
        )
        self.stamps[:count, 0] = -1e9  # before any cycle of this run
