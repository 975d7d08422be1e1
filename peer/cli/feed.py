"""`driftpeer feed`: send a table's labelled rows to a peer."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from peer.cli.connection import PATIENCE, waiting_connection_options
from peer.cli.flags import TABLE
from peer.cli.progress import progress
from peer.cli.tables import Reading, Skipped, kinds_for, note, peer_schema, skip_option, table_options

if TYPE_CHECKING:
    from peer.client import Client


@click.command("feed")
@click.argument("file", type=TABLE)
@click.option(
    "--rate", type=click.FloatRange(1e-6, 1e9), metavar="ROWS_PER_S", help="Send no faster than this."
)
@click.option("--again", is_flag=True, help="Send every row, also those that this peer has had.")
@click.option("--skip", type=click.IntRange(0), metavar="N", help="Start after the first N good rows.")
@skip_option
@table_options
@waiting_connection_options
def command(
    client: "Client",
    file: str,
    rate: float | None,
    again: bool,
    skip: int | None,
    skip_bad: bool,
    reading: Reading,
) -> None:
    """Send the labelled rows of FILE (- for stdin) to a peer, which keeps them to itself.

    Run it again after an interruption, a bad row or an append, and it sends only what is left.

    \b
    Example:
      driftpeer feed orders.csv --state state --rate 100
    """
    from concurrent.futures import ThreadPoolExecutor

    from peer.cli.bookmark import bookmark_path, load_bookmark
    from peer.cli.feeding import Feed, read_ahead, unless_growing
    from peer.cli.screening import good_rows
    from peer.data.table import open_table

    if rate is not None and math.isnan(rate):  # which is in every range
        raise click.BadParameter("nan is not a rate", param_hint="'--rate'")
    schema, peer_id = peer_schema(client), client.status()["id"]
    client.patience = PATIENCE
    skipped = Skipped()
    with ExitStack() as stack:
        table = stack.enter_context(open_table(file, [schema.label, *schema.names], **reading))
        rows = good_rows(table, schema, kinds_for(table, schema, labelled=True), skipped, skip_bad)
        path = None
        if file != "-" and (Path(file).is_file() or Path(file).is_dir()):
            path = stack.enter_context(bookmark_path(Path(file), peer_id))
            thread = ThreadPoolExecutor(1)
            stack.callback(thread.shutdown, cancel_futures=True)
            rows = unless_growing(read_ahead(rows, thread), table, Path(file), Path(file).stat().st_size)
        feed = Feed(client, rows, path, table.is_unended)
        try:
            with progress(f"Feeding {table.name}") as update:
                if skip is not None:
                    feed.skip(skip)
                elif path and not again:
                    feed.resume(load_bookmark(path), table.name, schema.id or None)
                feed.send(rate, lambda: update(table.fraction, f"{feed.passed + feed.sent:,} rows"))
        except (ValueError, OSError, KeyboardInterrupt):
            if done := feed.passed + feed.sent:
                if path:
                    how = f"Run this again{' without --again or --skip' * (again or skip is not None)}"
                else:
                    how = f"Give --skip {done}"
                doubt = f", and perhaps the next {feed.in_doubt:,}" if feed.in_doubt else ""
                note(f"The peer has the first {done:,} rows{doubt}. {how} to send the rest.")
            raise
        finally:
            skipped.report()
    if not feed.passed + feed.sent:
        raise ValueError(f"{table.name} has no labelled rows")
    before = f" It had the first {feed.passed:,} already; --again sends those too." if feed.passed else ""
    click.echo(f"The peer accepted {feed.sent:,} rows.{before}")
