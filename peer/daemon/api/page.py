"""The status page. It has no script, and reloads itself."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from peer.schema.columns import Schema

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}

STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem } h2 { font-size: 1rem; margin-bottom: .3rem }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); gap: 0 3rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
td { border-top: 1px solid #8884; padding: .2rem 0 } td + td { text-align: right; padding-left: 1rem }
.good, .bad { border-left: .3rem solid #2a8; background: #2a82; padding: .5rem .8rem }
.bad { border-color: #d62; background: #d622 }
footer { margin-top: 2rem }
"""


def _section(title: str, rows: Iterable[Sequence[object]]) -> str:
    """Rows whose value is None are left out."""
    lines = [
        "".join(f"<td>{escape(f'{cell:,}' if isinstance(cell, int) else str(cell))}</td>" for cell in row)
        for row in rows
        if row[-1] is not None
    ]
    table = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<section><h2>{title}</h2>{f'<table>{table}</table>' if table else 'None'}</section>"


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def render(status: Mapping[str, Any], members: Sequence[Mapping[str, Any]], schema: Schema) -> str:
    model = status["model"]
    problems = list(status["diagnosis"])
    if model is None:
        problems.append("No trained model yet, so predictions are refused.")
    banner = "".join(f'<p class="bad">{escape(problem)}</p>' for problem in problems)
    learning = [
        ("Method", status["method"]),
        ("Predicts", f"{schema.label} ({len(schema.classes)} classes)"),
        ("Columns", len(schema.columns)),
        ("Model age, in rows", model and model["age"]),
        ("Network error", _percent(status["network_error"])),
        ("Drifts seen", status["drifts"]),
        ("Rows accepted", status["rows_accepted"]),
        ("Rows waiting to be shared", status["rows_waiting"]),
        ("Rows held", status["rows_held"]),
        ("Live accuracy", _percent(status["live_accuracy"])),
        ("Rows awaiting a label", status["pending_rows"]),
    ]
    gossip = [
        ("Cycles", status["cycles"]),
        ("Cycles missed", status["cycles_missed"]),
        ("Peers in view", status["view_size"]),
        ("Peers, estimated", status["peers_estimate"]),
        ("Messages sent", status["messages_sent"]),
        ("Messages received", status["messages_received"]),
        ("Bytes sent", status["bytes_sent"]),
    ]
    view = [(member["id"], member["address"], f"age {member['age']:.0f}") for member in members]
    name = f"driftpeer {escape(status['id'])}"
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="refresh" content="5"><title>{name}</title><style>{STYLE}</style>
<h1>{name}</h1>{banner or '<p class="good">Serving predictions.</p>'}
<main>{_section("Learning", learning)}{_section("Gossip", gossip)}{_section("View", view)}
{_section("Messages dropped", status["rejected"].items())}</main>
<footer><a href="v1/status">status</a> · <a href="metrics">metrics</a> ·
<a href="openapi.json">API</a></footer>
</html>"""
