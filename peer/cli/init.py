"""`driftpeer init`: write the two files that every peer of a cluster gets."""

import re
import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from peer.cli.flags import FOLDER, TABLE
from peer.cli.progress import progress
from peer.cli.tables import Reading, Skipped, column_options, list_option, notes, skip_option, table_options

if TYPE_CHECKING:
    from peer.schema.columns import Column, Schema

SHOWN_COLUMNS = 40


@click.command("init", context_settings={"allow_extra_args": True})
@click.option(
    "--from",
    "source",
    type=TABLE,
    help="A table to infer the schema from (- for stdin), or a model file.",
)
@click.option("--label", metavar="COLUMN", help="The column to predict. [default with --features: class]")
@click.option(
    "--target", metavar="COLUMN", help="The column to predict, if it holds amounts and not classes."
)
@click.option(
    "--range", "span", metavar="LOW,HIGH", help="With --features: where most of the target's values lie."
)
@list_option("--features", help="The columns to learn from, when there is no file.")
@list_option("--classes", help="The labels. With --from, those that the file does not have yet.")
@column_options
@click.option(
    "--id", "id_column", metavar="COLUMN", help="Names each row, so that it can be replaced or forgotten."
)
@click.option(
    "--time", "time_column", metavar="COLUMN", help="Says when each row happened; it counts from then."
)
@click.option("--weight", "weight_column", metavar="COLUMN", help="Says how many rows each row counts for.")
@click.option("--linear", is_flag=True, help="Keep the model linear: no curves or interactions.")
@click.option("--out", required=True, type=FOLDER, help="The folder to write.")
@click.option(
    "--method", default="challenger", show_default=True, help="challenger, adagolf, minadagolf or golf."
)
@click.option(
    "--cycle", default=1.0, show_default=True, metavar="SECONDS", help="Time between a peer's messages."
)
@click.option("--epsilon", type=float, help="Give each row this much local differential privacy.")
@click.option(
    "--min-rows",
    default=16,
    show_default=True,
    metavar="N",
    help="A site shares this many rows or more at a time, under noise. 1 hides no row.",
)
@click.option("--force", is_flag=True, help="Replace the folder's cluster.toml. Its key is kept.")
@table_options
@skip_option
def command(
    source: str | None,
    label: str | None,
    target: str | None,
    span: str | None,
    weight_column: str | None,
    linear: bool,
    features: list[str],
    id_column: str | None,
    time_column: str | None,
    out: Path,
    method: str,
    cycle: float,
    epsilon: float | None,
    min_rows: int,
    force: bool,
    reading: Reading,
    skip_bad: bool,
    **choices: list[str],
) -> None:
    """Make a cluster: its schema and settings (cluster.toml) and its secret (cluster.key).

    \b
    Examples:
      driftpeer init --from orders.csv --label returned --ignore notes --out cluster
      driftpeer init --features price,weight --classes yes,no --out cluster
      driftpeer init --from model.json --out cluster
    """
    from msgspec.structs import replace

    from peer.daemon.config import CLUSTER_FILE, write_cluster
    from peer.daemon.keys import KEY_FILE
    from peer.learning.modelfile import load_model
    from peer.protocol.cluster import Cluster
    from peer.schema.columns import Schema
    from peer.schema.names import fold

    if extra := click.get_current_context().args:
        raise click.UsageError(
            f"{extra[0]!r} belongs to no flag: a file goes after --from, and a list is written a,b,c"
        )
    if bool(source) == bool(features):
        raise click.UsageError("give either --from FILE, or --features and --classes")
    # The settings are checked before a large file is read.
    Cluster(Schema.of_numbers("x", "ab"), method, cycle, epsilon=epsilon, min_rows=min_rows)
    if (out / CLUSTER_FILE).exists() and not force:
        raise ValueError(f"{out / CLUSTER_FILE} exists; give another --out, or --force to replace it")
    run = ["driftpeer", "run", "--cluster", str(out), "--state", "state"]
    named = {"id": id_column, "time": time_column, "weight": weight_column}
    roles = {role: name for role, name in named.items() if name is not None}
    if target is not None and (label is not None or choices["classes"]):
        raise click.UsageError("--target names a number, so it goes with neither --label nor --classes")
    if (span is not None) != (target is not None and source is None):
        raise click.UsageError("--features with --target needs --range LOW,HIGH, and nothing else does")
    label = label if target is None else target
    if source is None:
        schema, report = _from_flags(features, label or "class", roles, span, **choices)
    elif _is_model(Path(source)):
        if any(choices.values()):
            raise click.UsageError(
                "a model file settles the columns and classes; edit cluster.toml to add some"
            )
        schema = load_model(Path(source).read_bytes())[1]
        schema = replace(schema, **roles)
        if label is not None and fold(label) != fold(schema.label):
            raise click.UsageError(f"this model predicts {schema.label!r}; leave out --label")
        report = _describe(schema, Counter(), {})
        run += ["--model", source]
    elif label is None:
        raise click.UsageError("say which column to predict with --label, or with --target for a number")
    else:
        schema, report = _from_table(source, label, reading, skip_bad, roles, target is not None, **choices)
    wrote = f"Wrote {CLUSTER_FILE} and {'kept ' * (out / KEY_FILE).exists()}{KEY_FILE}"
    write_cluster(out, Cluster(schema, method, cycle, epsilon=epsilon, min_rows=min_rows, linear=linear))
    click.echo("\n".join(report))
    click.echo(f"\n{wrote} in {out}. Give every peer both, and keep the key secret.")
    click.echo(f"Start the first peer with: {shlex.join(run)}")


