"""What a model makes of each column: overall, and compared with an earlier model."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from peer.learning.explain import split_score, unit
from peer.learning.model import Floats, Labels, Model, squash
from peer.schema.columns import Column, Schema
from peer.schema.feature_map import take_inputs

FEWEST_ROWS = 20  # with fewer, rows that are typical of the schema stand in
LEVELS = np.linspace(0.01, 0.99, 13)  # the quantiles at which a number's curve is drawn
NAMED_CHANGES = 5
NOTABLE = 0.4  # of the largest change: a smaller one is not named
ONE_WAY = 0.4  # of a column's change: if its curve shows less, the change is one of interactions


class _Effort(NamedTuple):
    cells: int  # rows times outputs times terms, of the contributions that are measured
    rows: int  # that a curve is the mean over


THOROUGH, BRIEF = _Effort(2**22, 200), _Effort(2**18, 32)  # for a thread, and for the event loop


class _Probes(NamedTuple):
    """Values that span a column. Each gives one feature a level, and the others of its group 0."""

    values: list[Any]
    features: Labels
    levels: Floats
    shares: Floats  # how common each is


class _Outputs(NamedTuple):
    """How a model's outputs are read, so that a rare class's noisy weights do not swamp the others'."""

    contrasts: Floats  # each gives a class's score less the mean of the others', weighted by their shares
    stakes: Floats  # how much each counts: the change of its probability for a change of that score

    @classmethod
    def of(cls, rows: Floats, *models: Model) -> Self:
        """A class's share is its mean probability."""
        if len(models[0].weights) == 1:
            return cls(np.ones((1, 1)), np.ones(1))
        shares = np.mean([model.probabilities(rows).mean(axis=0) for model in models], axis=0) + 1e-12
        own = np.eye(len(shares))
        others = (1 - own) * shares
        stakes = shares * others.sum(axis=1)
        return cls(own - others / others.sum(axis=1, keepdims=True), stakes / stakes.sum())

    def contrasted(self, model: Model) -> Model:
        return replace(model, weights=self.contrasts @ model.weights)


def overview(model: Model, schema: Schema, features: Floats) -> list[dict[str, Any]]:
    """Each column's partial dependence, and its importance: its contribution's mean absolute deviation."""
    rows = _rows(model, schema, features, THOROUGH)
    outputs = _Outputs.of(rows, model)
    model = outputs.contrasted(model)
    spreads = [np.abs(terms).mean(axis=0) for terms in _deviations(model, schema, rows, THOROUGH)]
    dependence, described = _Dependence(model, schema, _spaced(rows, THOROUGH.rows)), []
    for column, start, importance in zip(
        schema.columns, schema.starts, outputs.stakes @ spreads, strict=True
    ):
        probes = _probes(column, start, rows)
        curves = dependence.curves(column, start, probes)
        described.append(
            {
                "name": column.name,
                "kind": column.kind,
                "importance": float(importance),
                "values": probes.values,
                "curves": dict(zip(_names(schema), curves.tolist(), strict=True)),
            }
        )
    return sorted(described, key=lambda column: -column["importance"])


def changes(before: Model, after: Model, schema: Schema, features: Floats) -> list[dict[str, Any]]:
    """The columns whose effect differs most: which way that of a value has moved, or that of high numbers."""
    rows = _rows(after, schema, features, BRIEF)
    outputs = _Outputs.of(rows, before, after)
    models, scales = list(map(outputs.contrasted, (before, after))), np.sqrt(outputs.stakes)[:, None]
    terms = max(model.weights.shape[1] for model in models)
    both = np.array([list(_deviations(model, schema, rows, BRIEF, terms)) for model in models])
    both *= scales[:, None]
    # A young classifier is less sure of everything, which is no change of the rule.
    norms = np.ones(2) if schema.target else np.sqrt(np.square(both).mean(axis=2).sum(axis=(1, 2)) + 1e-12)
    sizes = np.sqrt(np.square(both[1] / norms[1] - both[0] / norms[0]).mean(axis=1).sum(axis=0))
    rows_of_curves, largest = _spaced(rows, BRIEF.rows), sizes.max()
    if schema.target:  # where it has only moved to another level, no column is at fault
        largest = max(largest, unit(schema) * abs((after.scores(rows) - before.scores(rows)).mean()))
    dependences, found = [_Dependence(model, schema, rows_of_curves) for model in models], []
    for at in np.argsort(-sizes, kind="stable")[:NAMED_CHANGES]:
        if sizes[at] > NOTABLE * largest:
            column, start = schema.columns[at], schema.starts[at]
            probes = _probes(column, start, rows)
            curves = scales * np.array([one.curves(column, start, probes) for one in dependences])
            found.append(_change(schema, column, probes, curves / norms[:, None, None], sizes[at]))
    return found


