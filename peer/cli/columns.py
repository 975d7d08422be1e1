"""`driftpeer columns`"""

from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from peer.client import Client


@click.command("columns")
@click.option(
    "--version", metavar="VERSION", help="One from `driftpeer versions`. [default: the serving one]"
)
@json_option
@connection_options
def command(client: "Client", version: str | None, as_json: bool) -> None:
    """List the columns by their importance to the model. --json adds each one's curve.

    \b
    Example:
      driftpeer columns --state state
    """
    columns = client.columns(version)
    if as_json:
        return print_json({"columns": columns})
    print_table(("COLUMN", "KIND", "IMPORTANCE"), ((c["name"], c["kind"], c["importance"]) for c in columns))
