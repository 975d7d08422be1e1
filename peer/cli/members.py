"""`driftpeer members`"""

from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from peer.client import Client


@click.command("members")
@json_option
@connection_options
def command(client: "Client", as_json: bool) -> None:
    """List the peers in a peer's view. In a large cluster that is a changing sample of 20.

    \b
    Example:
      driftpeer members --url http://127.0.0.1:8470
    """
    members = [{"id": member.id, "address": member.address, "age": member.age} for member in client.members()]
    if as_json:
        print_json({"members": members})
    elif not members:
        click.echo("No other peer is in view; `driftpeer status` says why.", err=True)
    else:
        print_table(
            ("ID", "ADDRESS", "AGE (CYCLES)"), ((m["id"], m["address"], f"{m['age']:.1f}") for m in members)
        )
