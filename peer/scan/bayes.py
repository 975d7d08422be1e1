"""Naive Bayes, the learner whose errors the detectors watch, and the mapper that runs it.

Its whole state is an array of sums, shaped (classes, 3, width + 1): per class and feature, the cells
present, their sum and the sum of their squares; the last feature counts rows, not cells. Features lie
on a grid that makes these sums exact. So statistics add and subtract without rounding, in any order,
and that is why chunks can be learned apart and still give the answer of one sequential pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peer.drift.ddm import RIGHT, SKIPPED, WRONG, Correctness
from peer.drift.jit import inner, kernel
from peer.learning.encode import LIMIT
from peer.learning.model import LINEAR_RANGE, Floats

Cells = NDArray[np.float32]  # (rows, width) features on the grid; NaN where missing
Classes = NDArray[np.int16]  # negative for a row with no label
Margins = NDArray[np.float32]

GRID = 4096.0  # steps to a standard deviation; sums are exact until the squares add up to 2**29
RUN = 128  # cells that are put on the grid together
BLOCK = 256  # the most rows that are predicted before the weights are worked out again
ROWS_SEEN = (0, 1, -1)  # a spare place in the statistics; counts rows with no label too
POOLED_ROWS = 10.0  # a class's variance counts this many rows of the variance within all classes
CHANCE = 9.0  # squared standard errors
VARIANCE_FLOOR = 0.01  # as a share of the feature's variance over all classes


def to_cells(features: Floats, center: Floats, scale: Floats) -> Cells:
    """Features scaled, squashed as a peer's model does but over the encoder's whole range, on the grid."""
    cells = np.empty(features.shape, np.float32)
    # A narrow table is taken several rows at a time, to fill the vector instructions.
    rows = max(1, RUN // len(center))
    _to_grid(features.ravel(), np.tile(center, rows), np.tile(scale, rows), cells.ravel())
    return cells


@kernel()
def _to_grid(source: Floats, centers: Floats, scales: Floats, flat: Cells) -> None:
    for start in range(0, len(flat), len(centers)):
        values, run, far = source[start : start + len(centers)], flat[start : start + len(centers)], False
        for at in range(len(run)):  # has no branch, so that it can use vector instructions
            value = (values[at] - centers[at]) / scales[at]
            run[at] = np.rint(value * GRID) / GRID
            far |= abs(value) > LINEAR_RANGE
        for at in range(len(run) if far else 0):
            size = abs((values[at] - centers[at]) / scales[at])
            if LINEAR_RANGE < size < np.inf:
                size = LINEAR_RANGE + np.log1p(min(size, LIMIT) - LINEAR_RANGE)
                run[at] = np.copysign(np.rint(size * GRID) / GRID, run[at])


@inner()
def unsquashed(cell: float) -> float:
    """`model.unsquash`, for compiled code."""
    if abs(cell) <= LINEAR_RANGE:
        return cell
    return np.copysign(LINEAR_RANGE + np.expm1(abs(cell) - LINEAR_RANGE), cell)


def untrained(classes: int, width: int) -> Floats:
    return np.zeros((classes, 3, width + 1))


def with_classes(statistics: Floats, classes: int) -> Floats:
    """`statistics` (one learner's, or a stack), with room for classes that have turned up since."""
    missing = classes - statistics.shape[-3]
    if not missing:
        return statistics
    return np.pad(statistics, [(0, 0)] * (statistics.ndim - 3) + [(0, missing), (0, 0), (0, 0)])


def count(cells: Cells, labels: Classes, classes: int) -> Floats:
    """The statistics of these rows alone."""
    statistics = untrained(classes, cells.shape[1])
    _learn(statistics, cells, labels, 0, len(labels))
    return statistics


class RowScores(NamedTuple):
    correct: Correctness
    predicted: Classes
    margins: Margins  # by which the predicted class beat the next, in log-odds

    @classmethod
    def blank(cls, rows: int) -> "RowScores":
        return cls(np.empty(rows, np.int8), np.empty(rows, np.int16), np.empty(rows, np.float32))


def score(statistics: Floats, cells: Cells, labels: Classes) -> RowScores:
    """Test rows without learning them."""
    weights, scored = np.empty_like(statistics), RowScores.blank(len(labels))
    _weigh(statistics, weights)
    _test(weights, cells, labels, *scored, 0, len(labels))
    return scored


def mapper(statistics: Floats, cells: Cells, labels: Classes) -> tuple[Floats, Correctness, Classes, Margins]:
    """Test, then train, on a chunk: the new statistics, and then its `RowScores`."""
    statistics, scored = statistics.copy(), RowScores.blank(len(labels))
    map_rows(statistics, np.empty_like(statistics), cells, labels, *scored, 0, len(labels))
    return statistics, *scored


@kernel()
def map_rows(
    statistics: Floats,
    weights: Floats,
    cells: Cells,
    labels: Classes,
    correct: Correctness,
    predicted: Classes,
    margins: Margins,
    start: int,
    stop: int,
) -> None:
    """`mapper`, in place, on the rows from `start` to `stop`. `weights` is room to work in.

    Weights are renewed as the rows learned grow by an eighth, and at every multiple of BLOCK. A chunk
    that starts at such a multiple is therefore predicted as if the stream had not been cut there.
    """
    while start < stop:
        learned, step = int(statistics[ROWS_SEEN]), 1
        while step < BLOCK and 16 * step <= learned:
            step *= 2
        end = min(stop, start + step - learned % step)
        _weigh(statistics, weights)
        _test(weights, cells, labels, correct, predicted, margins, start, end)
        _learn(statistics, cells, labels, start, end)
        start = end


@kernel()
def _learn(statistics: Floats, cells: Cells, labels: Classes, start: int, stop: int) -> None:
    width = cells.shape[1]
    statistics[ROWS_SEEN] += stop - start
    for row in range(np.uintp(start), np.uintp(stop)):
        if labels[row] < 0:
            continue
        label, gaps = np.uint16(labels[row]), False
        statistics[label, 2, width] += 1  # a spare place, until the rows are added to each feature's below
        for feature in range(width):
            value = np.float64(cells[row, feature])
            gaps |= value != value
            value = value if value == value else np.float64(0)
            statistics[label, 1, feature] += value
            statistics[label, 2, feature] += value * value
        for feature in range(width if gaps else 0):
            statistics[label, 0, feature] -= np.isnan(cells[row, feature])
    for at in range(len(statistics)):
        rows, statistics[at, 2, width] = statistics[at, 2, width], 0.0
        for feature in range(width + 1 if rows else 0):
            statistics[at, 0, feature] += rows


@kernel(fastmath={"reassoc", "contract"})  # lets the sum over features use vector and fused instructions
def _test(
    weights: Floats,
    cells: Cells,
    labels: Classes,
    correct: Correctness,
    predicted: Classes,
    margins: Margins,
    start: int,
    stop: int,
) -> None:
    width = cells.shape[1]
    for row in range(np.uintp(start), np.uintp(stop)):
        winner, best, second = 0, weights[0, 0, width], -np.inf
        for label in range(1, len(weights)):
            total = weights[label, 0, width]
            for feature in range(width):
                value = np.float64(cells[row, feature])
                slope = weights[label, 1, feature] + weights[label, 2, feature] * value
                term = weights[label, 0, feature] + slope * value
                total += term if value == value else 0.0
            winner = label if total > best else winner
            best, second = max(best, total), max(second, min(best, total))
        correct[row] = SKIPPED if labels[row] < 0 else RIGHT if labels[row] == winner else WRONG
        predicted[row] = winner
        margins[row] = best - second if second > -np.inf else 0.0


@kernel()
def _weigh(statistics: Floats, weights: Floats) -> None:
    """Write each feature's log-likelihood in each class as a quadratic: Bernoulli if 0/1, else normal.

    Each is less the first class's, which so needs no sum over the features.
    """
    classes, width = statistics.shape[0], statistics.shape[2] - 1
    for at in range(weights.size):
        weights.flat[at] = 0.0
    for label in range(classes):
        weights[label, 0, width] = np.log(statistics[label, 0, width])  # a class never seen never wins
    for feature in range(width):
        rows = total = squares = within = 0.0
        for label in range(classes):
            if statistics[label, 0, feature]:
                rows += statistics[label, 0, feature]
                total += statistics[label, 1, feature]
                squares += statistics[label, 2, feature]
                within -= statistics[label, 1, feature] ** 2 / statistics[label, 0, feature]
        mean = total / rows
        variance = squares / rows - mean * mean
        if not variance > 0.01 / GRID**2:  # constant or always missing so far
            continue
        for label in range(classes):
            own_rows, own_total = statistics[label, 0, feature], statistics[label, 1, feature]
            if total == squares:
                # Smoothed towards the rate in all classes, by half a sighting of the rarer value.
                prior = 0.5 / min(mean, 1 - mean)
                rate = (own_total + prior * mean) / (own_rows + prior)
                weights[label, 0, feature] = np.log(1 - rate)
                weights[label, 1, feature] = np.log(rate / (1 - rate))
            else:
                center = (own_total + mean) / (own_rows + 1)
                scatter = statistics[label, 2, feature] - own_total**2 / max(own_rows, 1.0)
                # A class keeps only as much of its own variance as is beyond chance. Far from the rows
                # learned, as in a column with a trend, a chance difference would outweigh all else.
                pooled, floor = (squares + within) / rows, VARIANCE_FLOOR * variance
                own = (scatter + POOLED_ROWS * pooled) / (own_rows + POOLED_ROWS) + floor
                log_ratio = np.log(own / (pooled + floor))
                surprise = log_ratio**2 * own_rows / (2 * (1 - own_rows / rows) + 1e-9)
                spread = (pooled + floor) * np.exp(log_ratio * (1 - CHANCE / max(surprise, CHANCE)))
                weights[label, 0, feature] = -0.5 * (np.log(spread) + center * center / spread)
                weights[label, 1, feature] = center / spread
                weights[label, 2, feature] = -0.5 / spread
    for label in range(1, classes):
        for power in range(3):
            for feature in range(width):
                weights[label, power, feature] -= weights[0, power, feature]
