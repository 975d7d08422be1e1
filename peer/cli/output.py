"""How commands print what a peer lists."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(head), *(list(map(_cell, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def short_time(iso: str) -> str:
    return f"{iso[:10]} {iso[11:19]}"


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return (
            f"{value:,}"
            if isinstance(value, int)
            else f"{value:.2e}"
            if 0 < abs(value) < 1e-3
            else f"{value:.3f}"
        )
    text = "-" if value is None else str(value)
    return text if text.isprintable() else repr(text)  # another site's text must not steer the terminal