def _change(schema: Schema, column: Column, probes: _Probes, curves: Floats, size: float) -> dict[str, Any]:
    old, new = curves - (curves @ probes.shares)[..., None]
    step = new - old
    if column.kind not in ("number", "boolean"):
        output, at = np.unravel_index(((np.abs(step) + 1e-9 * step) * probes.shares).argmax(), step.shape)
    else:
        output, at = np.abs(step[:, -1]).argmax(), np.intp(-1)
    shown = np.sqrt((np.square(step) @ probes.shares).sum() * len(column.groups))
    one_way = column.kind == "text" or shown >= ONE_WAY * size  # a text has many words, and a probe one
    return {
        "column": column.name,
        "value": probes.values[at] if one_way and column.kind != "number" else None,
        "class": None if schema.target else _names(schema)[output],
        "direction": ("up" if step[output, at] > 0 else "down") if one_way else "mixed",
        "reversed": bool(one_way and old[output, at] * new[output, at] < -0.1 * step[output, at] ** 2),
    }


class _Dependence:
    """Partial dependence (Friedman, 2001) on some rows. A probe costs only the functions that it moves."""

    def __init__(self, model: Model, schema: Schema, rows: Floats) -> None:
        self._model, self._map, self._weights = model, model.feature_map, unit(schema) * model.weights
        scaled = model.scaled(rows)
        self._inputs = take_inputs(self._map.used, squash(scaled), scaled, float)
        self._sums = self._map.padded @ self._inputs  # the ramps, before they are clipped
        self._center = np.zeros(model.width) if model.center is None else model.center
        self._scale = np.ones(model.width) if model.scale is None else model.scale
        self._in_map = np.isin(np.arange(model.width), self._map.used % model.width)
        self._off = squash(-self._center / self._scale)

    def curves(self, column: Column, start: int, probes: _Probes) -> Floats:
        """(outputs, probes): the mean score at each probe, less that at the reference row's cell."""
        features, parts = probes.features, []
        steps = squash((probes.levels - self._center[features]) / self._scale[features]) - self._off[features]
        for first, end in pairwise(accumulate(column.groups, initial=start)):
            own = np.flatnonzero((first <= features) & (features < end))
            level = self._weights[:, first:end] @ self._off[first:end, None]
            linear = level + self._weights[:, features[own]] * steps[own]
            if self._in_map[first:end].any():
                linear += self._of_functions(first, end, features[own], steps[own])
            parts.append(linear)
        return np.hstack(parts)

    def _of_functions(self, first: int, end: int, features: Labels, steps: Floats) -> Floats:
        feature_map, width = self._map, self._model.width
        own = np.flatnonzero((first <= feature_map.used % width) & (feature_map.used % width < end))
        used, slopes = feature_map.used[own], feature_map.padded[:, own]
        moved = np.flatnonzero(np.count_nonzero(slopes, axis=1)[feature_map.lineage].any(axis=0))
        lineage, weights = feature_map.lineage[:, moved], self._weights[:, width + moved]
        reference = self._sums[lineage] - slopes[lineage] @ self._inputs[own]
        off = reference + (slopes @ np.where(used < width, self._off[used % width], 0))[lineage, None]
        at_off = _means(off)
        curves = np.repeat(weights @ (at_off - _means(reference))[:, None], len(features), axis=1)
        for probe in np.flatnonzero(np.isin(features, used)):
            shifts = slopes[lineage, used.searchsorted(features[probe])] * steps[probe]
            hit = np.flatnonzero(shifts.any(axis=0))
            curves[:, probe] += weights[:, hit] @ (_means(off[:, hit] + shifts[:, hit, None]) - at_off[hit])
        return curves


