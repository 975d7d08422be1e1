"""`driftpeer export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from peer.cli.connection import connection_options
from peer.cli.own_files import check_out, holds, holds_onnx

if TYPE_CHECKING:
    from peer.client import Client


@click.command()
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="The file to write. [default: stdout]"
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "onnx"]),
    help="[default: onnx if --out ends in .onnx, else json]",
)
@click.option(
    "--version", metavar="VERSION", help="One from `driftpeer versions`. [default: the serving one]"
)
@connection_options
def command(client: "Client", out: Path | None, form: str | None, version: str | None) -> None:
    """Write the model that a peer is serving, as JSON or ONNX.

    JSON holds the weights and the schema, and `driftpeer run --model` starts a peer from it. ONNX takes
    raw columns, and runs without driftpeer. --out overwrites only an earlier model file or ONNX export.

    \b
    Examples:
      driftpeer export --state state --out model.json
      driftpeer export --state state --format onnx --out model.onnx
    """
    if out is not None:
        check_out(out, "model from driftpeer", _is_export)
    model = client.model(version)  # first, so that a failure leaves an earlier export alone
    if form == "onnx" or (form is None and out is not None and out.suffix == ".onnx"):
        if out is None and sys.stdout.isatty():
            raise click.UsageError("ONNX is binary; give --out, or redirect the output")
        # Converted here, so that the peer need not load the library.
        from peer.learning.modelfile import load_model
        from peer.learning.onnx_export import to_onnx

        model = to_onnx(*load_model(model))
    if out is None:
        click.echo(model, nl=False)
    else:
        out.write_bytes(model)


def _is_export(path: Path) -> bool:
    from peer.learning.modelfile import FORMAT

    return holds(path, FORMAT) or holds_onnx(path)
