"""Run a scenario to its end, and score it."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from math import ceil
from random import Random

import msgspec
import numpy as np

from peer.lab.baselines import BASELINES, Baseline
from peer.lab.learners import SCORED_PEERS, Learners
from peer.lab.simulator import VARIANTS, Simulation
from peer.learning.metrics import measure, measure_values
from peer.learning.model import Floats, Labels
from peer.learning.outputs import in_units
from peer.protocol.methods import METHODS, Factory
from peer.scenario import Scenario, reference_for
from peer.scenario.reference import KEPT_ROWS, KEPT_TESTS, ReferenceLearner
from peer.schema.columns import Schema

ALL_METHODS = (*METHODS, *VARIANTS, *BASELINES)
DEFAULT_CYCLES = 2_000
# Gossip is scored often, on a few peers: an occasional look at many could miss a quick recovery.
SCORINGS = 6_000  # models scored in a run, at least
MAX_SCORED = 4_000  # cycles
LOOKS = 100  # at learners that must be fitted first: the baselines, and the reference learners


class Point(msgspec.Struct):
    """The mean over a stretch of cycles that ends with `cycle`."""

    cycle: int
    error: float


class Quality(msgspec.Struct):
    """Of a learner's probabilities. Past two classes, the rankings are means over the classes."""

    auc: float | None
    average_precision: float | None
    log_loss: float


class TargetQuality(msgspec.Struct):
    """In the target's unit."""

    rmse: float
    mae: float
    coverage: float | None  # of the 90% intervals, for a learner that gives some


class TrialResult(msgspec.Struct, kw_only=True):
    method: str
    peers: int
    cycles: int
    score_from: int
    scoring: str  # "test set" or "test-then-train"
    error: float
    error_alone: float | None = None
    error_central: float | None = None
    error_repeat_previous: float | None = None
    quality: dict[str, Quality | TargetQuality] = {}  # on a table or a target: joined, alone and central
    rows_waiting: float = 0.0  # the share of the current concept's rows that `min_rows` holds back at the end
    messages_per_peer_cycle: float
    bytes_per_peer_cycle: float
    cpu_us_per_peer_cycle: float  # the one figure that the seed does not decide
    drifts: list[float]
    curve: list[Point]


def experiment_for(scenario: Scenario, method: Factory | None = None) -> Learners:
    if scenario.method not in ALL_METHODS:
        raise ValueError(f"unknown method {scenario.method!r}; choose from {', '.join(ALL_METHODS)}")
    return Baseline(scenario) if scenario.method in BASELINES else Simulation(scenario, method)


