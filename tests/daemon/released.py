"""The rows behind the sample state folders of format 1, which scripts/make_released_states.py makes."""

import json
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from peer.daemon.keys import create_key

KEY = "request "  # and its number: each request's Idempotency-Key
PENDING = ["a", "b", "c"]  # the ids of the first probes, which wait for their labels
REQUEST_ROWS = 50


class Case(NamedTuple):
    name: str
    width: int
    rows: int
    classes: tuple[str, ...] = ("no", "yes")
    epsilon: float | None = None
    unit: float = 1.0  # of the first column
    changed_at: int = 0  # the rows before this one follow the opposite rule
    killed: bool = True  # a peer that was stopped has a far larger snapshot

    @property
    def archive(self):
        return Path(__file__).parents[1] / "samples" / f"state-1-{self.name}.tar.xz"

    @property
    def names(self):
        return [f"x{at}" for at in range(self.width)]

    def draw(self, count, seed):
        """Rows and their labels, which follow from the first three columns."""
        values = np.random.RandomState(seed).normal(size=(count, self.width)).round(1)  # a frozen stream
        values[:, 4:] = np.where(values[:, 4:] > 0, 1, -1)  # which keeps a wide sample small
        scores = values[:, :3] if len(self.classes) > 2 else np.outer(values[:, :3].sum(axis=1), [0, 1])
        values[:, 0] *= self.unit
        rows = [dict(zip(self.names, row, strict=True)) for row in values.tolist()]
        return rows, [self.classes[at] for at in scores.argmax(axis=1)]

    def labelled(self, count, seed):
        return [row | {"class": label} for row, label in zip(*self.draw(count, seed), strict=True)]

    def requests(self):
        rows = self.labelled(self.rows, 0)
        for row in rows[: self.changed_at]:
            row["class"] = "no" if row["class"] == "yes" else "yes"
        return [rows[at : at + REQUEST_ROWS] for at in range(0, self.rows, REQUEST_ROWS)]

    def probes(self):
        return self.draw(20, 1)[0]

    def unpack(self, folder):
        """Makes `cluster` and `state` there, and returns what the release served."""
        with tarfile.open(self.archive) as archive:
            for member in archive:
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
        create_key(folder / "cluster")
        return json.loads((folder / "served.json").read_text())


CASES = [
    Case("full", 4, 600, ("a", "b", "c"), killed=False),
    Case("diagonal", 110, 1000),
    Case("rescaled", 4, 600, unit=1000.0),
    Case("epsilon", 4, 1000, epsilon=8.0),
    Case("drifted", 4, 1500, changed_at=1000),
]
