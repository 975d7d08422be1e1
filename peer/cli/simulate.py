"""`driftpeer simulate`."""

from typing import TYPE_CHECKING

import click

from peer.cli.progress import progress
from peer.cli.scenario_flags import scenario_options

if TYPE_CHECKING:
    from peer.lab.trial import TrialResult
    from peer.scenario import Scenario

_HELD_BACK = 0.2  # a share of the rows, or of half a concept's time
_BARS = "▁▂▃▄▅▆▇█"
_CURVE_WIDTH = 60
_SECONDS = click.FloatRange(0.001, 1e9)


@click.command("simulate")
@scenario_options(peers=100, method="challenger", rate=1.0)
@click.option(
    "--cycles",
    type=click.IntRange(min=1),
    metavar="N",
    help="Length of the run.  [default: 2000, or until a table ends]",
)
@click.option(
    "--duration", type=_SECONDS, metavar="SECONDS", help="Length of the run, as the testbed takes it."
)
@click.option(
    "--cycle",
    type=_SECONDS,
    default=0.2,
    metavar="SECONDS",
    help="Turns --duration into cycles.  [default: 0.2]",
)
@click.option(
    "--score-from",
    type=click.IntRange(min=0),
    metavar="CYCLE",
    help="Where scoring starts.  [default: halfway, or 0 for a table in file order]",
)
@click.option("--cpu", is_flag=True, help="Also report CPU time, which differs from run to run.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with the error curve.")
def command(
    scenario: "Scenario",
    cycles: int | None,
    duration: float | None,
    cycle: float,
    score_from: int | None,
    cpu: bool,
    as_json: bool,
) -> None:
    """Try a scenario in virtual time, on the code that real peers run.

    --method also takes the paper's baselines: local, cache-based, vote, cached-vote, vote-with-delay,
    cached-vote-with-delay and global.

    \b
    Examples:
      driftpeer simulate --method adagolf --faults af-mild
      driftpeer simulate --data rows.csv --label class --peers 20 --rate 0.05
    """
    import msgspec

    from peer.lab.trial import experiment_for, run_trial

    if cycles is None and duration is not None:
        cycles = max(1, round(duration / cycle))
    experiment = experiment_for(scenario)
    for note in experiment.workload.notes:
        click.echo(note, err=True)
    with progress("simulating") as update:
        result = run_trial(experiment, cycles, score_from, compare=True, points=_CURVE_WIDTH, progress=update)
    if advice := _held_back(scenario, result):
        click.echo(advice, err=True)
    fields = msgspec.structs.asdict(result)
    if not cpu:  # so that the same seed gives the same output
        del fields["cpu_us_per_peer_cycle"]
    click.echo(msgspec.json.encode(fields) if as_json else _summary(result, cpu))


def _held_back(scenario: "Scenario", result: "TrialResult") -> str | None:
    """Says so if sites take too long to gather `min_rows` rows, for this scenario."""
    if scenario.method != "challenger" or scenario.min_rows == 1:
        return None
    gathering = scenario.min_rows / scenario.rate if scenario.rate else 0.0
    if result.rows_waiting > _HELD_BACK:
        cause = f"{result.rows_waiting:.0%} of the rows still wait to be shared"
    elif 0 < _HELD_BACK * scenario.drift_period / 2 < gathering:
        cause = f"a site takes {gathering:,.0f} cycles to gather a group, so changes are followed late"
    else:
        return None
    advice = "Sites that trust each other can set --min-rows 1."
    if not scenario.linear:
        advice += " Once the model has curves, a group is 100 rows or more; --linear prevents that."
    return f"min_rows = {scenario.min_rows} holds this scenario back: {cause}. {advice}"


def _summary(result: "TrialResult", cpu: bool) -> str:
    errors = {
        result.method: result.error,
        "each peer alone": result.error_alone,
        "one central learner": result.error_central,
        "repeating the last label": result.error_repeat_previous,
    }
    top = max(point.error for point in result.curve) or 1.0
    curve = "".join(_BARS[round((len(_BARS) - 1) * point.error / top)] for point in result.curve)
    cost = f"{result.messages_per_peer_cycle:.2f} messages, {result.bytes_per_peer_cycle:,.0f} bytes"
    if cpu:
        cost += f", {result.cpu_us_per_peer_cycle:,.0f} µs of CPU"
    return "\n".join(
        [
            f"Error ({result.scoring}), cycles {result.score_from:,} to {result.cycles:,}",
            *(f"  {name:<26}{error:.3f}" for name, error in errors.items() if error is not None),
            *_quality(result),
            f"Whole run, 0 to {top:.2f}: {curve}",
            f"Per peer and cycle: {cost}",
        ]
    )


def _quality(result: "TrialResult") -> list[str]:
    from peer.lab.trial import Quality

    head, lines = [], []
    for name, one in result.quality.items():
        if isinstance(one, Quality):
            head = [f"{'Probabilities':<18}{'AUC':>8}{'average precision':>19}{'log loss':>10}"]
            figures = f"{_figure(one.auc):>8}{_figure(one.average_precision):>19}{one.log_loss:>10.3f}"
        else:
            head = [f"{'Values':<18}{'RMSE':>12}{'MAE':>12}{'coverage':>10}"]
            figures = f"{one.rmse:>12.5g}{one.mae:>12.5g}{_figure(one.coverage):>10}"
        lines.append(f"  {name:<16}{figures}".rstrip())
    return head + lines


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
