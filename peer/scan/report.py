"""A scan's folder: one self-contained HTML page, the result as JSON, and a model for each concept."""

import json
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from peer.learning.modelfile import dump_model
from peer.scan.result import HEADINGS, Result

WIDTH, HEIGHT, LEFT, TOP, BOTTOM, RIGHT = 960, 320, 48, 24, 40, 24  # of the chart and its margins
POINTS = 150  # on the error curve, at most
POINT_ROWS = 100  # the fewest that one of them averages, unless the history is short
COLOURS = 8  # as many as the page's style sheet has


def save(result: Result, folder: Path, title: str = "history") -> None:
    """Write report.html, scan.json, concept-A.json and so on, and latest.json: the last segment's model."""
    folder.mkdir(parents=True, exist_ok=True)
    if result.schema and result.models:
        latest = {"latest": result.models[result.segments[-1].concept]}
        for name, model in ({f"concept-{name}": own for name, own in result.models.items()} | latest).items():
            (folder / f"{name}.json").write_bytes(dump_model(model, result.schema))
    (folder / "scan.json").write_text(json.dumps(result.to_dict()) + "\n")
    (folder / "report.html").write_text(page(result, title), encoding="utf-8", errors="replace")


def page(result: Result, title: str) -> str:
    concepts = dict.fromkeys(segment.concept for segment in result.segments)
    colours = {concept: f"c{index % COLOURS}" for index, concept in enumerate(concepts)}
    rows = []
    for segment, (*numbers, concept, changed) in zip(result.segments, result.table(), strict=True):
        file = f"concept-{segment.concept}.json"
        link = f'<a href="{file}">{file}</a>' if result.models else ""
        cells = [*numbers, f'<i class="{colours[segment.concept]}"></i>{concept}', escape(changed), link]
        rows.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>")
    return Template(files("peer.scan").joinpath("report.html").read_text(encoding="utf-8")).substitute(
        title=escape(title),
        summary=escape(result.summary()),
        notes="".join(f"<li>{escape(note)}</li>" for note in result.notes),
        chart=_chart(result, colours),
        headings="".join(f"<th>{heading}</th>" for heading in (*HEADINGS, "Model")),
        rows="\n".join(rows),
        unless_models="" if result.models else " hidden",
    )


def _chart(result: Result, colours: dict[str, str]) -> str:
    rows, errors = _error_curve(result)
    top = _ticks(max([*errors, 0.01]), 4, past=True)
    floor = HEIGHT - BOTTOM

    def x(row: float) -> float:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * row / result.rows, 2)

    def y(error: float) -> float:
        return round(floor - (floor - TOP) * error / top[-1], 2)

    parts = []
    for segment in result.segments:
        left, right = x(segment.start), x(segment.stop)
        tip = f"{segment.concept}: rows {segment.start:,} to {segment.stop - 1:,}, error {segment.error:.1%}"
        box = f'x="{left}" y="{TOP}" width="{right - left:.2f}" height="{floor - TOP}"'
        parts.append(f'<rect class="{colours[segment.concept]}" {box}><title>{tip}</title></rect>')
        if right - left > 10 * len(segment.concept) + 2:
            parts.append(
                f'<text class="name" x="{(left + right) / 2:.1f}" y="{TOP - 8}">{segment.concept}</text>'
            )
    for error in top:
        parts.append(f'<path class="grid" d="M{LEFT} {y(error)}H{WIDTH - RIGHT}"/>')
        parts.append(f'<text class="left" x="{LEFT - 6}" y="{y(error) + 4}">{100 * error:.3g}%</text>')
    for row in _ticks(max(result.rows, 6), 6, past=False):
        parts.append(f'<text x="{x(row)}" y="{floor + 18}">{row:,.0f}</text>')
    parts.append(f'<text x="{x(result.rows / 2)}" y="{HEIGHT - 3}">row</text>')
    if len(result.drifts) <= POINTS // 3:  # more would hide the curve
        alarms = "".join(f"M{x(drift.detected_at)} {TOP}V{floor}" for drift in result.drifts)
        parts.append(f'<path class="alarm" d="{alarms}"/>')
    points = " ".join(f"{x(row)},{y(error)}" for row, error in zip(rows, errors, strict=True))
    parts.append(f'<polyline points="{points}"/>')
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Error by row">{"".join(parts)}</svg>'


def _error_curve(result: Result) -> tuple[list[float], list[float]]:
    """The middle row and the error of each of some runs of rows."""
    starts, scored, wrong = np.array(result.curve).T
    points = min(POINTS, len(starts), max(10, result.rows // POINT_ROWS))
    cuts = np.arange(points) * len(starts) // points
    scored, wrong = np.add.reduceat(scored, cuts), np.add.reduceat(wrong, cuts)
    edges = np.append(starts[cuts], result.rows)
    return ((edges[:-1] + edges[1:]) / 2)[scored > 0].tolist(), (
        wrong[scored > 0] / scored[scored > 0]
    ).tolist()


def _ticks(limit: float, count: int, past: bool) -> list[float]:
    """Round values from 0, about `count` steps apart, up to `limit` or just `past` it."""
    unit = 10 ** np.floor(np.log10(limit / count))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size * count >= limit * 0.75)
    return [step * index for index in range(int(np.ceil(limit / step) if past else limit // step) + 1)]