def run_trial(
    experiment: Learners,
    cycles: int | None = None,
    score_from: int | None = None,
    *,
    compare: bool = False,
    points: int = 100,
    progress: Callable[[float], None] | None = None,
) -> TrialResult:
    """Run `experiment` on until it has done `cycles`, and score it from `score_from`.

    By default a stream is scored over the second half, and a table in order from end to end.
    `compare` adds what peers would get alone and what a central learner would get.
    """
    scenario, workload = experiment.scenario, experiment.workload
    cycles = min(cycles or workload.cycles or DEFAULT_CYCLES, workload.cycles or 2**63)
    if score_from is None:
        score_from = 0 if workload.in_order else cycles // 2
    if score_from >= cycles:
        raise ValueError(f"score-from must be before the run's end, at cycle {cycles:,}")

    reference = reference_for(workload) if compare else None
    random, run = Random(scenario.seed), range(experiment.cycle, cycles)
    looks = _spread(score_from, cycles, LOOKS, random)
    scored: range | set[int] = run
    if not workload.in_order:
        # The same density throughout, so that no stretch weighs more in a mean than another.
        count = ceil(max(points, LOOKS * len(run) / (cycles - score_from)))
        count = count if isinstance(experiment, Baseline) else max(count, MAX_SCORED)
        scored = _spread(run.start, cycles, count, random) if count < len(run) else run
    sample = min(SCORED_PEERS, max(3, ceil(SCORINGS / len(scored))))

    predictions: deque[tuple[Floats, Labels]] = deque(maxlen=KEPT_ROWS if workload.in_order else KEPT_TESTS)
    if compare and (scenario.data is not None or workload.schema.target):
        experiment.on_scored = lambda *scored: predictions.append(scored)

    # Mistakes and predictions: for each point of the curve, and from `score_from` on.
    stretches = min(points, len(run))
    curve, total, seconds = np.zeros((stretches, 2)), np.zeros(2), 0.0
    for cycle in run:
        before, started = (experiment.mistakes, experiment.tested), time.process_time()
        rows = experiment.step()
        seconds += time.process_time() - started
        if cycle in scored:
            if workload.in_order:
                tally = experiment.mistakes - before[0], experiment.tested - before[1]
            else:
                tally = experiment.error(sample=sample), 1
            curve[run.index(cycle) * stretches // len(run)] += tally
            total += tally if cycle >= score_from else 0
        if reference is not None:
            reference.observe(rows)
            if cycle in looks or (workload.in_order and cycle in (score_from - 1, cycles - 1)):
                reference.measure(cycle)
        if progress is not None:
            progress((cycle + 1) / cycles)
    if not total[1]:
        raise ValueError(
            f"no row arrives between cycles {score_from:,} and {cycles:,}, so none can be scored"
        )

    alone, central = (None, None) if reference is None else reference.mean(score_from)
    peer_cycles = scenario.peers * cycles
    seconds_per_cycle = experiment.time_fitting() if isinstance(experiment, Baseline) else seconds / len(run)
    return TrialResult(
        method=scenario.method,
        peers=scenario.peers,
        cycles=cycles,
        score_from=score_from,
        scoring="test-then-train" if workload.in_order else "test set",
        error=float(total[0] / total[1]),
        error_alone=alone,
        error_central=central,
        error_repeat_previous=workload.repeat_error() if workload.in_order else None,
        quality=_quality(predictions, reference, workload.schema),
        rows_waiting=_waiting(experiment),
        messages_per_peer_cycle=experiment.messages / peer_cycles,
        bytes_per_peer_cycle=experiment.bytes_sent / peer_cycles,
        cpu_us_per_peer_cycle=1e6 * seconds_per_cycle / scenario.peers,
        drifts=workload.drifts(cycles - 1),
        curve=[
            Point(run.start + ceil((at + 1) * len(run) / stretches), wrong / tried)
            for at, (wrong, tried) in enumerate(curve.tolist())
            if tried
        ],
    )


def _quality(
    joined: Sequence[tuple[Floats, Labels]], reference: ReferenceLearner | None, schema: Schema
) -> dict[str, Quality | TargetQuality]:
    if not joined or reference is None:
        return {}
    together = (
        np.concatenate([chances for chances, _ in joined]),
        np.concatenate([truth for _, truth in joined]),
    )
    sides = zip(("joined", "alone", "central"), (together, *reference.predictions()), strict=True)

    def judge(outputs: Floats, truth: Labels) -> Quality | TargetQuality:
        if schema.target:
            return msgspec.convert(measure_values(outputs, in_units(truth, schema)), TargetQuality)
        return msgspec.convert(measure(outputs, truth, schema.classes), Quality)

    return {name: judge(*side) for name, side in sides if side}


def _waiting(experiment: Learners) -> float:
    if not isinstance(experiment, Simulation) or experiment.cluster.min_rows == 1:
        return 0.0
    methods = [node.method for node in experiment.nodes]
    waiting = sum(min(method.report().waiting, experiment.cluster.min_rows - 1) for method in methods)
    shared = max(sum(site.rows for site in method.sites()) for method in methods[:SCORED_PEERS])
    return waiting / max(waiting + shared, 1)


def _spread(start: int, end: int, count: int, random: Random) -> set[int]:
    """A random cycle from each of `count` equal stretches: a fixed step could keep time with the drift."""
    return {start + int((part + random.random()) * (end - start) / count) for part in range(count)}
