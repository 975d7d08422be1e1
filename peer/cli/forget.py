"""`driftpeer forget`"""

import csv
from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json
from peer.cli.tables import note

if TYPE_CHECKING:
    from peer.client import Client


@click.command("forget")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--strict", is_flag=True, help="Exit with 1 if this site does not have one of the ids.")
@json_option
@connection_options
def command(client: "Client", ids: tuple[str, ...], strict: bool, as_json: bool) -> None:
    """Erase rows from a peer's disk now, and from every site's model soon after.

    Run it at the site that has the rows. With - it reads ids from stdin, one a line.

    \b
    Example:
      driftpeer forget patient-17 patient-204 --state state
    """
    from peer.schema.names import listing

    distinct = list(dict.fromkeys(_read_ids() if ids == ("-",) else ids))
    if not distinct:
        note("Warning: stdin holds no ids.")
    answer = client.forget(distinct)
    if answer.warning:
        note(f"Warning: {answer.warning}.")
    if as_json:
        print_json({"forgotten": answer.forgotten, "unknown": answer.unknown})
    else:
        click.echo(f"The peer forgot {answer.forgotten:,} row{'s' * (answer.forgotten != 1)}.")
    if answer.unknown:
        note(
            f"Warning: this site does not have {len(answer.unknown):,} of the {len(distinct):,} "
            f"id{'s' * (len(distinct) != 1)} given: {listing(map(str, answer.unknown))}.\n"
            "Ids are per site. Only the site that was fed a row can forget it.\n"
            "Unless these were forgotten before, check their spelling and try the other sites."
        )
        if strict:
            click.get_current_context().exit(1)


def _read_ids() -> list[str]:
    """The ids on stdin, one a line, bare or quoted as in CSV."""
    with click.open_file("-", encoding="utf-8-sig") as lines:
        try:
            # A comma is part of the id: taking each cell for one could erase other rows.
            ids = [",".join(cells).strip() for cells in csv.reader(map(str.strip, lines), strict=True)]
        except UnicodeDecodeError:
            raise ValueError("the ids on stdin are not UTF-8 text; save them as UTF-8") from None
        except csv.Error as error:
            raise ValueError(f"cannot read the ids on stdin: {error}; check their quotes") from None
    return list(filter(None, ids))
