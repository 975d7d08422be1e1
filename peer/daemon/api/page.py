"""The part of the console that needs no script: a peer's problems and counters."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from peer.schema.columns import Schema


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
    model, functions = status["model"], status["model_functions"]
    problems = list(status["diagnosis"])
    if model is None:
        problems.append("No trained model yet, so predictions are refused.")
    banner = "".join(f'<p class="bad">{escape(problem)}</p>' for problem in problems)
    if status["pinned"]:
        banner += (
            f'<p class="note">Serving the pinned version {status["pinned"]}, while learning goes on.</p>'
        )
    kind, error, accuracy = f"{len(schema.classes)} classes", "Network error", "Live accuracy"
    if schema.target:
        kind, error, accuracy = "a number", "Network's rows outside intervals", "Late labels within intervals"
    learning = [
        ("Method", status["method"]),
        ("Predicts", f"{schema.label} ({kind})"),
        ("Columns", len(schema.columns)),
        ("Model", model and (f"{functions:,} non-linear functions" if functions else "linear")),
        ("Model age, in rows", model and model["age"]),
        (error, _percent(status["network_error"])),
        ("Drifts seen", status["drifts"]),
        ("Rows accepted", status["rows_accepted"]),
        ("Rows waiting to be shared", status["rows_waiting"]),
        ("Rows held", status["rows_held"]),
        (accuracy, _percent(status["live_accuracy"])),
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
    return f"""<div id="banner">{banner or '<p class="good">Serving predictions.</p>'}</div>
<div id="counters">{_section("Learning", learning)}{_section("Gossip", gossip)}{_section("View", view)}
{_section("Messages dropped", status["rejected"].items())}</div>"""
