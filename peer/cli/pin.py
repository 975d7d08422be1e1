"""`driftpeer pin`"""

from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options

if TYPE_CHECKING:
    from peer.client import Client


@click.command("pin")
@click.argument("version")
@connection_options
def command(client: "Client", version: str) -> None:
    """Make a peer serve one of its versions until `unpin`, while learning goes on.

    \b
    Example:
      driftpeer pin 9f3c2a61d07b44e8 --state state
    """
    client.pin(version)
    click.echo(f"This peer serves {version} until `driftpeer unpin`.")
