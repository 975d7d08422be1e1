"""What `init` and `profile` share: their flags, and the profile of a table in a file."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from peer.cli.progress import progress
from peer.cli.tables import Reading, Skipped, column_options, list_option, notes, skip_option, table_options

if TYPE_CHECKING:
    from peer.data.batch import Batch, Kind
    from peer.data.survey import Survey
    from peer.data.table import Table
    from peer.schema.profile import Profile
    from peer.schema.summarise import ColumnRoles

MAX_COUNTED = 150_000  # values of a column; once it has more, its later rows are not counted
MANY_NUMBERS = 20  # a label with more is likely to be an amount


@dataclass(frozen=True)
class TableFlags:
    """What the flags say of a table."""

    label: str | None
    is_target: bool
    classes: list[str]
    choices: "ColumnRoles"
    reading: Reading
    skip_bad: bool


def request_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `request`."""

    @wraps(command)
    def gathered(label: str | None, target: str | None, classes: list[str], **arguments: Any) -> Any:
        from peer.schema.summarise import ColumnRoles

        if target is not None and (label is not None or classes):
            raise click.UsageError("--target names a number, so it goes with neither --label nor --classes")
        roles: Any = {r: name for r in ("id", "time", "weight") if (name := arguments.pop(r)) is not None}
        choices = ColumnRoles(
            roles=roles, **{n: arguments.pop(n) for n in ("ignore", "categories", "numbers", "texts")}
        )
        reading, skip_bad = arguments.pop("reading"), arguments.pop("skip_bad")
        request = TableFlags(
            label if target is None else target, target is not None, classes, choices, reading, skip_bad
        )
        return command(request=request, **arguments)

    def column(flag: str, help: str) -> Any:
        return click.option(flag, metavar="COLUMN", help=help)

    options = [
        column("--label", "The column to predict, if it holds classes."),
        column("--target", "The column to predict, if it holds amounts."),
        list_option("--classes", help="Classes besides those that the rows show."),
        column_options,
        list_option("--text", "texts", help="Columns of free text, to learn from their words."),
        column("--id", "Names each row, so that it can be replaced or forgotten."),
        column("--time", "Says when each row happened; it counts from then."),
        column("--weight", "Says how many rows each row counts for."),
        table_options,
        skip_option,
    ]
    for option in reversed(options):
        gathered = option(gathered)
    return gathered


def profile_table(
    source: str, request: TableFlags, min_rows: int, alone: bool
) -> tuple["Profile", "Survey", list[str]]:
    """Also gives lines to report. Unless the table is `alone`, it may lack columns that the flags name."""
    from peer.data.batch import TableError
    from peer.data.table import open_table
    from peer.schema.leaks import leaking_columns
    from peer.schema.names import find_column
    from peer.schema.summarise import SampledTable, summarise

    if request.label is None:
        raise click.UsageError("say which column to predict with --label, or with --target for a number")
    with open_table(source, [request.label], **request.reading) as table:
        try:
            label = find_column(table.names, request.label)
            choices = request.choices.among(table.names, strict=alone)
            found, counts = _survey(table, label, choices, request)
            declared = {name: values for name, values in table.values.items() if name != label}
            sample = SampledTable(found.sample.columns, found.labelled, counts, declared)
            profile, report = summarise(sample, label, request.is_target, choices, min_rows)
        except TableError:
            raise
        except ValueError as error:
            raise ValueError(f"{table.name}: {error}") from None
        finally:
            notes(table.notes)
    if min_rows == 1:
        for name in table.values.get(label, []) * (not request.is_target):
            profile.label.values.setdefault(name, 0)
    used = [own for own in profile.columns if not own.ignored and own.kind not in ("date", "text")]
    leaks = leaking_columns(found.sample.columns, label, [own.name for own in used])
    for own in used:
        own.leaks = own.name in leaks
    if (id := choices.roles.get("id")) and len(ids := list(filter(None, sample.columns[id]))) > len(set(ids)):
        report.append(
            f"Warning: ids in {id!r} repeat. A row replaces any earlier one with its id, so only the last of "
            "each is learned. To learn them all, give --id a column that names each row."
        )
    unlabelled = found.rows - found.labelled
    read = f"Read {found.rows:,} rows" + f" of {table.name}" * (not alone)
    return (
        profile,
        found,
        [read + f", {unlabelled:,} of them without a label" * bool(unlabelled) + ".", *report],
    )


def leak_warning(profiles: Sequence["Profile"], ignored: Sequence[str] = ()) -> list[str]:
    from peer.schema.names import fold, listing

    leaks = {fold(own.name): own.name for profile in profiles for own in profile.columns if own.leaks}
    for name in ignored:
        leaks.pop(fold(name), None)
    warning = (
        f"Warning: the label can be read off {listing(leaks.values())} alone, in nearly every row. "
        "Give --ignore for a column that is filled in only once the outcome is known."
    )
    return [warning] if leaks else []


def _survey(
    table: "Table", label: str, choices: "ColumnRoles", request: TableFlags
) -> tuple["Survey", dict[str, Counter[Any]]]:
    """With the counts of the label, and of each column that may be a category."""
    from peer.data.batch import TableError
    from peer.data.cells import is_number, kind_of_label
    from peer.data.survey import TooManyLabels, survey
    from peer.schema.guess import may_be_codes
    from peer.schema.names import listing, twins

    if alike := twins(table.values.get(label, [])):
        raise ValueError(f"the classes {listing(alike)} would be taken as one; rename one of them")
    unused = {label, *choices.ignore, *choices.texts, *choices.roles.values()}
    kinds: dict[str, Kind] = dict.fromkeys([*unused, *choices.categories], "text")
    weight = choices.roles.get("weight")
    kinds |= dict.fromkeys([*choices.numbers, *filter(None, [weight])], "number")
    kinds[label] = "number" if request.is_target else kind_of_label(request.classes)
    counts: dict[str, Counter[Any]] = {
        name: Counter()
        for name, kind in (table.kinds | kinds).items()
        if name not in unused and (kind != "number" or may_be_codes(name))
    }
    skipped = Skipped()
    with progress(f"Reading {table.name}") as update:

        def on_batch(batch: "Batch") -> None:
            if weight and (negative := batch.lines[batch.columns[weight] < 0]).size and not request.skip_bad:
                raise batch.origin.error(int(negative[0]), "a weight cannot be negative", weight)
            for name, counter in counts.items():
                if len(counter) < MAX_COUNTED:
                    counter.update(batch.columns[name][batch.known(name)].tolist())
            update(table.fraction)

        try:
            found = survey(table, label, kinds, skipped if request.skip_bad else None, on_batch)
        except TooManyLabels as error:
            raise TableError(f"{error}; to predict an amount, give --target") from None
        except TableError as error:
            if not str(error).endswith(("not a number", "remove the unit")):
                raise
            other = (
                "give --label, if it holds classes"
                if f"column {label!r}:" in str(error)
                else "take the column as it is with --category, leave it out with --ignore"
            )
            raise TableError(f"{error} (or {other}, or go on with --skip-bad)") from None
    skipped.report()
    if not found.labelled:
        raise ValueError(f"column {label!r} holds no {'numbers' if request.is_target else 'labels'}")
    if len(found.labels) > MANY_NUMBERS and all(map(is_number, found.labels)):
        notes([f"Column {label!r} holds many numbers. To predict an amount, give --target."])
    return found, counts | {label: found.labels}
