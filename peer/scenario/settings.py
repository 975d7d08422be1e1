"""What a scenario says: who runs which method, on what rows, over how bad a network."""

import math
import tomllib
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from peer.scenario.faults import FAULTS, Faults
from peer.schema.columns import MAX_WIDTH

STREAMS = ("hyperplane-sudden", "hyperplane-incremental", "sea", "target-sudden", "target-incremental")
DEALS = ("even", "by-class")
DEFAULT_DRIFT_EVERY = 1000
MAX_PEERS = 100_000
MAX_ROWS_PER_CYCLE = 1_000_000  # over all peers; the bulk load too


class Scenario(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    """Times are in cycles. Each field is also a flag and a key of a scenario file: see docs/simulate.md."""

    peers: int = 100
    method: str = "challenger"
    epsilon: float | None = None
    min_rows: int = 16
    linear: bool = False
    seed: int = 0

    stream: str = STREAMS[0]
    features: int = 10
    data: str | None = None  # a table's path, in place of the stream
    label: str | None = None
    target: str | None = None  # in place of `label`, for a column of amounts
    encoding: str | None = None
    decimal: str | None = None
    columns: tuple[str, ...] = ()
    sheet: str | None = None
    drift_every: int | None = None  # 0 for never; None deals a table in file order
    noise: float = 0.0

    rate: float = 1.0  # new rows per peer per cycle, on average
    deal: str = DEALS[0]
    share: float | None = None  # of all rows, for peer 0
    bulk: int = 0  # rows per peer at cycle 0
    stop_at: int | None = None
    liars: int = 0  # the last peers, whose every label is wrong

    faults: str = "none"
    drop: float | None = None  # these three override `faults`
    delay: tuple[float, float] | None = None
    churn: float | None = None
    partition: tuple[int, int] | None = None  # from, until

    def __post_init__(self) -> None:
        for name, choices in (("stream", STREAMS), ("deal", DEALS), ("faults", tuple(FAULTS))):
            self._require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")
        for name in ("noise", "share", "drop"):
            self._require(name, 0 <= (getattr(self, name) or 0) <= 1, "from 0 to 1")
        for name in ("seed", "drift_every", "rate", "bulk", "stop_at"):
            self._require(name, 0 <= (getattr(self, name) or 0) < math.inf, "0 or more")
        for name in ("delay", "partition"):
            low, high = getattr(self, name) or (0, 0)
            self._require(name, 0 <= low <= high < math.inf, "two times from 0 on, the smaller first")
        self._require("peers", 1 <= self.peers <= MAX_PEERS, f"from 1 to {MAX_PEERS:,}")
        self._require("features", 2 <= self.features <= MAX_WIDTH, f"from 2 to {MAX_WIDTH:,}")
        self._require("epsilon", self.epsilon is None or 0 < self.epsilon < math.inf, "above 0")
        self._require("min_rows", 1 <= self.min_rows <= 100_000, "from 1 to 100,000")
        self._require("churn", 0 <= (self.churn or 0) < 1, "at least 0 and below 1")
        self._require("liars", 0 <= self.liars < self.peers, "at least 0 and fewer than the peers")
        for name in ("rate", "bulk"):
            most = MAX_ROWS_PER_CYCLE / self.peers
            self._require(name, getattr(self, name) <= most, f"at most {most:g} with this many peers")
        if not (self.rate or self.bulk):
            raise ValueError("with rate 0 and no bulk load there is nothing to learn from")
        if self.label is not None and self.target is not None:
            raise ValueError("give label for a column of classes or target for one of amounts, not both")
        if (self.data is None) != (self.label is None and self.target is None):
            raise ValueError(
                "data and label go together, as do data and target: give the table, and the column to predict"
            )
        if self.share is not None and self.deal != "even":
            raise ValueError(f"share cannot be combined with deal {self.deal}")

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name.replace('_', '-')} must be {wanted}, not {getattr(self, name)}")

    @property
    def network(self) -> Faults:
        given = {name: getattr(self, name) for name in Faults.__struct_fields__}
        return msgspec.structs.replace(
            FAULTS[self.faults], **{k: v for k, v in given.items() if v is not None}
        )

    @property
    def in_order(self) -> bool:
        return self.data is not None and self.drift_every is None

    @property
    def drift_period(self) -> int:
        """Cycles from one concept to the next; 0 for never."""
        if self.drift_every is None:
            return 0 if self.in_order else DEFAULT_DRIFT_EVERY
        return self.drift_every

    def split_at(self, cycle: float) -> bool:
        return self.partition is not None and self.partition[0] <= cycle < self.partition[1]

    def side(self, peer: int) -> int:
        """The half that a peer is in while the network is split."""
        return int(peer >= self.peers // 2)

    def rng(self, purpose: str, number: int = 0) -> np.random.Generator:
        """Separate draws for each purpose, so that every method meets the same rows and the same churn."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), number])


def load_scenario(path: Path | None, defaults: dict[str, Any], overrides: dict[str, Any]) -> Scenario:
    """`overrides` win over the TOML file at `path`, which wins over `defaults`."""
    saved: dict[str, Any] = {}
    if path is not None:
        try:
            saved = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a TOML file: {error}") from None
        if isinstance(saved.get("data"), str):
            saved["data"] = str(path.parent / saved["data"])
    fields = {k.replace("_", "-"): v for layer in (defaults, saved, overrides) for k, v in layer.items()}
    try:
        return msgspec.convert(fields, Scenario)
    except msgspec.ValidationError as error:
        problem = str(error).replace("Object contains unknown field", "unknown setting").replace("$.", "")
        raise ValueError(f"{path}: {problem}" if path else problem) from None
