"""A site's summary, and the shared model that is solved from all of them."""

import struct
from bisect import bisect_left, insort
from dataclasses import dataclass
from itertools import compress
from math import hypot, sqrt

import numpy as np

from peer.drift.conflict import Reference
from peer.learning.capacity import CATEGORY_PRIOR, MAP_PRIOR
from peer.learning.intervals import MAX_MARGIN, MIN_MARGIN
from peer.learning.loss import loss_for
from peer.learning.model import Floats, Model
from peer.privacy.gate import COUNT_NOISE
from peer.protocol.challenger.config import Config
from peer.schema.columns import Schema
from peer.schema.feature_map import LINEAR, MAX_FUNCTIONS, FeatureMap, resized
from peer.schema.scaler import Scaler

MARKS = 4  # quantiles of its rows' times that a summary gives
HISTORY_GAP = 3600.0  # seconds: sites that load their files at about the same time have no history
MAX_VALUE = 1e15  # of any number in a summary, so that sums of them stay finite

_HEAD = struct.Struct("<IdB")  # the scaler's tag, `since`, and how many tags of a feature map follow
_ROWS, _NOISE, _PENALTY, _MAP_PENALTY, _MAP_NOISE, _COUNTS = range(MARKS, MARKS + 6)  # in `Summary.values`


def sums_for(schema: Schema) -> tuple[int, int]:
    """How many strata a summary counts rows for, and how many sums it has, with those counts.

    For a target, two sums over the rows follow them: of its squared margin, and of its randomised values.
    For a weight column, the sum of that comes last.
    """
    strata = loss_for(len(schema.classes)).strata
    return strata, strata + 2 * bool(schema.target) + bool(schema.weight)


def penalties(schema: Schema, feature_map: FeatureMap, penalty: float, map_penalty: float) -> Floats:
    """For each term. They are two numbers times public sizes, so no curvature matrix leaves a site."""
    return feature_map.spliced(penalty * schema.stiffness, map_penalty * feature_map.spreads)


@dataclass(slots=True)
class Summary:
    """A quadratic that stands for a site's loss: penalties * w^2 / 2 - shift * w."""

    scaler: int
    tags: tuple[int, ...]  # of the feature map that it was fitted under
    since: float  # the site has dropped the rows from before this time
    rows: float
    _values: Floats | bytes  # as they were sent, until they are read
    _stamp: float = 0.0

    @classmethod
    def of(
        cls,
        scaler: int,
        tags: tuple[int, ...],
        since: float,
        marks: Floats,
        scalars: list[float],
        sums: Floats,
        shift: Floats,
    ) -> "Summary":
        return cls(scaler, tags, since, scalars[0], np.concatenate((marks, scalars, sums, shift.ravel())))

    @classmethod
    def unpack(cls, body: bytes, stamp: float, schema: Schema) -> "Summary":
        scaler, since, count = _HEAD.unpack_from(body)
        tags = struct.unpack_from(f"<{count}I", body, _HEAD.size)
        values = body[_HEAD.size + 4 * count :]
        numbers = struct.unpack(f"<{len(values) // 4}f", values)
        terms, rest = divmod(len(numbers) - _COUNTS - sums_for(schema)[1], schema.outputs)
        if not (
            count <= terms - schema.width - 1 <= (MAX_FUNCTIONS if count else 0)
            and not rest
            and hypot(*numbers) < MAX_VALUE  # false for NaN too
            and min(numbers[_ROWS:_COUNTS]) >= 0
            and since <= stamp
        ):
            raise ValueError("not a summary")
        return cls(scaler, tags, since, numbers[_ROWS], values, stamp)

    def pack(self, stamp: float) -> bytes:
        values = self.values.copy()
        values[:MARKS] -= stamp  # as ages, which fit in single precision
        head = _HEAD.pack(self.scaler, self.since, len(self.tags)) + struct.pack(
            f"<{len(self.tags)}I", *self.tags
        )
        return head + values.clip(-1e12, 1e12).astype("<f4").tobytes()

    @property
    def values(self) -> Floats:
        """Marks, rows, the noise's variance, two penalties, the map's noise, `sums_for`, and the shift."""
        if isinstance(self._values, bytes):
            self._values = np.frombuffer(self._values, "<f4").astype(float)
            self._values[:MARKS] += self._stamp
        return self._values

    @property
    def noise(self) -> float:
        return float(self.values[_NOISE])

    @property
    def map_noise(self) -> float:
        return float(self.values[_MAP_NOISE])

    def counts(self, classes: int) -> Floats:
        return self.values[_COUNTS : _COUNTS + classes]


