"""The `driftpeer` command. A subcommand's module is imported only when it is used."""

import importlib
import io
import os
import sys

import click

COMMANDS = (
    *("init", "run", "feed", "predict", "status", "members", "export", "key"),
    *("testbed", "simulate", "reproduce", "scan"),
)
_HIDDEN = ("compose",)  # for docker-compose.yml
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS + _HIDDEN:
            return None
        return importlib.import_module(f"peer.cli.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `driftpeer predict ... | head` expects
        except (ValueError, OSError) as error:
            failure = click.ClickException(_describe(error))
            failure.exit_code = 2 if isinstance(error, ValueError) else 1
            raise failure from error


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="driftpeer")
def cli() -> None:
    """Train one classifier across many sites, with no server, and keep it accurate under drift.

    \b
    Example:
      driftpeer init --from rows.csv --label class --out cluster
      driftpeer run --cluster cluster --state state &
      driftpeer feed rows.csv --state state
      driftpeer predict new.csv --state state
    """


def main() -> None:
    # Before numpy loads: the matrices are small, and idle BLAS threads spin.
    for name in _BLAS_THREADS:
        os.environ.setdefault(name, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    cli(prog_name="driftpeer")
