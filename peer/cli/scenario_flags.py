"""The flags that describe a scenario, for `simulate` and `testbed`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from peer.cli.tables import Reading, table_options


def _span(kind: type, text: str) -> tuple[float, float]:
    """Two numbers with a comma between them. One number stands for both."""
    low, _, high = text.partition(",")
    try:
        return kind(low), kind(high or low)
    except ValueError:
        raise click.BadParameter(f"expected two numbers such as 1,10, not {text!r}") from None


_FLAGS: tuple[tuple[str, Any, str, str], ...] = (
    ("peers", int, "N", "Number of peers."),
    ("method", str, "M", "challenger, adagolf, minadagolf or golf."),
    ("stream", str, "S", "hyperplane-sudden or -incremental, sea, or target-sudden or -incremental."),
    ("features", int, "D", "Dimensions of the hyperplane."),
    ("data", str, "FILE", "Your own table: dealt in file order, or sampled if --drift-every is given."),
    ("label", str, "COLUMN", "The table's column to predict."),
    ("target", str, "COLUMN", "The same, if it holds amounts and not classes."),
    ("drift-every", int, "CYCLES", "Change the concept this often; 0 for never.  [streams: 1000]"),
    ("noise", float, "P", "Share of training labels that are wrong."),
    ("rate", float, "R", "New rows per peer per cycle."),
    ("deal", str, "HOW", "even, or by-class to give each peer one class."),
    ("share", float, "P", "Give this share of all rows to one peer."),
    ("bulk", int, "ROWS", "Load this many rows per peer at the start."),
    ("stop-at", int, "CYCLE", "Deal no more rows from this cycle on."),
    ("liars", int, "N", "Peers whose every label is wrong. They are not scored."),
    ("faults", str, "NAME", "none, af-mild or af-hard: presets for the next three flags."),
    ("drop", float, "P", "Share of messages lost."),
    ("delay", lambda text: _span(float, text), "MIN,MAX", "Cycles that a message takes."),
    ("churn", float, "P", "Share of peers offline at any moment."),
    ("partition", lambda text: _span(int, text), "FROM,TO", "Split the network in two between these cycles."),
    ("epsilon", float, "E", "Local differential privacy for each row (challenger only)."),
    ("min-rows", int, "N", "A site shares this many rows at a time, under noise; 1 hides no row.  [16]"),
    ("linear", bool, "", "Keep the model linear: no curves or interactions."),
    ("seed", int, "N", "Seed of every random draw."),
)  # fmt: skip
_NAMES = tuple(flag.replace("-", "_") for flag, *_ in _FLAGS)


def scenario_options(**defaults: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a `scenario` argument. Flags win over the scenario file, which wins over `defaults`."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def command(scenario_file: Path | None, reading: Reading, **arguments: Any) -> None:
            from peer.scenario import load_scenario

            given = {name: value for name in _NAMES if (value := arguments.pop(name)) is not None} | reading
            if "data" in given and "stream" in given:
                raise click.UsageError("give --stream or --data, not both")
            function(scenario=load_scenario(scenario_file, defaults, given), **arguments)

        decorated = table_options(command)
        for flag, kind, metavar, text in reversed(_FLAGS):
            default = defaults.get(flag.replace("-", "_"))
            shown = text if default is None else f"{text}  [default: {default}]"
            form: Any = (
                {"is_flag": True, "default": None} if kind is bool else {"type": kind, "metavar": metavar}
            )
            decorated = click.option(f"--{flag}", help=shown, **form)(decorated)
        return click.option(
            "--scenario",
            "scenario_file",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="A TOML file with any of the settings below, under the flags' names.",
        )(decorated)

    return decorate