def _is_model(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.search(rb'"format"\s*:\s*"driftpeer-model"', file.read(4096)) is not None


def _from_flags(
    features: list[str],
    label: str,
    roles: dict[str, Any],
    span: str | None,
    classes: list[str],
    ignore: list[str],
    categories: list[str],
    numbers: list[str],
) -> tuple["Schema", list[str]]:
    from peer.schema.columns import Column, Schema, Target
    from peer.schema.infer import WIDE_BUCKETS
    from peer.schema.names import match_columns

    if span is not None:
        try:
            low, high = map(float, span.split(","))
            roles = {**roles, "target": Target((low + high) / 2, (high - low) / 4)}
        except ValueError:
            raise click.UsageError("--range takes a low and a higher number, such as 0,500") from None
    elif not classes:
        raise click.UsageError("--features needs --classes too")
    coded = match_columns(features, categories)
    columns = [
        Column(n, "category", buckets=WIDE_BUCKETS) if n in coded else Column(n, "number") for n in features
    ]
    schema = Schema(label, tuple(classes), tuple(columns), tuple(ignore), **roles)
    return schema, _describe(schema, Counter(), dict.fromkeys(ignore, "as asked"))


def _from_table(
    source: str,
    label: str,
    reading: Reading,
    skip_bad: bool,
    roles: dict[str, str],
    target: bool,
    classes: list[str],
    **choices: list[str],
) -> tuple["Schema", list[str]]:
    from peer.data import survey as surveying
    from peer.data.batch import Kind, TableError
    from peer.data.cells import is_number, kind_of_label
    from peer.data.table import open_table
    from peer.schema.infer import decide
    from peer.schema.leaks import leaking_columns
    from peer.schema.names import listing, match_columns, twins

    skipped = Skipped()
    with open_table(source, [label], **reading) as table, progress(f"Reading {table.name}") as update:
        try:
            [label] = match_columns(table.names, [label])
            kinds: dict[str, Kind] = {
                name: "number" if flag == "numbers" else "text"
                for flag, names in choices.items()
                for name in match_columns(table.names, names)
            }
            kinds |= dict.fromkeys(match_columns(table.names, roles.values()), "text")
            declared = table.values.get(label, [])
            if alike := twins(declared):
                raise ValueError(f"the classes {listing(alike)} would be taken as one; rename one of them")
            if "weight" in roles:
                kinds[match_columns(table.names, [roles["weight"]])[0]] = "number"
            kinds[label] = "number" if target else kind_of_label(classes)
            survey = surveying.survey(
                table, label, kinds, skipped if skip_bad else None, lambda _: update(table.fraction)
            )
            if not survey.labelled and target:
                raise ValueError(f"column {label!r} holds no numbers")
            if len(survey.labels) > 20 and all(map(is_number, survey.labels)):
                notes([f"Column {label!r} holds many numbers. To predict an amount, give --target."])
            labels = survey.labels + Counter([*classes, *declared])
            schema, reasons = decide(
                survey.sample.columns,
                label,
                classes=labels,
                declared=table.values,
                roles=roles,
                target=target,
                **choices,
            )
        except surveying.TooManyLabels as error:
            raise TableError(f"{error}; to predict a number, give --target in place of --label") from None
        except TableError as error:
            hint = " (or take the column as it is with --category, or go on with --skip-bad)"
            raise TableError(f"{error}{hint * str(error).endswith('not a number')}") from None
        except ValueError as error:
            raise ValueError(f"{table.name}: {error}") from None
        finally:
            notes(table.notes)
    skipped.report()
    unlabelled = survey.rows - survey.labelled
    read = f"Read {survey.rows:,} rows" + (
        f", {unlabelled:,} of them without a label." if unlabelled else "."
    )
    overrule = "To overrule a line, give --ignore, --category or --number, with --force."
    report = [read, *_describe(schema, survey.labels, reasons), overrule]
    if schema.id and len(ids := list(filter(None, survey.sample.columns[schema.id]))) > len(set(ids)):
        report.append(f"Warning: ids in {schema.id!r} repeat. A row replaces any earlier one with its id.")
    if not target and (leaks := leaking_columns(survey.sample.columns, schema)):
        report.append(
            f"Warning: the label can be read off {listing(leaks)} alone, in nearly every row. "
            "Give --ignore for a column that is filled in only once the outcome is known."
        )
    return schema, report


def _describe(schema: "Schema", labels: Counter[str], reasons: dict[str, str]) -> list[str]:
    from peer.schema.infer import ROLES
    from peer.schema.names import fold, show

    counts: Counter[str] = Counter()
    for label, count in labels.items():
        counts[fold(label)] += count
    classes = [show(name) + (f" ({counts[fold(name)]:,})" if labels else "") for name in schema.classes]
    rows: list[tuple[str, str, str]] = [
        (column.name, column.kind, _details(column)) for column in schema.columns
    ]
    if len(rows) > SHOWN_COLUMNS:
        numbers = [row for row in rows if row[1] == "number"]
        rows = numbers[:SHOWN_COLUMNS] + [row for row in rows if row[1] != "number"]
        if len(numbers) > SHOWN_COLUMNS:
            rows.append((f"and {len(numbers) - SHOWN_COLUMNS:,} more", "number", "see cluster.toml"))
    rows += [(name, "ignored", reasons.get(name, "")) for name in schema.ignore if name not in schema.roles]
    rows += [(name, role, meaning) for role, meaning in ROLES.items() if (name := getattr(schema, role))]
    rows = [(name if name.isprintable() else show(name), kind, details) for name, kind, details in rows]
    width = min(40, max(len(name) for name, _, _ in rows))
    return [
        f"Target {show(schema.label)} has center {schema.target.center:g}, scale {schema.target.scale:g}"
        if schema.target
        else f"Label {show(schema.label)} has {len(classes)} classes: {', '.join(classes)}",
        f"Columns ({len(schema.columns):,} used; features: {schema.width:,}):",
        *(f"  {name:<{width}}  {kind:<8}  {details}".rstrip() for name, kind, details in rows),
    ]


def _details(column: "Column") -> str:
    from peer.schema.names import listing

    if column.kind == "number":
        return f"center {column.center:g}, scale {column.scale:g}"
    if column.kind == "category":
        return f"{listing(column.values, 5) or 'no known values'}; others share {column.buckets} features"
    return ""
