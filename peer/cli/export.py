"""`driftpeer export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options

if TYPE_CHECKING:
    from peer.client import Client


@click.command()
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="The file to write. [default: stdout]"
)
@connection_options
def command(client: "Client", out: Path | None) -> None:
    """Write the model that a peer is serving, as JSON.

    The file holds the weights and the schema. `driftpeer run --model` starts a peer from it.

    \b
    Example:
      driftpeer export --state state --out model.json
    """
    model = client.model()  # first, so that a failure leaves an earlier export alone
    if out is None:
        click.echo(model.rstrip())
    else:
        out.write_bytes(model)
