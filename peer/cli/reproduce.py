"""`driftpeer reproduce`."""

from pathlib import Path

import click

from peer.cli.progress import progress


@click.command("reproduce")
@click.argument("figures", nargs=-1, metavar="[FIGURE]...")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder for the files."
)
@click.option(
    "--data-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Holds segment_train.csv, segment_test.csv and usenet.csv.gz; see docs/reproduction.md.",
)
@click.option("--quick", is_flag=True, help="Fewer peers and cycles: minutes in place of an hour.")
@click.option(
    "--workers", type=click.IntRange(min=1), metavar="N", help="Processes.  [default: one for each core]"
)
def command(
    figures: tuple[str, ...], out: Path, data_dir: Path | None, quick: bool, workers: int | None
) -> None:
    """Redo the papers' experiments, and write each figure as PNG and CSV.

    FIGURE is 1 to 6 or table1 (AdaGoLF), or omr4 or omr5 (OMR-DDM); by default, all. After an
    interruption, the same command goes on from where it stopped.

    \b
    Example:
      driftpeer reproduce 2 table1 --out figures --quick
    """
    from peer.lab.figure import FigureSettings
    from peer.lab.reproduce import FIGURES, missing_files, reproduce

    names = []
    for given in figures or FIGURES:
        name = given.lower().removeprefix("figure").removeprefix("fig")
        if name not in FIGURES:
            raise ValueError(f"unknown figure {given!r}; choose from {', '.join(FIGURES)}")
        if missing := missing_files(name, data_dir):
            problem = f"figure {name} needs {' and '.join(missing)} in --data-dir"
            if figures:
                raise ValueError(problem)
            click.echo(f"{problem}, and is left out", err=True)
        else:
            names.append(name)
    with progress("reproducing") as update:
        written = reproduce(names, FigureSettings(quick, data_dir, out / "runs"), out, workers, update)
    click.echo("\n".join(map(str, written)))
