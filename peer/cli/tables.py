"""What the commands that read a table share."""

import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from peer.client import Client
    from peer.data.batch import Batch, Kind, Kinds
    from peer.data.table import OnError, Table
    from peer.schema.columns import Schema

SHOWN_SKIPS = 10

Reading = dict[str, Any]
Command = TypeVar("Command", bound=Callable[..., Any])


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `reading`: the keywords for `open_table` that were given as flags."""
    decimal = click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, where the file leaves it in doubt.",
    )
    encoding = click.option("--encoding", metavar="NAME", help="The file's encoding, if it is not UTF-8.")
    columns = list_option("--columns", help="The names of the columns, in order, if the file has no header.")
    sheet = click.option(
        "--sheet", metavar="NAME", help="The sheet to read, if a workbook has several tables."
    )

    @wraps(command)
    def gathered(**arguments: Any) -> Any:
        flags = ("encoding", "decimal", "columns", "sheet")
        reading = {name: value for name in flags if (value := arguments.pop(name))}
        return command(reading=reading, **arguments)

    return encoding(decimal(columns(sheet(gathered))))


def list_option(*flags: str, help: str) -> Callable[[Command], Command]:
    """A flag that takes names between commas, and may be repeated."""

    def names(context: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> list[str]:
        return [
            name.strip() for row in csv.reader(" ".join(one.splitlines()) for one in lists) for name in row
        ]

    return click.option(*flags, multiple=True, callback=names, metavar="A,B", help=help)


def column_options(command: Command) -> Command:
    """Adds `ignore`, `categories` and `numbers`, which overrule what is inferred."""
    ignore = list_option("--ignore", help="Columns not to learn from.")
    categories = list_option("--category", "categories", help="Columns to take as categories, such as codes.")
    numbers = list_option("--number", "numbers", help="Columns to take as numbers, whatever they look like.")
    return ignore(categories(numbers(command)))


def skip_option(command: Command) -> Command:
    return click.option("--skip-bad", is_flag=True, help="Report bad rows and go on, instead of stopping.")(
        command
    )


def note(text: str) -> None:
    click.echo(text, err=True)


def notes(texts: Iterable[str]) -> None:
    for text in texts:
        note(text)


class Skipped:
    """Takes the errors of rows that are left out. It shows the first few, and counts all."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, error: ValueError) -> None:
        self.count += 1
        if self.count <= SHOWN_SKIPS:
            note(f"Skipped {error}")

    def report(self) -> None:
        if self.count > SHOWN_SKIPS:
            note(f"Skipped {self.count:,} rows in all.")


def peer_schema(client: "Client") -> "Schema":
    from peer.schema.columns import Schema

    return Schema.of_answer(client.schema())


def kinds_for(table: "Table", schema: "Schema", labelled: bool) -> "Kinds":
    """How to read `table` for a cluster. Says what else the table holds."""
    from peer.data.cells import kind_of_label
    from peer.schema.names import lacking_columns, listing, show

    notes(table.notes)
    try:
        lacking = lacking_columns(table.names, schema.names, (schema.label, *schema.ignore))
        kinds: dict[str, Kind] = {**schema.kinds([*table.names, *lacking], labelled)}
    except ValueError as error:
        advice = ""
        if str(error).startswith(f"no column is named {show(schema.label)};"):
            advice = " (it holds the outcome to learn; rows without it are for `driftpeer predict`)"
        elif str(error).startswith("no column"):
            advice = " (if it has no values, add it as an empty column)"
        raise ValueError(f"{table.name} does not fit the cluster's schema: {error}{advice}") from None
    if lacking:
        note(f"{table.name} lacks {listing(lacking)}, so those cells count as missing")
    if labelled:
        if schema.classes:
            kinds[list(kinds)[-1]] = kind_of_label(schema.classes)
        spelled = {schema.spellings.find(name): name for name in table.names}
        for name in schema.roles:
            if name in spelled:
                kinds[spelled[name]] = "number" if name == schema.weight else "text"
            else:
                effects = {schema.id: "cannot be replaced or forgotten", schema.time: "count from now"}
                note(f"{table.name} has no column {name!r}, so its rows {effects.get(name, 'each weigh 1')}")
    if unknown := [name for name in table.names if schema.spellings.find(name) is None]:
        note(f"{table.name}: not in the cluster's schema, and so not used: {listing(unknown)}")
    return kinds


def padded_batches(
    table: "Table", kinds: "Kinds", rows: int, on_error: "OnError | None" = None
) -> Iterator["Batch"]:
    """`table.batches`, with missing cells for each column of `kinds` that the table lacks."""
    import numpy as np

    lacking, told = kinds.keys() - table.names, len(table.notes)
    for batch in table.batches({n: kind for n, kind in kinds.items() if n not in lacking}, rows, on_error):
        blank = {n: np.full(len(batch), np.nan if kinds[n] == "number" else None) for n in lacking}
        cells = batch.columns | blank
        yield replace(batch, columns={name: cells[name] for name in kinds})
    notes(table.notes[told:])
