"""The `driftpeer` command. A subcommand's module is imported only when it is used."""

import difflib
import importlib
import io
import os
import sys

import click

COMMANDS = (
    *("init", "profile", "run", "feed", "predict", "status", "members", "export", "key"),
    *("quality", "events", "columns", "sites", "versions", "pin", "unpin", "forget"),
    *("testbed", "simulate", "reproduce", "scan"),
)
_HIDDEN = ("compose",)  # for docker-compose.yml
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS + _HIDDEN:
            return None
        return importlib.import_module(f"peer.cli.{cmd_name}").command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, *rest = args
        if name == "help":
            if not rest:
                click.echo(ctx.get_help())
                ctx.exit()
            return self.resolve_command(ctx, [*rest, "--help"])
        if name not in COMMANDS + _HIDDEN and (close := difflib.get_close_matches(name, COMMANDS, n=1)):
            ctx.fail(f"No such command {name!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each command's first sentence in full; click would cut it at the end of the line."""
        commands = {name: self.get_command(ctx, name) for name in COMMANDS}
        with formatter.section("Commands"):
            formatter.write_dl([(name, one.get_short_help_str(200)) for name, one in commands.items() if one])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `driftpeer predict ... | head` expects
        except ValueError as error:
            raise _BadInput(str(error)) from error
        except OSError as error:
            raise click.ClickException(_describe(error)) from error
        except ModuleNotFoundError as error:  # the container image has only what a peer needs
            raise click.ClickException(
                f"this needs the package {error.name}, which is not installed"
            ) from error


def _describe(error: OSError) -> str:
    if error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="driftpeer")
def cli() -> None:
    """Train one model across many sites, with no server, and keep it accurate under drift.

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
