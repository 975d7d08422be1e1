"""`driftpeer forget`"""

import sys
from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json
from peer.cli.tables import note

if TYPE_CHECKING:
    from peer.client import Client


@click.command("forget")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@json_option
@connection_options
def command(client: "Client", ids: tuple[str, ...], as_json: bool) -> None:
    """Erase rows from a peer's disk now, and from every site's model soon after.

    Run it at the site that has the rows. With - it reads ids from stdin, one a line.

    \b
    Example:
      driftpeer forget patient-17 patient-204 --state state
    """
    from peer.schema.names import listing

    if ids == ("-",):
        ids = tuple(filter(None, map(str.strip, sys.stdin)))
    answer = client.forget(ids)
    if answer.warning:
        note(f"Warning: {answer.warning}.")
    if as_json:
        return print_json({"forgotten": answer.forgotten, "unknown": answer.unknown})
    click.echo(f"The peer forgot {answer.forgotten:,} row{'s' * (answer.forgotten != 1)}.")
    if answer.unknown:
        note(f"It has no row with the id {listing(map(str, answer.unknown))}.")
        note("Only the site that was fed a row can forget it. Give each id exactly, with spaces between ids.")
