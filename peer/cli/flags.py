"""What the flags of several commands share."""

import os
from pathlib import Path
from typing import Any

import click


class _Named(click.Path):
    """Refuses "", which an unset shell variable gives, and which would mean the current folder."""

    def convert(
        self, value: str | os.PathLike[str], param: click.Parameter | None, ctx: click.Context | None
    ) -> Any:
        if value == "":
            self.fail("the path is empty", param, ctx)
        return super().convert(value, param, ctx)


FOLDER = _Named(file_okay=False, path_type=Path)
FILE = _Named(exists=True, dir_okay=False, path_type=Path)
TABLE = _Named(exists=True, allow_dash=True)


def option(name: str, **settings: Any) -> Any:
    """A flag that a DRIFTPEER_* variable can also set."""
    variable = "DRIFTPEER_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, show_default=True, **settings)
