"""`driftpeer init`: write the two files that every peer of a cluster gets."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from peer.cli.flags import FOLDER, TABLE
from peer.cli.own_files import holds
from peer.cli.profiling import TableFlags, request_options
from peer.cli.tables import list_option

if TYPE_CHECKING:
    from peer.schema.columns import Column, Target
    from peer.schema.merge import Decision

SHOWN_COLUMNS = 40
ROLES = {
    "id": "the row's id, by which it is replaced or forgotten",
    "time": "when the row happened",
    "weight": "how many rows it counts for",
}


@click.command("init", context_settings={"allow_extra_args": True})
@click.option(
    "--from",
    "sources",
    type=TABLE,
    multiple=True,
    help="A table (- for stdin) or a profile, once for each site. Or a model file.",
)
@list_option(
    "--features",
    help="The columns to learn from, when there is no file. The label is then `class` unless named.",
)
@click.option("--out", required=True, type=FOLDER, help="The folder to write.")
@request_options
@click.option(
    "--range", "span", metavar="LOW,HIGH", help="Where most of the target lies, if no rows show it."
)
@click.option(
    "--date-order",
    type=click.Choice(["dmy", "mdy"]),
    help="For dates such as 1/2/24, where the rows leave it in doubt.",
)
@click.option("--linear", is_flag=True, help="Keep the model linear: no curves or interactions.")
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
def command(
    sources: tuple[str, ...],
    features: list[str],
    out: Path,
    request: TableFlags,
    span: str | None,
    date_order: Literal["dmy", "mdy"] | None,
    force: bool,
    **cluster: Any,
) -> None:
    """Make a cluster: its schema and settings (cluster.toml) and its secret (cluster.key).

    \b
    Examples:
      driftpeer init --from orders.csv --label returned --ignore notes --out cluster
      driftpeer init --from sales.csv --target price --text title --out cluster
      driftpeer init --from lyon.json --from graz.json --out cluster
      driftpeer init --features price,weight --classes yes,no --out cluster
      driftpeer init --from model.json --out cluster
    """
    from peer.cli.sources import from_flags, from_model, from_sites
    from peer.daemon.config import CLUSTER_FILE, write_cluster
    from peer.daemon.keys import KEY_FILE
    from peer.learning import modelfile
    from peer.protocol.cluster import Cluster
    from peer.schema.columns import Schema
    from peer.schema.merge import SchemaSettings

    context = click.get_current_context()
    for extra in context.args:  # as `--from *.json` gives
        if not sources or not Path(extra).exists():
            raise click.UsageError(
                f"{extra!r} belongs to no flag: a file goes after --from, and a list is written a,b,c"
            )
        sources += (extra,)
    if bool(sources) == bool(features):
        raise click.UsageError("give either --from FILE, or --features and --classes")
    Cluster(Schema.of_numbers("x", "ab"), **cluster)  # checks the settings before a large file is read
    if (out / CLUSTER_FILE).exists() and not force:
        raise ValueError(f"{out / CLUSTER_FILE} exists; give another --out, or --force to replace it")
    settings = SchemaSettings(request.classes, None if span is None else _target(span), date_order)
    run, report = ["driftpeer", "run", "--cluster", str(out), "--state", "state"], list[str]()
    if features:
        decision = from_flags(features, request, settings)
    elif any(holds(Path(source), modelfile.FORMAT) for source in sources):
        if len(sources) > 1:
            raise click.UsageError("a model file settles the schema, so give no other --from with it")
        decision = from_model(sources[0], request, settings)
        run += ["--model", sources[0]]
    else:
        decision, report = from_sites(sources, request, settings)
        decision.notes.insert(
            0, "To overrule a line, give --ignore, --category, --number or --text, with --force."
        )
    wrote = f"Wrote {CLUSTER_FILE} and {'kept ' * (out / KEY_FILE).exists()}{KEY_FILE}"
    write_cluster(out, Cluster(decision.schema, **cluster))
    click.echo("\n".join([*report, *_describe(decision), *decision.notes]))
    click.echo(f"\n{wrote} in {out}. Give every peer both, and keep the key secret.")
    click.echo(f"Start the first peer with: {shlex.join(run)}")


def _target(span: str) -> "Target":
    from peer.schema.columns import Target

    try:
        low, high = map(float, span.split(","))
        return Target((low + high) / 2, (high - low) / 4)
    except ValueError:
        raise click.UsageError("--range takes a low and a higher number, such as 0,500") from None


def _describe(decision: "Decision") -> list[str]:
    from peer.schema.names import fold, show

    schema, reasons = decision.schema, decision.reasons
    if schema.target:
        outcome = (
            f"Target {show(schema.label)} has center {schema.target.center:g}, scale {schema.target.scale:g}"
        )
    else:
        counts = {fold(name): count for name, count in decision.classes.items()}
        classes = [show(name) + f" ({counts.get(fold(name), 0):,})" * bool(counts) for name in schema.classes]
        outcome = f"Label {show(schema.label)} has {len(classes)} classes: {', '.join(classes)}"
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
        outcome,
        f"Columns ({len(schema.columns):,} used; features: {schema.width:,}):",
        *(f"  {name:<{width}}  {kind:<8}  {details}".rstrip() for name, kind, details in rows),
    ]


def _details(column: "Column") -> str:
    from peer.schema.names import listing

    if column.kind == "number":
        return f"center {column.center:g}, scale {column.scale:g}"
    if column.kind == "category":
        return f"{listing(column.values, 5) or 'no known values'}; others share {column.buckets:,} features"
    if column.kind == "date":
        order = {"mdy": "; month first", "dmy": "; day first"}
        return ", ".join(column.parts) + order.get(column.form, "")
    return f"its words share {column.buckets} features" if column.kind == "text" else ""
