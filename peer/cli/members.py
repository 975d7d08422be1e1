"""`driftpeer members`"""

import json
from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options

if TYPE_CHECKING:
    from peer.client import Client


@click.command("members")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@connection_options
def command(client: "Client", as_json: bool) -> None:
    """List the peers in a peer's view. In a large cluster that is a changing sample of 20.

    \b
    Example:
      driftpeer members --url http://127.0.0.1:8470
    """
    members = [{"id": member.id, "address": member.address, "age": member.age} for member in client.members()]
    if as_json:
        click.echo(json.dumps({"members": members}))
    elif not members:
        click.echo("No other peer is in view; `driftpeer status` says why.", err=True)
    else:
        width = max(len(str(member["address"])) for member in members)
        click.echo(f"{'ID':<16}  {'ADDRESS':<{width}}  AGE (CYCLES)")
        for member in members:
            click.echo(f"{member['id']:<16}  {member['address']:<{width}}  {member['age']:.1f}")