def _means(sums: Floats) -> Floats:
    """Each function's mean, from its ramps before clipping as (factors, functions, rows)."""
    return sums.clip(0, 1).prod(axis=0).mean(axis=1)


def _deviations(
    model: Model, schema: Schema, rows: Floats, effort: _Effort, terms: int = 0
) -> Iterator[Floats]:
    """For each output, the contributions to some of the rows, less their means."""
    outputs = len(model.weights)
    count = max(effort.cells // (outputs * (terms or model.weights.shape[1])), 8)
    order, step = np.random.default_rng(0).permutation(len(rows)), BRIEF.cells // model.weights.shape[1] + 1
    for output in range(outputs):
        own = np.roll(order, output * count)[:count]
        parts = (rows[own[at : at + step]] for at in range(0, len(own), step))
        found = np.concatenate([split_score(model, schema, part, model.weights[[output]]) for part in parts])
        yield found - found.mean(axis=0)


def _names(schema: Schema) -> tuple[str, ...]:
    """What each of the model's scores is for."""
    return schema.classes[-schema.outputs :] or (schema.label,)


def _spaced(rows: Floats, most: int) -> Floats:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


def _rows(model: Model, schema: Schema, features: Floats, effort: _Effort) -> Floats:
    """Some of the rows `features`. If they are few, rows with bell curves and evenly drawn values."""
    count = min(max(effort.cells // (4 * schema.width), 64), 2_000)
    if len(features) >= FEWEST_ROWS:
        return np.array(_spaced(features, count), float)
    rng, rows = np.random.default_rng(0), np.zeros((count, schema.width))
    for column, start in zip(schema.columns, schema.starts, strict=True):
        if column.kind == "number":
            rows[:, start] = rng.normal(size=count)
            if model.center is not None and model.scale is not None:
                rows[:, start] = model.center[start] + model.scale[start] * rows[:, start]
        elif column.kind == "boolean":
            rows[:, start] = rng.integers(2, size=count)
        else:
            for first, end in pairwise(accumulate(column.groups, initial=start)):
                rows[
                    np.arange(count), first + rng.integers(len(column.values) or end - first, size=count)
                ] = 1
    return rows


def _probes(column: Column, start: int, rows: Floats) -> _Probes:
    cells = rows[:, start : start + column.width]
    if column.kind == "number":
        known = np.sort(cells[~np.isnan(cells)])
        values = _grid(column, known if len(known) else np.zeros(1))
        levels = (values - column.center) / column.scale
        counts = np.bincount(((levels[1:] + levels[:-1]) / 2).searchsorted(known), minlength=len(levels))
        return _Probes(values.tolist(), np.full(len(levels), start), levels, _shares(counts))
    if column.kind == "boolean":
        counts = np.bincount(cells[:, 0] != 0, minlength=2)
        return _Probes([False, True], np.full(2, start), np.arange(2.0), _shares(counts))
    names = [name.removeprefix(f"{column.name}=") for name in column.feature_names]
    return _Probes(names, start + np.arange(len(names)), np.ones(len(names)), _shares(cells.sum(axis=0)))


def _grid(column: Column, ordered: Floats) -> Floats:
    """Quantiles of the rows, which suit a skewed column, and of their distinct values, if most are 0."""
    parts = ordered, ordered[np.append(True, ordered[1:] > ordered[:-1])]
    chosen = column.scale * np.concatenate([part[(LEVELS * len(part)).astype(int)] for part in parts])
    digits = 5 - int(np.floor(np.log10(np.abs(chosen).max() or column.scale)))  # rows are kept as float32
    return np.array(sorted({round(value, digits) for value in (column.center + chosen).tolist()}))


def _shares(counts: Floats | Labels) -> Floats:
    smoothed = counts + 1 / len(counts)
    return smoothed / smoothed.sum()
