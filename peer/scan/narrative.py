"""A scan's findings in plain sentences."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from peer.drift.mosum import critical_value
from peer.scan.changes import Traces
from peer.scan.conditions import Condition, find_subgroup
from peer.scan.findings import Change, ColumnChange
from peer.scan.result import Result
from peer.scan.shifts import CHANCE
from peer.scan.timeline import FIRST, SECOND

KINDS = {
    "rule": "The rule changed",
    "inputs": "The inputs shifted",
    "class_shares": "The class shares shifted",
}
LISTED = 4  # items in a sentence
NOTABLE = 0.1  # Cohen's h, by which a class's share must change to be remarked on
SWINGS = 0.3  # the share of a column's variance that lies between long runs of rows
RUNS, RUN_BINS = 128, 4  # at most so many runs, of at least so many bins


def opening(result: Result) -> list[str]:
    """What a reader should know first."""
    sentences = ["The rows run from {} to {}.".format(*result.dates)] if result.dates else []
    sentences += _rule(result)
    chance = critical_value(len(result.changes), CHANCE)
    notable = [change for change in result.changes if size(change) > NOTABLE and weight(change) > chance]
    if largest := max(notable, key=weight, default=None):
        sentences += _episode(result, largest)
    return sentences + _inputs(result)


def facts(traces: Traces, change: Change) -> list[str]:
    """The class shares before and after, and each column's change."""
    lines = _outcomes(traces, change) if change.labelled else []
    lines += [_column(traces, own) for own in change.details[: 2 * LISTED]]
    if rest := [
        name for name in change.columns if all(own.column != name for own in change.details[: 2 * LISTED])
    ]:
        lead = "The label depends in a new way on" if change.kind == "rule" else "Also changed:"
        lines.append(f"{lead} {_listed(rest)}.")
    return lines


def conditions(traces: Traces, change: Change) -> list[str]:
    """A sentence on the rows in which the change is plainest, if some stand out."""
    name = focus(traces, change)
    if change.kind != "rule" and size(change) < NOTABLE:
        return []
    if not (found := find_subgroup(traces, change, name)):
        return []
    where = " and ".join(_condition(traces, own) for own in found.conditions)
    subject, sizes, rates = class_name(traces, name), found.sizes, found.rates
    if change.kind == "rule":
        return [
            f"Where {where}, the share of {subject} {_moved(*rates)} ({percent(sizes[1])} of rows are such)."
        ]
    high = int(_effect(change, name) > 0)
    share = _moved(*rates) if min(sizes) else f"was {percent(rates[high])}"
    return [
        f"Most of the {('lost', 'extra')[high]} rows of {subject} are where {where}. There its share "
        f"{share}; such rows were {percent(sizes[0])} of all before and {percent(sizes[1])} after."
    ]


def when(change: Change) -> str:
    row = f"row {change.position:,}"
    if change.time:
        return f"{'on' if change.kind == 'rule' else 'around'} {change.time.replace('T', ' ')} ({row})"
    return f"{'at' if change.kind == 'rule' else 'near'} {row}"


def focus(traces: Traces, change: Change) -> str:
    """The class to speak of: the rarer of two, or else the one whose share changed most."""
    if len(traces.classes) == 2:
        return traces.classes[int(traces.bins.classes.sum(axis=0).argmin())]
    return max(change.before.shares, key=lambda name: abs(_effect(change, name)))


def size(change: Change) -> float:
    """How far the class shares moved."""
    return max(abs(_effect(change, name)) for name in change.before.shares)


def weight(change: Change) -> float:
    """How far the class shares moved, in squared standard errors."""
    return size(change) ** 2 / sum(1 / (own.stop - own.start) for own in (change.before, change.after))


def class_name(traces: Traces, name: str) -> str:
    label = traces.units.schema.label
    return f"{label} in {name}" if traces.numeric else f"{label} = {name}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 or not share else f"{100 * share:.2g}%"


def number(value: float, step: float) -> str:
    """With just enough decimals to show a difference of `step`."""
    digits = max(0, 1 - math.floor(math.log10(abs(step) or abs(value) or 1)))
    return f"{round(value, digits) + 0.0:,.{digits}f}" if digits < 7 and abs(value) < 1e12 else f"{value:.4g}"


def _rule(result: Result) -> list[str]:
    drifts = [change for change in result.changes if change.kind == "rule"]
    rule = f"the rule that gives {result.traces.units.schema.label}"
    if not drifts:
        steady = all(change.kind != "class_shares" for change in result.changes)
        return [f"No change was found in {rule}{', so one model can serve for all rows' * steady}."]
    if result.method == "ddm":
        return [
            f"DDM reports {_times(len(drifts))} that {rule} changed. This method does not check its alarms."
        ]
    often = _commonest(drifts)
    listed = f": {_listed(map(when, drifts))}" if len(drifts) <= LISTED else f", last {when(drifts[-1])}"
    last = result.segments[-1]
    return [
        f"{_capital(rule)} changed {_times(len(drifts))}{listed}.",
        *[f"What changed is mostly how it depends on {often}."] * bool(often),
        *(
            f"Since the last change: {text[0].lower()}{text[1:]}"
            for text in conditions(result.traces, drifts[-1])
        ),
        f"The last {last.stop - last.start:,} rows follow concept {last.concept}, which "
        + ("also held earlier." if last.returns else "is new: a model of older rows needs retraining."),
    ]


