"""In what conditions a class's share changed: subgroup discovery over pairs of thresholds on two columns."""

from typing import NamedTuple

import numpy as np

from peer.drift.expansion import screen
from peer.learning.model import Floats
from peer.scan.bayes import Cells
from peer.scan.changes import Traces
from peer.scan.findings import Change

MAX_ROWS = 1200  # on each side of the change
MAX_FEATURES = 8
QUANTILES = np.array([0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 0.85, 0.9, 0.95])
CLEAR = 5.0  # standard errors, as the best of thousands of subgroups is taken
SIMPLER = 0.85  # one condition is given if it scores this share of what the best two do


class Condition(NamedTuple):
    feature: int
    above: bool
    threshold: float  # in the column's units


class Subgroup(NamedTuple):
    conditions: list[Condition]
    sizes: tuple[float, float]  # its share of the rows, before and after
    rates: tuple[float, float]  # the class's share within it


def find_subgroup(traces: Traces, change: Change, name: str) -> Subgroup | None:
    """For a drift, where the share of class `name` differs most; for a shift, where its extra rows are."""
    sides = [traces.sample.between(period.start, period.stop) for period in (change.before, change.after)]
    parts = [np.linspace(0, len(labels) - 1, min(MAX_ROWS, len(labels))).astype(int) for _, labels in sides]
    if not all(map(len, parts)):
        return None
    cells = np.concatenate([own[0][part] for own, part in zip(sides, parts, strict=True)])
    member = np.concatenate(
        [own[1][part] for own, part in zip(sides, parts, strict=True)]
    ) == traces.classes.index(name)
    conditions, met = _candidates(traces, change, cells, member)
    halves = np.s_[: len(parts[0]), len(parts[0]) :]
    # Entry (i, j) counts the rows that meet both conditions, so the diagonal is for one alone.
    rows = np.array([met[half].T @ met[half] for half in halves], float)
    hits = np.array([(own := met[half][member[half]]).T @ own for half in halves], float)
    rates = hits / np.maximum(rows, 1)
    if change.kind == "rule":
        pooled = (hits.sum(axis=0) + 1) / (rows.sum(axis=0) + 2)
        scores = np.abs(rates[1] - rates[0]) * np.sqrt(
            rows.prod(axis=0) / (rows.sum(axis=0) + 1) / (pooled - pooled**2)
        )
    else:
        overall = [member[half].mean() for half in halves]
        high = int(np.argmax(overall))
        scores = (rates[high] - overall[high]) * np.sqrt(
            rows[high] / (overall[high] - overall[high] ** 2 + 1e-9)
        )
        extra = hits[high] / len(parts[high]) - hits[1 - high] / len(parts[1 - high])
        scores *= extra > abs(overall[1] - overall[0]) / 2  # it must hold most of the rise
    if scores.max(initial=0) < CLEAR:
        return None
    first, second = divmod(int(scores.argmax()), len(scores))
    if scores.diagonal().max() > SIMPLER * scores.max():
        first = second = int(scores.diagonal().argmax())
    before, after = rows[:, first, second] / list(map(len, parts))
    chosen = [conditions[index] for index in sorted({first, second})]
    return Subgroup(chosen, (before, after), (rates[0, first, second], rates[1, first, second]))


def _candidates(
    traces: Traces, change: Change, cells: Cells, member: Floats
) -> tuple[list[Condition], Cells]:
    """Conditions on the change's own columns, then on those that bear on the class; and who meets each."""
    units = traces.units
    named = [at for at, column in enumerate(units.columns) if column in change.columns]
    features = list(dict.fromkeys([*named[:MAX_FEATURES], *screen(cells, member * 1, MAX_FEATURES).tolist()]))
    conditions, met = [], [np.empty((0, len(cells)), bool)]
    for feature in features:
        values = units.values(cells, feature)
        ordered = np.sort(values[~np.isnan(values)])
        cuts = np.unique(ordered[(QUANTILES * len(ordered)).astype(int)]) if len(ordered) else ordered
        cuts = cuts[cuts < ordered[-1:]]
        conditions += [Condition(feature, above, cut) for above in (True, False) for cut in cuts.tolist()]
        met += [values > cuts[:, None], values <= cuts[:, None]]
    return conditions, np.concatenate(met).T.astype(np.float32)
