"""The report's charts, as inline SVG."""

from collections.abc import Callable
from html import escape

import numpy as np

from peer.learning.model import Floats
from peer.scan.changes import Traces
from peer.scan.findings import Change
from peer.scan.narrative import class_name, focus, number, percent
from peer.scan.result import Result
from peer.scan.timeline import ERRORS, SCORED, TARGETS, Sums
from peer.scan.times import iso

WIDTH, HEIGHT, LEFT, TOP, BOTTOM, RIGHT = 960, 240, 48, 24, 40, 36  # of the chart and its margins
SMALL_WIDTH, SMALL_HEIGHT, SMALL_LEFT = 300, 100, 52
POINTS, SMALL_POINTS, GROUPS = 150, 40, 8  # on a curve, at most
POINT_ROWS = 100  # the fewest that one of them averages, unless the history is short
GROUP_ROWS = 10
PLOTTED_COLUMNS = 2


def error_chart(result: Result, colours: dict[str, str]) -> str:
    rows, sums = _pooled(result.traces, 0, result.rows, POINTS)
    scored = sums.count(SCORED) > 0
    rows, errors = rows[scored], sums.count(ERRORS)[scored] / sums.count(SCORED)[scored]
    top = _ticks(max([*errors, 0.01]), 4, past=True)
    floor = HEIGHT - BOTTOM

    def x(row: float) -> float:
        return round(float(LEFT + (WIDTH - LEFT - RIGHT) * row / result.rows), 2)

    def y(error: float) -> float:
        return round(float(floor - (floor - TOP) * error / top[-1]), 2)

    parts = []
    for segment in result.segments:
        left, right = x(segment.start), x(segment.stop)
        tip = f"{segment.concept}: rows {segment.start:,} to {segment.stop - 1:,}, error {segment.error:.1%}"
        box = f'x="{left}" y="{TOP}" width="{right - left:.2f}" height="{floor - TOP}"'
        parts.append(f'<rect class="{colours[segment.concept]}" {box}><title>{tip}</title></rect>')
        if right - left > 10 * len(segment.concept) + 2:
            parts.append(_text((left + right) / 2, TOP - 8, segment.concept, "name"))
    for error in top:
        parts.append(f'<path class="grid" d="M{LEFT} {y(error)}H{WIDTH - RIGHT}"/>')
        parts.append(_text(LEFT - 6, y(error) + 4, f"{100 * error:.3g}%", "left"))
    for row in _ticks(max(result.rows, 6), 6, past=False):
        parts += [
            _text(x(row), floor + 18, f"row {row:,.0f}"),
            _text(x(row), floor + 34, _date(result.traces, row)),
        ]
    if len(result.shifts) <= POINTS // 3:  # more would hide the curve
        marks = "".join(f"M{x(own.position)} {TOP}V{floor}" for own in result.shifts)
        parts.append(f'<path class="mark" d="{marks}"/>')
    points = " ".join(f"{x(row)},{y(error)}" for row, error in zip(rows, errors, strict=True))
    parts.append(f'<polyline points="{points}"/>')
    return _svg(WIDTH, HEIGHT, "Error by row", parts)


def change_plots(traces: Traces, change: Change) -> str:
    """The outcome around a change; then its columns over time or, for a drift, the outcome against them."""
    units, name = traces.units, focus(traces, change)
    label, subject = traces.classes.index(name), f"Share of {class_name(traces, name)}"
    rows, sums = _pooled(traces, change.before.start, change.after.stop, SMALL_POINTS)
    ends = [_date(traces, row) or f"row {row:,}" for row in (change.before.start, change.after.stop)]

    def over_time(title: str, values: Floats, shares: bool) -> str:
        later = rows >= change.position
        return _small(
            title, [(rows[side], values[side]) for side in (~later, later)], shares, lambda *_: ends
        )

    with np.errstate(invalid="ignore"):
        outcome = (sums.count(TARGETS) if traces.numeric else sums.classes[:, label]) / sums.classes.sum(
            axis=1
        )
    plots = [
        over_time(f"Mean of {units.schema.label}" if traces.numeric else subject, outcome, not traces.numeric)
    ]
    details = {own.column: own for own in change.details}
    for column in change.columns[:PLOTTED_COLUMNS]:
        own, names = details.get(column), units.names
        feature = names.index(own.feature) if own else units.columns.index(column)
        if change.kind == "rule":
            lines = [
                _rates(traces, side.start, side.stop, feature, label)
                for side in (change.before, change.after)
            ]
            plots.append(_small(f"{subject}, by {names[feature]}", lines, True, _range))
        elif own:
            values = units.measure(sums, feature, own.measure)
            plots.append(
                over_time(f"{own.feature}: {own.measure}", values, own.measure in ("share", "empty"))
            )
    return "".join(plots)


