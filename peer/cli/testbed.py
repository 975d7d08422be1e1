"""`driftpeer testbed`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from peer.cli.progress import progress
from peer.cli.scenario_flags import scenario_options

if TYPE_CHECKING:
    from peer.scenario import Scenario

_SHORTEST_DEFAULT_CYCLE = 0.2
_MESSAGES_PER_SECOND = 2_000  # over all peers; about what two cores hold
_JSON_SECONDS = 30.0


@click.command("testbed")
@scenario_options(peers=20, method="challenger", rate=1.0)
@click.option(
    "--cycle",
    type=float,
    metavar="SECONDS",
    help="Time between a peer's messages.  [default: 0.2, and longer past 400 peers]",
)
@click.option(
    "--duration",
    type=float,
    metavar="SECONDS",
    help="Stop this long after all peers are up.  [default: at Ctrl-C or a table's end; 30 for a stream "
    "with --json]",
)
@click.option(
    "--churn-by",
    type=click.Choice(["offline", "kill"]),
    default="offline",
    show_default=True,
    help="Whether churn cuts a peer off, or kills it with SIGKILL and restarts it.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Of the dashboard, on 127.0.0.1.  [default: 8480, or any free one]",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    metavar="DIR",
    help="Save the run there, as run.csv and run.png.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def command(
    scenario: "Scenario",
    cycle: float | None,
    duration: float | None,
    churn_by: str,
    port: int | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Watch real peers learn on this machine, and break them.

    Each peer is a process of its own, on real sockets. The terminal shows the error as it falls, and
    the address of a dashboard.

    \b
    Examples:
      driftpeer testbed
      driftpeer testbed --peers 200 --faults af-hard --duration 60 --out run
      driftpeer testbed --data rows.csv --label class
    """
    import msgspec
    import uvloop

    from peer.scenario import Workload
    from peer.testbed.local import Settings, run_testbed
    from peer.testbed.shared import Absence
    from peer.testbed.terminal import describe_summary

    workload = Workload(scenario)
    for note in workload.notes:
        click.echo(note, err=True)
    if cycle is None:
        cycle = max(_SHORTEST_DEFAULT_CYCLE, scenario.peers / _MESSAGES_PER_SECOND)
    if duration is None and as_json and not workload.in_order:
        duration = _JSON_SECONDS
    settings = Settings(cycle, duration, Absence.KILLED if churn_by == "kill" else Absence.OFFLINE, port, out)
    summary = uvloop.run(run_testbed(workload, settings, progress))
    click.echo(msgspec.json.encode(summary) if as_json else describe_summary(summary))
