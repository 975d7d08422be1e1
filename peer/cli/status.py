"""`driftpeer status`"""

import textwrap
from typing import TYPE_CHECKING, Any

import click

from peer.cli.connection import connection_options
from peer.cli.output import json_option, print_json

if TYPE_CHECKING:
    from peer.client import Client


@click.command("status")
@json_option
@connection_options
def command(client: "Client", as_json: bool) -> None:
    """Show how a peer is doing, and say in plain words what is wrong.

    \b
    Example:
      driftpeer status --url http://127.0.0.1:8470
    """
    status = client.status()
    if as_json:
        print_json(status)
        return
    for name, value in _facts(status).items():
        click.echo(f"{name:<9} {value}")
    problems = status["diagnosis"]
    click.echo()
    for problem in problems:
        click.echo(textwrap.fill(problem, 100, initial_indent="! ", subsequent_indent="  "))
    if not problems:
        click.echo("No problems found." if status["view_size"] else _alone(status))


def _facts(status: dict[str, Any]) -> dict[str, str]:
    model, report = status["model"], status["report"]
    if model is not None:
        learned = f"age {model['age']:,}"
        if "version" in model:  # a peer of the first release has none
            learned += f", version {model['version']}" + " (pinned)" * bool(status.get("pinned"))
        functions = status.get("model_functions")
        learned += f", {functions:,} non-linear functions" if functions else ", linear"
    elif status["rows_accepted"]:
        learned = "none yet: learning from the first rows"
    else:
        learned = "none yet: no peer in reach has had a row"
    error, accuracy = "network error {:.1%}", "{:.1%} right on late labels"
    if status.get("predicts") == "number":
        error, accuracy = (
            "{:.1%} of the network's rows outside intervals",
            "{:.1%} of late labels within them",
        )
    if report["error"] is not None:
        learned += f", {error.format(report['error'])}, {report['drifts']} drifts seen"
    if status["live_accuracy"] is not None:
        learned += f", {accuracy.format(status['live_accuracy'])}"
    peers = f"{status['view_size']} in view"
    if report["peers"] is not None:
        peers += f", about {report['peers']:,} in the cluster"
    rows = f"{status['rows_accepted']:,} accepted"
    if report["waiting"]:
        rows += f", {report['waiting']:,} waiting to be shared"
    if report.get("held"):
        rows += f", {report['held']:,} held"
    name = status.get("name")
    sealing, *accepted = status["keys"]
    return {
        "peer": f"{status['id']} at {status['gossip_address']}" + (f", named {name}" if name else ""),
        "method": status["method"],
        "cycles": "{cycles:,} run, {cycles_missed:,} missed, one every {cycle:g} s".format_map(status),
        "model": learned,
        "rows": rows,
        "peers": peers,
        "messages": f"{status['messages_sent']:,} sent, {status['messages_received']:,} received",
        "rejected": ", ".join(f"{count:,} {reason}" for reason, count in status["rejected"].items())
        or "none",
        "key": sealing + (f", also accepts {', '.join(accepted)}" if accepted else ""),
    }


def _alone(status: dict[str, Any]) -> str:
    if status["seeds"]:
        return "No other peer has been heard yet."
    return "This peer is alone: it was given no --join, and no other has joined it."
