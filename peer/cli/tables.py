"""What the commands that read a table share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def table_options(command: Command) -> Command:
    """Adds `encoding` and `decimal`, for `open_table`."""
    decimal = click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, where the file leaves it in doubt.",
    )
    encoding = click.option("--encoding", metavar="NAME", help="The file's encoding, if it is not UTF-8.")
    return encoding(decimal(command))
