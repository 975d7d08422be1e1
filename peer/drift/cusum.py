"""Bernoulli CUSUM charts on a classifier's errors (Page's scheme, with self-estimated rates).

A change that hardly moves the overall error is often plain in a small group of rows, so each row
counts in up to three groups: all rows, those with its predicted class, and the least sure of those.
An alarm is only a suspicion, since a learner's errors also move as it learns. The caller checks it.
"""

import numpy as np
from numpy.typing import NDArray

from peer.drift.ddm import RIGHT, SKIPPED, Correctness
from peer.drift.jit import inner, kernel
from peer.schema.columns import MAX_CLASSES

ODDS = (0.5, 1.5, 2.5, 6.0)  # each group has a chart for each of these changes in the odds of an error
UNSURE = 0.25  # the share of a class's predictions, by lowest margin, that make its unsure group
RECENCY = 1.5  # above 1, a group's usual error rate favours later rows, and so forgets the learning curve
# One rise alarms again when it has lasted so many times as long, or its ratio has grown to this power.
RETRY_ROWS, RETRY_POWER = 1.5, 1.25

GROUP = np.dtype(
    [
        ("rows", "f8"),
        ("usual", "f8"),
        ("cut", "f8"),  # the margin below which a prediction is unsure
        ("ratio", "f8", len(ODDS)),  # each chart's likelihood ratio, at least 1
        ("since", "i8", len(ODDS)),  # the row from which the ratio has been above 1
        ("alarm_row", "i8", len(ODDS)),  # of its last alarm
        ("alarm_ratio", "f8", len(ODDS)),
    ]
)
Groups = NDArray[np.void]


def new_groups() -> Groups:
    """All rows, then two groups for each class."""
    groups = np.zeros(1 + 2 * MAX_CLASSES, GROUP)
    groups["usual"] = 0.5
    groups["ratio"] = groups["cut"] = 1.0
    return groups


@kernel()
def threshold(rows: float) -> float:
    """The likelihood ratio that is suspicious in a concept this old.

    It grows faster than the rows, so the chance of a false alarm stays bounded however many there are.
    """
    return 3 * max(rows, 200.0) ** 1.25


@kernel()
def watch(
    groups: Groups,
    correct: Correctness,
    predicted: NDArray[np.int16],
    margins: NDArray[np.float32],
    first: int,
    armed_from: int,
) -> tuple[int, int]:
    """Follow rows numbered from `first` up to an alarm: its row, and the row where its chart began to rise.

    Both are -1 if there is none. No row before `armed_from` raises one.
    """
    bar = 0.0
    for index in range(len(correct)):
        if correct[index] == SKIPPED:
            continue
        row, wrong = first + index, np.float64(RIGHT - correct[index])  # 1 or 0, with no branch
        own = 1 + 2 * predicted[index]
        unsure = _is_unsure(groups[own], margins[index])
        high = _update(groups[0], wrong, row, bar) | _update(groups[own], wrong, row, bar)
        if unsure:
            high |= _update(groups[own + 1], wrong, row, bar)
        if high and row >= armed_from:
            bar = threshold(groups[0]["rows"])  # it only rises, so the last one screens out most rows
            since = min(
                _alarm(groups[0], bar, row), _alarm(groups[own], bar, row), _alarm(groups[own + 1], bar, row)
            )
            if since <= row:
                return row, since
    return -1, -1


@inner(forceinline=True)
def _update(group: np.void, wrong: float, row: int, bar: float) -> bool:
    """Count a row, and say whether any ratio is above `bar`. Has no branch, which would be mispredicted."""
    usual, high = group["usual"], False
    group["rows"] += 1
    group["usual"] += (wrong - usual) * (RECENCY / (group["rows"] + 2 * RECENCY))
    for chart in range(len(ODDS)):
        ratio = group["ratio"][chart] * ((1 + wrong * (ODDS[chart] - 1)) / (1 + usual * (ODDS[chart] - 1)))
        group["ratio"][chart] = min(max(ratio, 1.0), 1e200)
        group["since"][chart] = max(group["since"][chart], (row + 1) * (ratio <= 1))
        high |= ratio > bar
    return high


@inner()
def _alarm(group: np.void, bar: float, row: int) -> int:
    """The earliest row at which a chart that now alarms began to rise; past all rows if none does."""
    earliest = 2**62
    for chart in range(len(ODDS)):
        ratio, since = group["ratio"][chart], group["since"][chart]
        longer = row - since > RETRY_ROWS * (group["alarm_row"][chart] - since)
        if ratio > bar and (longer or ratio > group["alarm_ratio"][chart] ** RETRY_POWER):
            group["alarm_row"][chart], group["alarm_ratio"][chart] = row, ratio
            earliest = min(earliest, since)
    return earliest


@inner()
def _is_unsure(group: np.void, margin: float) -> bool:
    """Also moves the group's cut towards the UNSURE quantile of its margins, whatever their scale."""
    unsure = margin < group["cut"]
    step = max(0.002, 8 / (group["rows"] + 16))
    group["cut"] = max(group["cut"] * (1 + step * (UNSURE - unsure)), 1e-6)
    return unsure
