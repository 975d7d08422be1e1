"""A progress bar on stderr, for terminals only."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Update(Protocol):
    def __call__(self, fraction: float | None, note: str = "") -> None:
        """`fraction` runs from 0 to 1, and is None while the end is unknown."""


@contextmanager
def progress(description: str) -> Iterator[Update]:
    if not sys.stderr.isatty():
        yield lambda fraction, note="": None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    text, note = (TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[note]}"))
    columns = (text, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), note)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None, note="")

        def update(fraction: float | None, note: str = "") -> None:
            bar.update(task, total=None if fraction is None else 1.0, completed=fraction, note=note)

        yield update