def _pooled(traces: Traces, start: int, stop: int, most: int) -> tuple[Floats, Sums]:
    """The middle row and the sums of each of some runs of bins."""
    first, last = traces.edges.searchsorted(start, "right") - 1, traces.edges.searchsorted(stop)
    points = min(most, int(last - first), max(10, (stop - start) // POINT_ROWS))
    cuts = np.arange(points) * (last - first) // points
    edges = traces.edges[np.append(first + cuts, last)]
    return (edges[:-1] + edges[1:]) / 2, Sums(
        np.add.reduceat(traces.bins.flat[first:last], cuts), traces.bins.width
    )


def _rates(traces: Traces, start: int, stop: int, feature: int, label: int) -> tuple[Floats, Floats]:
    """A feature's mean and a class's share, in groups of sampled rows by that feature's quantiles."""
    cells, labels = traces.sample.between(start, stop)
    values = traces.units.values(cells, feature)
    values, labels = values[~np.isnan(values)], labels[~np.isnan(values)]
    groups = np.unique(np.sort(values)[:: max(GROUP_ROWS, len(values) // GROUPS + 1)]).searchsorted(
        values, "right"
    )
    rows = np.bincount(groups)
    means, shares = (np.bincount(groups, own)[rows > 0] / rows[rows > 0] for own in (values, labels == label))
    return means, shares


def _small(
    title: str, lines: list[tuple[Floats, Floats]], shares: bool, ends: Callable[[float, float], list[str]]
) -> str:
    """A line for before and one for after. `ends` labels the horizontal axis from its range."""
    lines = [(xs[~np.isnan(ys)], ys[~np.isnan(ys)]) for xs, ys in lines]
    all_x, all_y = map(np.concatenate, zip(*lines, strict=True))
    if len(all_x) < 2:
        return ""
    left, right, low, high = all_x.min(), all_x.max(), 0 if shares else all_y.min(), all_y.max()
    top, floor = 8, SMALL_HEIGHT - 20
    parts = [f'<path class="grid" d="M{SMALL_LEFT} {top}H{SMALL_WIDTH}M{SMALL_LEFT} {floor}H{SMALL_WIDTH}"/>']
    for side, (xs, ys) in zip(("before", "after"), lines, strict=True):
        places = (
            np.interp(xs, (left, right), (SMALL_LEFT, SMALL_WIDTH - 2)),
            np.interp(ys, (low, high), (floor, top)),
        )
        if len(xs):
            parts.append(f'<path class="{side}" d="M{"L".join(map("{:.1f} {:.1f}".format, *places))}h0"/>')
    for height, text in zip(
        (floor, top), map(percent, (low, high)) if shares else _range(low, high), strict=True
    ):
        parts.append(_text(SMALL_LEFT - 5, height + 4, text, "left"))
    for place, text, style in zip(
        (SMALL_LEFT, SMALL_WIDTH), ends(left, right), ("right", "left"), strict=True
    ):
        parts.append(_text(place, SMALL_HEIGHT - 4, text, style))
    drawing = _svg(SMALL_WIDTH, SMALL_HEIGHT, title, parts)
    return f"<figure><figcaption>{escape(title)}</figcaption>{drawing}</figure>"


def _range(low: float, high: float) -> list[str]:
    return [number(own, high - low) for own in (low, high)]


def _date(traces: Traces, row: float) -> str:
    return (iso(traces.times[traces.edges[:-1].searchsorted(row, "right") - 1]) or "")[:10]


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}">{escape(text)}</text>'


def _svg(width: int, height: int, title: str, parts: list[str]) -> str:
    return (
        f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'
    )


def _ticks(limit: float, count: int, past: bool) -> list[float]:
    """Round values from 0, about `count` steps apart, up to `limit` or just `past` it."""
    unit = 10 ** np.floor(np.log10(limit / count))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size * count >= limit * 0.75)
    return [step * index for index in range(int(np.ceil(limit / step) if past else limit // step) + 1)]
