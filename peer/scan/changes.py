"""Each drift and shift described in the table's own units."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from peer.drift.jit import kernel
from peer.learning.model import Floats, Labels, unsquash
from peer.scan.bayes import Cells, Classes, unsquashed
from peer.scan.findings import Change, ColumnChange, Drift, Period
from peer.scan.sample import Sample
from peer.scan.shifts import MIN_ROWS, Step
from peer.scan.timeline import FIRST, FIRST_LOST, MISSING, ROWS, SECOND, SECOND_LOST, TARGETS, Sums
from peer.scan.times import first_time, iso
from peer.scan.unlisted import UnlistedValues
from peer.schema.columns import Schema

CLEAR = 3.0  # standard errors


class Units:
    """Each feature's column, and the way back from its cells to that column's values."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._widths = [column.width for column in schema.columns]
        self.columns: list[str] = np.repeat(schema.names, self._widths).tolist()
        self.unlisted = UnlistedValues()

    @cached_property
    def names(self) -> list[str]:
        """Each feature's, once all rows are read."""
        names = list(self.schema.feature_names)
        for feature, values in self.unlisted.names().items():
            names[feature] = f"{self.columns[feature]}={values}"
        return names

    def named(self, changes: Iterable[ColumnChange]) -> tuple[ColumnChange, ...]:
        """With those names in place of the schema's."""
        places = self.schema.feature_names
        return tuple(replace(own, feature=self.names[places.index(own.feature)]) for own in changes)

    @cached_property
    def center(self) -> Floats:
        return np.repeat([column.center for column in self.schema.columns], self._widths)

    @cached_property
    def scale(self) -> Floats:
        return np.repeat([column.scale for column in self.schema.columns], self._widths)

    def values(self, cells: Cells, feature: int) -> Floats:
        return unsquash(cells[:, feature].astype(float)) * self.scale[feature] + self.center[feature]

    def measure(self, sums: Sums, feature: int, measure: str) -> Floats:
        """NaN where the feature has no cells."""
        with np.errstate(invalid="ignore", divide="ignore"):
            if measure == "empty":
                return sums.moment(MISSING)[..., feature] / sums.count(ROWS)
            mean, square = (
                (sums.moment(own)[..., feature] + sums.moment(lost)[..., feature])
                / sums.present[..., feature]
                for own, lost in ((FIRST, FIRST_LOST), (SECOND, SECOND_LOST))
            )
        if measure == "spread":
            return np.sqrt(np.maximum(square - mean**2, 0)) * self.scale[feature]
        return mean * self.scale[feature] + self.center[feature]

    def step(self, feature: int, in_gaps: bool, *sides: Sums) -> ColumnChange | None:
        """In a feature's empty cells or else in its mean or its spread, whichever moved further."""
        measures = ["empty"] if in_gaps else ["mean", "spread"][: 1 + int(self.schema.numeric[feature])]
        pairs = {name: [float(self.measure(sums, feature, name)) for sums in sides] for name in measures}
        name, (before, after) = max(pairs.items(), key=lambda item: abs(item[1][1] - item[1][0]))
        return None if np.isnan(before + after) else self.change(feature, name, before, after)

    def change(
        self, feature: int, measure: str, before: float, after: float, within: str | None = None
    ) -> ColumnChange:
        column, name = self.columns[feature], self.schema.feature_names[feature]
        measure = "share" if measure == "mean" and not self.schema.numeric[feature] else measure
        return ColumnChange(column, name, measure, float(before), float(after), within)


def class_mean_changes(
    units: Units, names: Sequence[str], classes: list[str], *segments: tuple[Cells, Classes]
) -> list[ColumnChange]:
    """For each of the columns `names`, the class in which its mean differs most between two segments."""
    changes = []
    for name in names:
        best: tuple[float, ColumnChange | None] = (CLEAR, None)
        for feature in (at for at, column in enumerate(units.columns) if column == name):
            (_, before, doubt), (_, after, more_doubt) = sides = np.zeros((2, 3, len(classes)))
            for segment, side in zip(segments, sides, strict=True):
                _class_means(*segment, feature, *side)
            sizes = np.abs(after - before) / np.hypot(doubt, more_doubt)
            if sizes[at := int(sizes.argmax())] > best[0]:
                means = (own[at] * units.scale[feature] + units.center[feature] for own in (before, after))
                best = sizes[at], units.change(feature, "mean", next(means), next(means), classes[at])
        changes += [best[1]] if best[1] else []
    return changes


