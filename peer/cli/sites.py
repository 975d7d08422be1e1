"""`driftpeer sites`"""

from typing import TYPE_CHECKING, Any

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json, print_table, short_time

if TYPE_CHECKING:
    from peer.client import Client


@click.command("sites")
@click.argument("action", type=click.Choice(["exclude", "include", "release"]), required=False)
@click.argument("name", required=False)
@json_option
@connection_options
def command(client: "Client", action: str | None, name: str | None, as_json: bool) -> None:
    """List the cluster's sites, exclude or include one, or release this site's held rows.

    \b
    Examples:
      driftpeer sites --state state
      driftpeer sites exclude north --state state   # takes it out of the shared model, at every peer
      driftpeer sites include north --state state   # puts it back
      driftpeer sites release --state state         # shares this site's held rows after all
    """
    if action == "release":
        if name is not None:
            raise click.UsageError("release takes no name: run it at the site that holds the rows")
        released = client.release()
        answer: dict[str, Any] = {"released": released}
        text = f"Released {released:,} rows." if released else "This site holds no rows back."
    elif action:
        if name is None:
            raise click.UsageError(f"say which site to {action}; `driftpeer sites` lists them")
        (client.exclude if action == "exclude" else client.include)(name)
        answer = {"name": name, "excluded": action == "exclude"}
        text = f"The site {name!r} is {action}d, and the other peers will follow within a few cycles."
    else:
        return _list(client.sites(), as_json)
    print_json(answer) if as_json else click.echo(text)


def _list(sites: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        return print_json({"sites": sites})
    print_table(
        ("NAME", "STATE", "ROWS", "HELD", "UPDATED (UTC)", "ID", ""),
        (
            (
                s["name"],
                s["state"],
                s["rows"],
                s["held"],
                short_time(s["updated"]),
                s["id"],
                "this site" * s["self"],
            )
            for s in sites
        ),
    )
