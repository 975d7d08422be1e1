"""`driftpeer quality`"""

from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json, print_table
from peer.cli.tables import note

if TYPE_CHECKING:
    from peer.client import Client


@click.command("quality")
@json_option
@connection_options
def command(client: "Client", as_json: bool) -> None:
    """Compare the site's model, the shared one and what the site would have had alone.

    Each is scored on the site's latest labelled rows, before it learned them.

    \b
    Example:
      driftpeer quality --state state
    """
    answer = client.quality()
    if as_json:
        return print_json(answer)
    names = ("site", "shared", "alone")
    models = [answer[name] for name in names]
    figures = [figure for figure in models[0] if figure != "recall"]
    rows = [(figure.replace("_", " "), *(model[figure] for model in models)) for figure in figures]
    rows += [
        (f"recall of {name}", *(model["recall"][name] for model in models))
        for name in models[0].get("recall", ())
    ]
    print_table(("", *map(str.upper, names)), rows)
    if not answer["site"]["rows"]:
        note("No rows are scored yet. Only those that are fed once the peer has a model can be.")