@kernel()
def _class_means(
    cells: Cells, labels: Classes, feature: int, rows: Floats, means: Floats, doubts: Floats
) -> None:
    """Of a feature, unsquashed, with their standard errors. The arrays for them start at 0."""
    count = total = squares = 0.0
    for row, label in enumerate(labels):
        if not np.isnan(cells[row, feature]):
            value = unsquashed(np.float64(cells[row, feature]))
            rows[label] += 1
            means[label] += value
            count, total, squares = count + 1, total + value, squares + value * value
    variance = max((squares - total * total / count) / count, 1e-12)
    for label in range(len(rows)):
        means[label] /= max(rows[label], 1.0)
        doubts[label] = np.sqrt(variance / rows[label]) if rows[label] else np.inf


class Boundary(NamedTuple):
    """What is known of a drift only while its rows are at hand."""

    drift: Drift
    sums: Floats  # the timeline's, of all earlier rows
    columns: tuple[str, ...] = ()
    details: tuple[ColumnChange, ...] = ()


class Traces(NamedTuple):
    """What is kept of a history's rows, to describe and draw its changes."""

    units: Units
    classes: list[str]  # as the labels index them
    numeric: bool  # whether they are a target's quartiles
    bins: Sums
    edges: Labels  # each bin's first row, and then the number of rows
    times: Floats  # each bin's first, or NaN
    sample: Sample


def describe(traces: Traces, boundaries: list[Boundary], steps: list[Step]) -> list[Change]:
    """All changes, in order.

    A drift is described between the drifts around it, a step in the shares between those and its
    like, and any other step between all changes.
    """
    units, flat, edges = traces.units, traces.bins.flat, traces.edges
    marks = (0, int(edges[-1]), *(step.position for step in steps))
    totals = {row: flat[: edges.searchsorted(row)].sum(axis=0) for row in marks}
    totals |= {
        own.drift.position: np.append(own.sums, np.zeros(flat.shape[1] - len(own.sums))) for own in boundaries
    }
    by_rule = [*marks[:2], *(own.drift.position for own in boundaries)]
    by_shares = by_rule + [step.position for step in steps if step.of_shares]

    def sides(row: int, bounds: Iterable[int]) -> Iterator[tuple[Period, Sums]]:
        first = max((bound for bound in bounds if bound < row), default=0)
        for start, stop in ((first, row), (row, min(bound for bound in bounds if bound > row))):
            sums = Sums(totals[stop] - totals[start], units.schema.width)
            shares = dict(sorted(zip(traces.classes, sums.shares.tolist(), strict=False)))
            labelled = sums.classes.sum()
            mean = float(sums.count(TARGETS) / labelled) if traces.numeric and labelled else None
            yield Period(start, stop, shares, mean), sums

    changes, near = [], max(MIN_ROWS // 2, int(edges[1]))
    for drift, _, columns, details in boundaries:
        (before, _), (after, _) = sides(drift.position, by_rule)
        changes.append(
            Change("rule", drift.position, drift.time, columns, before, after, units.named(details))
        )
    for row, moved, of_shares in steps:
        # Another change within a few rows is the same event, and the rows between them show nothing.
        apart = [bound for bound in (by_shares if of_shares else totals) if abs(bound - row) >= near]
        (before, old), (after, new) = sides(row, [*marks[:2], *apart])
        details = units.named(filter(None, (units.step(*own, old, new) for own in moved)))
        columns = tuple(dict.fromkeys(units.columns[feature] for feature, _ in moved))
        time = iso(first_time(traces.times[edges.searchsorted(row) :]))
        changes.append(
            Change("inputs" if moved else "class_shares", row, time, columns, before, after, details)
        )
    return sorted(changes, key=lambda change: change.position)
