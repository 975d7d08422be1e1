"""`driftpeer profile`: a site's summary of its columns, from which `init` makes a schema."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from peer.cli.flags import TABLE
from peer.cli.output import print_table
from peer.cli.own_files import check_out, holds
from peer.cli.profiling import TableFlags, leak_warning, profile_table, request_options

if TYPE_CHECKING:
    from peer.schema.profile import Profile


@click.command("profile")
@click.argument("file", type=TABLE)
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file to write."
)
@click.option(
    "--min-rows",
    default=16,
    show_default=True,
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Show no value or range that fewer rows have.",
)
@request_options
def command(file: str, out: Path, min_rows: int, request: TableFlags) -> None:
    """Summarise the columns of FILE (- for stdin), so that sites can agree on a schema and send no rows.

    \b
    Example:
      driftpeer profile orders.csv --label returned --out lyon.json
      driftpeer init --from lyon.json --from graz.json --out cluster
    """
    from peer.schema.columns import MAX_CLASSES
    from peer.schema.names import fold, listing
    from peer.schema.profile import FORMAT, dump_profile
    from peer.schema.values import count_values

    check_out(out, "profile", lambda path: holds(path, FORMAT))
    profile, survey, report = profile_table(file, request, min_rows, alone=True)
    if survey.labelled < min_rows:
        raise ValueError(
            f"{survey.labelled} labelled rows are too few for a profile that hides groups of under {min_rows}"
        )
    if len(classes := count_values(survey.labels)) > MAX_CLASSES:
        raise ValueError(
            f"column {profile.label.name!r} holds over {MAX_CLASSES} classes ({listing(classes, 4)})"
        )
    for name in request.classes:
        profile.label.values.setdefault(name, 0)
    shown = set(map(fold, profile.label.values))
    if hidden := [name for name in classes if fold(name) not in shown]:
        profile.hides_classes = True
        report.append(
            f"Warning: the profile does not name the classes {listing(hidden)}, which have under "
            f"{min_rows} rows each. Unless another site's profile does, peers will refuse their rows. "
            "To add them, give --classes here or to `init`."
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(dump_profile(profile))
    print_table(("COLUMN", "KIND", ""), _decisions(profile))
    click.echo("\n".join([*report, *leak_warning([profile])]))
    click.echo(
        f"Wrote {out}. It shows no value or range that fewer than {min_rows} rows have.\n"
        "Read it, and send it to whoever runs `driftpeer init --from` on all sites' profiles."
    )


def _decisions(profile: "Profile") -> Iterator[tuple[str, str, str]]:
    """How each column was read. Only its site can correct that, since no other has the rows."""
    from peer.schema.profile import REASONS

    roles = {name: role for role, name in profile.roles.items()}
    yield profile.label.name, "target" if profile.label.kind == "number" else "label", ""
    for own in profile.columns:
        if own.name in roles:
            yield own.name, roles[own.name], ""
        elif own.ignored:
            yield own.name, "ignored", REASONS[own.ignored] + f" (see --{own.hint})" * bool(own.hint)
        else:
            yield own.name, own.kind, f"(see --{own.hint})" * bool(own.hint)
