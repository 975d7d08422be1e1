"""`driftpeer events`"""

from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json, print_table, short_time

if TYPE_CHECKING:
    from peer.client import Client


@click.command("events")
@json_option
@connection_options
def command(client: "Client", as_json: bool) -> None:
    """List the drifts, held rows, pins, exclusions and erasures that a peer has seen.

    \b
    Example:
      driftpeer events --state state
    """
    events = client.events()
    if as_json:
        return print_json({"events": events})
    print_table(
        ("TIME (UTC)", "EVENT", "SITES", "WHAT"),
        ((short_time(e["time"]), e["kind"], ", ".join(e["sites"]), e["text"]) for e in events),
    )
