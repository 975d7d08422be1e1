"""`driftpeer versions`"""

from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json, print_table, short_time

if TYPE_CHECKING:
    from peer.client import Client


@click.command("versions")
@json_option
@connection_options
def command(client: "Client", as_json: bool) -> None:
    """List the model versions that a peer keeps, the oldest first.

    \b
    Example:
      driftpeer versions --state state
    """
    answer = client.versions()
    if as_json:
        return print_json(answer)
    marks = {answer["serving"]: "serving", answer["pinned"]: "pinned"}
    print_table(
        ("VERSION", "SINCE (UTC)", "ROWS", ""),
        (
            (v["version"], short_time(v["time"]), v["age"], marks.get(v["version"], ""))
            for v in answer["versions"]
        ),
    )
