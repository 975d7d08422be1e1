"""`driftpeer scan`."""

import gc
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from peer.cli.progress import progress
from peer.cli.tables import Reading, column_options, note, notes, skip_option, table_options

if TYPE_CHECKING:
    from peer.scan import Result

_WIDTH = 100  # of a sentence's lines


@click.command("scan")
@click.argument("file")
@click.option("--label", metavar="COLUMN", help="The column to predict, if it is a class.")
@click.option("--target", metavar="COLUMN", help="The column to predict, if it is a number.")
@click.option("--time", metavar="COLUMN", help="Sort and date the rows by this column.  [default: found]")
@click.option(
    "--method",
    type=click.Choice(["cusum", "ddm"]),
    default="cusum",
    show_default=True,
    help="cusum answers the same for any mappers and chunk. ddm is the OMR-DDM paper's, and does not.",
)
@click.option(
    "--mappers",
    type=click.IntRange(min=1),
    metavar="N",
    help="Chunks worked on at once.  [default: one for each core; 2 with ddm]",
)
@click.option(
    "--chunk",
    type=click.IntRange(min=1),
    metavar="ROWS",
    help="Rows that a mapper takes at a time.  [default: up to 65536; 128 with ddm]",
)
@click.option(
    "--sync",
    type=click.Choice(["barrier", "frontier"]),
    default="barrier",
    show_default=True,
    help="With ddm: wait for every mapper each round, or skip one that lags.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write an HTML report, and a model for each concept, to this folder.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the table.")
@column_options
@table_options
@skip_option
def command(file: str, out: Path | None, as_json: bool, reading: Reading, **options: Any) -> None:
    """Find what changed in a labelled history: the rule, the inputs or the class shares.

    FILE is a table, such as CSV, Parquet or a workbook, with its rows in time order or a time
    column; - reads stdin.

    \b
    Example:
      driftpeer scan history.csv --label class --out scan
      driftpeer init --from scan/latest.json --out cluster
    """
    import json

    if (options["label"] is None) == (options["target"] is None):
        raise click.UsageError("Give either --label for a class, or --target for a number.")
    _load_numba()
    from peer.scan import save, scan

    if out:
        out.mkdir(parents=True, exist_ok=True)  # now, so that a long scan is not lost to a bad folder
    with progress("scanning") as update:
        result = scan(
            file,
            models=bool(out),
            progress=lambda fraction, rows: update(fraction, f"{rows:,} rows"),
            **reading,
            **options,
        )
    notes(result.notes)
    if out:
        save(result, out, "stdin" if file == "-" else Path(file).name)
    click.echo(json.dumps(result.to_dict()) if as_json else _text(result))
    if out:
        note(
            f"Wrote {out / 'report.html'}"
            + (", with a model for each concept beside it." * bool(result.models))
        )


def _load_numba() -> None:
    """Without the third of a second that SciPy's BLAS and the garbage collector would add."""
    blas = "scipy.linalg.cython_blas"  # numba loads it if it can, and no kernel of ours calls it
    gc.disable()
    sys.modules.setdefault(blas, None)  # type: ignore[arg-type]
    try:
        from peer.drift.cusum import threshold

        threshold(0.0)  # numba finishes its imports at the first call
    finally:
        if sys.modules[blas] is None:
            del sys.modules[blas]
        gc.freeze()
        gc.enable()


def _text(result: "Result") -> str:
    from peer.scan.narrative import opening

    sentences = textwrap.fill(" ".join(map(_printable, opening(result))), _WIDTH, break_on_hyphens=False)
    parts = [result.summary(), sentences, _table([result.headings(), *result.table()])]
    if result.shifts:
        rows = [("Around", "Near row", "Shift in", "Columns")]
        rows += [
            (own.time or "", f"{own.position:,}", own.kind.replace("_", " "), ", ".join(own.columns))
            for own in result.shifts
        ]
        parts.append(_table([row[not result.dates :] for row in rows]))
    return "\n\n".join(parts)


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The last two columns are text, and the others numbers."""
    rows = [list(map(_printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ">" * (len(widths) - 2) + "<<"
    return "\n".join("  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows)


def _printable(text: str) -> str:
    """A column's name may hold characters that a terminal would obey."""
    return text if text.isprintable() else repr(text)
