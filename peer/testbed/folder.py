"""Where a testbed keeps its files."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def cluster(self) -> Path:
        return self.path / "cluster"

    @property
    def shared(self) -> Path:
        return self.path / "switchboard"

    def state(self, index: int) -> Path:
        return self.path / f"peer-{index}"