@dataclass(frozen=True, slots=True)
class Solution:
    """The shared model, and the sums that it came from."""

    model: Model
    rows: float
    counts: Floats
    noise: float  # the variance of all sites' noise together
    penalty: float
    map_penalty: float
    map_noise: float  # the variance of that on a function
    mean: float  # of a target's randomised values
    importance: float  # the sum of the weight column
    categories: Floats  # the size of each of their features

    @property
    def reference(self) -> Reference:
        counts = np.maximum(self.counts, 0)
        known = (counts > 2 + 2 * COUNT_NOISE * sqrt(self.noise)).astype(float)
        curvature = (counts.sum() - counts @ counts / (counts.sum() + 1)) / max(len(self.model.weights), 2)
        idle = float((CATEGORY_PRIOR / (CATEGORY_PRIOR + curvature * self.categories)).sum())
        return Reference(self.model, counts, known, 0.0, self.noise, idle)


class SharedModel:
    """Holds the summaries of one concept under one scaler.

    A summary from before some of the map's functions holds their weights at 0.
    """

    def __init__(self, schema: Schema, scaler: Scaler, since: float, config: Config) -> None:
        self.scaler = scaler
        self.since = since  # the latest of all sites': rows from before it no longer count
        self.sites: list[int] = []  # sorted, so that every peer adds in the same order
        self.changes = 0
        self.rows = 0.0  # in the summaries, whether or not they still count
        self.feature_map = LINEAR
        self._summaries: dict[int, Summary] = {}
        self._schema, self._scaling = schema, scaler.arrays()
        # The more features share a score, the smaller each weight is likely to be.
        per_noise = config.prior_per_noise * sqrt(schema.sizes.sum())
        self._noise_prior = np.where(schema.spare, config.spare_prior_per_noise, per_noise)
        self._prior = np.where(schema.sizes < 1, CATEGORY_PRIOR, config.prior)
        self._categories = schema.sizes[schema.sizes < 1]
        self._strata, self._sums = sums_for(schema)
        self._onset = since
        self._solution: Solution | None = None
        self._counting = np.zeros(0)  # the `_shares` that it was solved with
        # The summaries as a table, which is brought up to date only when it is read.
        self._values, self._sinces = np.zeros((0, 0)), np.zeros(0)
        self._unwritten: dict[int, bool] = {}  # the sites that have changed since, and whether each is new

    def put(self, site: int, summary: Summary | None) -> None:
        old = self._summaries.get(site)
        if summary is None or summary.scaler != self.scaler.tag:
            if old is None:
                return
            self._write()
            at = bisect_left(self.sites, site)
            del self.sites[at], self._summaries[site]
            self._values, self._sinces = np.delete(self._values, at, 0), np.delete(self._sinces, at)
            self.since = float(self._sinces.max(initial=self._onset))
        else:
            self._unwritten.setdefault(site, old is None)
            if old is None:
                insort(self.sites, site)
            self._summaries[site] = summary
            self.since = max(self.since, summary.since)
            self.rows += summary.rows
        if old is not None:
            self.rows -= old.rows
        self._solution = None
        self.changes += 1

    def take_map(self, feature_map: FeatureMap) -> None:
        if feature_map.tags == self.feature_map.tags:
            return
        self.feature_map, self._solution = feature_map, None
        self._values, self._sinces = np.zeros((0, 0)), np.zeros(0)
        self._unwritten = dict.fromkeys(self.sites, True)
        self.changes += 1

    def _write(self) -> None:
        if not self._unwritten:
            return
        places = [bisect_left(self.sites, site) for site in self._unwritten]
        summaries = [self._summaries[site] for site in self._unwritten]
        rows = [self._on_map(summary) for summary in summaries]
        if new := list(compress(places, self._unwritten.values())):
            old = np.ones(len(self.sites), bool)
            old[new] = False
            values, sinces = np.empty((len(old), len(rows[0]))), np.empty(len(old))
            if len(self._sinces):
                values[old], sinces[old] = self._values, self._sinces
            self._values, self._sinces = values, sinces
        for at, row, summary in zip(places, rows, summaries, strict=True):
            self._values[at], self._sinces[at] = row, summary.since
        self._unwritten = {}

    def _on_map(self, summary: Summary) -> Floats:
        schema, start, size = self._schema, _COUNTS + self._sums, self.feature_map.size
        if not (size or summary.tags):
            return summary.values
        shift = summary.values[start:].reshape(schema.outputs, -1)
        kept = min(self.feature_map.common(summary.tags), shift.shape[1] - schema.width - 1)
        return np.append(summary.values[:start], resized(shift, schema.width, kept, size))

    def rows_of_sites(self) -> Floats:
        return self._shares() * self._values[:, _ROWS]

    def up_to_date(self) -> list[bool]:
        """Which sites have fitted the whole map."""
        return [self._summaries[site].tags == self.feature_map.tags for site in self.sites]

    def solve(self) -> Solution | None:
        """z = sum of shifts / (sum of penalties + prior)"""
        if self._solution is None and self.sites:
            self._counting = self._shares()
            sums = self._counting @ self._values[:, _ROWS:]
            rows, noise, penalty, map_penalty, map_noise = sums[:5].tolist()
            schema, end = self._schema, 5 + self._sums
            counts, extras = sums[5 : 5 + self._strata], sums[5 + self._strata : end].tolist()
            weights = sums[end:].reshape(schema.outputs, -1) / (
                penalties(schema, self.feature_map, penalty, map_penalty)
                + self.prior(noise, map_noise, penalty, self.feature_map)
            )
            center, scale = self._scaling
            model = Model(weights, max(1, round(rows)), None, center, scale, None, self.feature_map)
            mean = 0.0
            if schema.target:
                square, mean = (total / max(rows, 1.0) for total in extras[:2])
                model.margin = sqrt(min(max(square, MIN_MARGIN**2), MAX_MARGIN**2))
            importance = max(extras[-1], 0.0) if schema.weight else 0.0
            self._solution = Solution(
                model,
                rows,
                counts,
                noise,
                penalty,
                map_penalty,
                map_noise,
                mean,
                importance,
                self._categories,
            )
        return self._solution

    def prior(self, noise: float, map_noise: float, penalty: float, feature_map: FeatureMap) -> Floats:
        """The ridge on each weight, for these sums of the summaries' noise and penalties."""
        ridge = self._prior + sqrt(noise) * self._noise_prior
        # As in a Wiener filter: where the rows' curvature is small beside the noise, slopes stay near 0.
        ridge[:-1] += noise / (penalty + 1)
        return feature_map.spliced(ridge, MAP_PRIOR * (1 + sqrt(map_noise)))

    def part_of(self, site: int) -> list[float]:
        """What a site's summary adds to the sums of rows, noise, penalties and any weight column."""
        at = bisect_left(self.sites, site)
        if at == len(self.sites) or self.sites[at] != site:
            return [0.0] * 6
        places = [_ROWS, _NOISE, _PENALTY, _MAP_PENALTY, _MAP_NOISE, _COUNTS + self._sums - 1]
        shares = self._shares() if self._solution is None else self._counting
        return (shares[at] * self._values[at, places]).tolist()

    @property
    def earliest(self) -> float:
        """A time well before the oldest rows that count: as long before them as they span."""
        self._write()
        marks = self._values[:, :MARKS]
        return float(2 * marks.min() - marks.max()) - HISTORY_GAP

    def time_after(self, share: float) -> float:
        """The time before which this share of the rows that still count came."""
        self._write()
        marks, rows = self._values[:, :MARKS].ravel(), self._values[:, _ROWS].repeat(MARKS)
        order = marks.argsort()
        order = order[marks[order] >= self.since]
        if not len(order):
            return self.since
        so_far = rows[order].cumsum()
        return float(np.interp(share * so_far[-1], so_far - rows[order] / 2, marks[order], left=self.since))

    def share_gone(self, earlier: float) -> float:
        """The share of the rows from this time on that no longer count."""
        self._write()
        if not self.sites:
            return 1.0
        marks, rows = self._values[:, :MARKS], self._values[:, _ROWS]
        before, after = (float(rows @ (marks >= since).sum(axis=1)) for since in (earlier, self.since))
        return 1 - after / before if before else 1.0

    def _shares(self) -> Floats:
        """How much of each summary still counts. Its site will drop the rest when it next fits."""
        self._write()
        current = self._sinces >= self.since
        if current.all():
            return np.ones(len(current))
        return np.where(current, 1.0, (self._values[:, :MARKS] >= self.since) @ np.full(MARKS, 1 / MARKS))
