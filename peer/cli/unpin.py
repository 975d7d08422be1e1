"""`driftpeer unpin`"""

from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options

if TYPE_CHECKING:
    from peer.client import Client


@click.command("unpin")
@connection_options
def command(client: "Client") -> None:
    """Make a peer serve its latest model again.

    \b
    Example:
      driftpeer unpin --state state
    """
    client.unpin()
    click.echo("This peer serves its latest model.")