def _episode(result: Result, change: Change) -> list[str]:
    """The largest change in the outcome, with its other end if it came and went."""
    traces, name = result.traces, focus(result.traces, change)
    ends = (change.before.start, change.after.stop)
    undoing = [
        other
        for other in result.changes
        if other.position in ends and -_effect(other, name) / _effect(change, name) > 0.5
    ]
    first, *rest = sorted([change, *sorted(undoing, key=size)[-1:]], key=lambda own: own.position)
    text = f"The largest change in the outcome: {_outcome(traces, first, name)} {when(first)}"
    text += "".join(f", and {_outcome_moved(traces, own, name)} {when(own)}" for own in rest)
    if first.kind == "rule":
        return [text + "."]
    columns = [f"At the same time, {_column(traces, own)}" for own in first.details[:1]]
    return [" ".join([text + ".", *columns]), *conditions(traces, first)]


def _inputs(result: Result) -> list[str]:
    shifts = [change for change in result.changes if change.kind == "inputs"]
    sentences = [f"The inputs shifted {_times(len(shifts))}, mostly in {_commonest(shifts)}."] * bool(shifts)
    sentences += [
        f"{own.column} {'goes empty' if own.after > own.before else 'starts to be filled'} {when(change)}."
        for change in shifts
        for own in change.details
        if own.measure == "empty" and abs(own.after - own.before) > 0.5
    ][:LISTED]
    named = {name for change in shifts for name in change.columns}
    if swinging := [name for name in _swinging(result.traces) if name not in named]:
        sentences.append(
            f"There are swings throughout in {_listed(swinging)}, which are not counted as changes."
        )
    return sentences


def _swinging(traces: Traces) -> list[str]:
    """Columns that follow a season, or wander."""
    bins = traces.bins
    cuts = np.arange(0, len(bins.flat), max(RUN_BINS, len(bins.flat) // RUNS))
    rows, sums = (np.add.reduceat(own, cuts) for own in (bins.present, bins.moment(FIRST)))
    common = sums.sum(axis=0) ** 2 / np.maximum(rows.sum(axis=0), 1)
    between, total = (sums**2 / np.maximum(rows, 1)).sum(axis=0), bins.moment(SECOND).sum(axis=0)
    features = np.flatnonzero(between - common > SWINGS * (total - common) + 1e-6 * total)
    return list(dict.fromkeys(traces.units.columns[feature] for feature in features))


def _outcomes(traces: Traces, change: Change) -> list[str]:
    names = sorted(change.before.shares, key=lambda name: -abs(_effect(change, name)))[:LISTED]
    before, after = change.before.shares, change.after.shares
    shares = (f"“{name}” {percent(before[name])} → {percent(after[name])}" for name in sorted(names))
    line = f"Class shares{' that changed most' * (len(before) > LISTED)}: {', '.join(shares)}."
    return [_capital(_outcome(traces, change, "")) + ".", line] if traces.numeric else [line]


def _outcome(traces: Traces, change: Change, name: str) -> str:
    label = traces.units.schema.label
    subject = f"the mean of {label}" if traces.numeric else f"the share of {class_name(traces, name)}"
    return f"{subject} {_outcome_moved(traces, change, name)}"


def _outcome_moved(traces: Traces, change: Change, name: str) -> str:
    if change.before.mean is not None and change.after.mean is not None:
        return _moved(change.before.mean, change.after.mean, shares=False)
    return _moved(change.before.shares[name], change.after.shares[name])


def _moved(before: float, after: float, shares: bool = True) -> str:
    old, new = (percent(own) if shares else number(own, after - before) for own in (before, after))
    return f"stayed at {old}" if old == new else f"{'rose' if after > before else 'fell'} from {old} to {new}"


def _column(traces: Traces, own: ColumnChange) -> str:
    subject = {
        "mean": "its mean",
        "spread": "its standard deviation",
        "share": "its share",
        "empty": "empty cells",
    }
    within = f" among rows with {class_name(traces, own.within)}" if own.within else ""
    moved = _moved(own.before, own.after, own.measure in ("share", "empty"))
    return f"{own.feature}: {subject[own.measure]}{within} {moved}."


def _condition(traces: Traces, own: Condition) -> str:
    name = traces.units.names[own.feature]
    if not traces.units.schema.numeric[own.feature]:
        return name if own.above else f"not {name}"
    return f"{name} {'>' if own.above else '<='} {number(own.threshold, traces.units.scale[own.feature] / 3)}"


def _effect(change: Change, name: str) -> float:
    """Cohen's h, which weighs a rare class's change as statistics does."""
    before, after = (math.asin(math.sqrt(own.shares[name])) for own in (change.before, change.after))
    return 2 * (after - before) if change.labelled else 0.0


def _commonest(changes: Sequence[Change]) -> str:
    counts = Counter(name for change in changes for name in change.columns)
    return _listed(name for name, _ in counts.most_common(LISTED))


def _listed(items: Iterable[str]) -> str:
    names = list(items)
    *first, last = (
        [*names[:LISTED], f"{len(names) - LISTED:,} more"] if len(names) > LISTED else names or [""]
    )
    return f"{', '.join(first)} and {last}" if first else last


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
