"""A scan's folder: one self-contained HTML page, the result as JSON, and a model for each concept."""

import json
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from peer.learning.modelfile import dump_model
from peer.scan import narrative, plots
from peer.scan.result import Result

DETAILED = 24  # changes that get plots and conditions: the latest drifts first, then the largest shifts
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
        opening=_items(narrative.opening(result)),
        notes=_items(result.notes),
        chart=plots.error_chart(result, colours),
        changes=_changes(result),
        unless_changes="" if result.changes else " hidden",
        headings="".join(f"<th>{heading}</th>" for heading in (*result.headings(), "Model")),
        rows="\n".join(rows),
        unless_models="" if result.models else " hidden",
    )


def _changes(result: Result) -> str:
    ranked = sorted(
        result.changes,
        key=lambda own: (-own.position, 0.0) if own.kind == "rule" else (0, -narrative.weight(own)),
    )
    detailed, articles = set(map(id, ranked[:DETAILED])), []
    for change in result.changes:
        lines, figures = narrative.facts(result.traces, change), ""
        if id(change) in detailed:
            lines += narrative.conditions(result.traces, change)
            figures = plots.change_plots(result.traces, change)
        heading = escape(f"{narrative.KINDS[change.kind]} {narrative.when(change)}")
        before, after = change.before, change.after
        compared = (
            f"Rows {before.start:,} to {before.stop - 1:,} against {after.start:,} to {after.stop - 1:,}"
        )
        articles.append(
            f'<article class="{change.kind}"><h3>{heading} <small>{compared}</small></h3>'
            f'<ul>{_items(lines)}</ul><div class="plots">{figures}</div></article>'
        )
    return "\n".join(articles)


def _items(lines: list[str]) -> str:
    return "".join(f"<li>{escape(line)}</li>" for line in lines)
