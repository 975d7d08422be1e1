"""`driftpeer predict`: a peer's prediction for each row of a table."""

import re
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from peer.cli.connection import PATIENCE, waiting_connection_options
from peer.cli.flags import TABLE
from peer.cli.progress import progress
from peer.cli.tables import Reading, kinds_for, note, padded_batches, peer_schema, table_options

if TYPE_CHECKING:
    from peer.client import Client, Explanation, Prediction
    from peer.schema.columns import Schema

BATCH_CELLS = 500_000
FIRST_MODEL = 10.0  # seconds to wait for a peer that has rows, and has yet to learn from them

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]*\d\.?([eE][+-]?\d+)?\Z)")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # some spreadsheets split at semicolons and tabs too


@click.command("predict")
@click.argument("file", type=TABLE)
@click.option("--shared", is_flag=True, help="Ask the cluster's model, in place of this site's own.")
@click.option("--version", metavar="VERSION", help="Ask one from `driftpeer versions`.")
@click.option("--explain", is_flag=True, help="Add the model's version, and each column's contribution.")
@table_options
@waiting_connection_options
def command(
    client: "Client", file: str, shared: bool, version: str | None, explain: bool, reading: Reading
) -> None:
    """Predict each row of FILE (- for stdin), and write CSV to stdout in the same order.

    A row of the output has the input's line number, the prediction, each class's probability, and
    the input's columns that are not features, such as ids. For a target, the ends of a 90% interval take
    the probabilities' place.

    \b
    Example:
      driftpeer predict new-orders.csv --state state > predictions.csv
    """
    from peer.data.table import open_table

    schema = peer_schema(client)
    client.patience = PATIENCE
    with open_table(file, schema.names, **reading) as table, progress("Predicting") as update:
        kinds = kinds_for(table, schema, labelled=False)
        _allow_for_learning(client)
        kept = [name for name in table.names if name not in kinds]
        own, formats = map(list, zip(*_layout(schema, explain), strict=True))
        header = ",".join(_fields(own + [f"input_{name}" if name in own else name for name in kept])) + "\n"
        row = ",".join(formats + ["%s"] * len(kept)) + "\n"
        size = max(1, BATCH_CELLS // (len(kinds) + len(own)))
        for batch in padded_batches(table, {**kinds, **dict.fromkeys(kept, "verbatim")}, size):
            cells = {name: batch.columns[own] for name, own in zip(schema.names, kinds, strict=True)}
            with batch.located():
                why = client.explain(cells, shared=shared, version=version) if explain else None
                answer = why.prediction if why else client.predict(cells, shared=shared, version=version)
            if tuple(answer.classes) != schema.classes:
                raise OSError("the peer came back with other classes part of the way through; run this again")
            columns = [batch.lines.tolist(), *_columns(answer, why)]
            columns += [_fields(batch.columns[name].tolist()) for name in kept]
            sys.stdout.write(header + "".join(map(row.__mod__, zip(*columns, strict=True))))
            sys.stdout.flush()
            header = ""
            update(table.fraction)
        sys.stdout.write(header)


def _layout(schema: "Schema", explain: bool) -> list[tuple[str, str]]:
    """The name and format of each column that the output has of its own."""
    if schema.target:
        number, toward = "%.10g", []
        columns = [(name, number) for name in ("prediction", "low", "high")]
    else:
        number, toward = "%.6f", [("toward", "%s")]
        columns = [("prediction", "%s"), *((f"p_{name}", number) for name in schema.classes)]
    if explain:
        columns += [("version", "%s"), *toward, ("base", number)]
        columns += [(f"contribution_{name}", number) for name in schema.names]
    return [("line", "%d"), *columns]


def _columns(answer: "Prediction", why: "Explanation | None") -> list[list[Any]]:
    """The cells of those that follow the line."""
    if answer.values is not None and answer.intervals is not None:
        columns = [answer.values.tolist(), *answer.intervals.T.tolist()]
    else:
        columns = [_fields(answer.labels), *answer.probabilities.T.tolist()]
    if why:
        toward = [_fields(why.toward)] if answer.classes else []
        columns += [answer.versions, *toward, why.base.tolist(), *why.contributions.T.tolist()]
    return columns


def _allow_for_learning(client: "Client") -> None:
    """Straight after `feed`, a peer has no model yet, or one that knows few of the rows."""
    from peer.client import PeerError

    deadline = time.monotonic() + FIRST_MODEL
    try:
        status = client.status()
    except PeerError:  # a peer may open its predictions, and not its status
        return
    if status["model"] is None and status["rows_accepted"]:
        note("Waiting for the peer's first model")
        while status["model"] is None and time.monotonic() < deadline:
            time.sleep(0.1)
            status = client.status()
    waiting = status["report"]["waiting"]
    if status["model"] is not None and waiting > status["model"]["age"] / 4:
        note(f"The peer has {waiting:,} rows still to learn, so its answers will improve.")


def _fields(cells: Sequence[str | None]) -> list[str]:
    fields = {cell: _field(cell or "") for cell in set(cells)}
    return list(map(fields.__getitem__, cells))


def _field(text: str) -> str:
    if _FORMULA.match(text):
        text = "'" + text  # or a spreadsheet would run it
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
