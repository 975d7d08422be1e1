"""The `ddm` method: Andrzejak and Gomes's Online Map-Reduce Drift Detection Method (Section III).

Chunks go round-robin to mappers that each have their own learner. The reducer merges a round's
correctness vectors, runs DDM on them, and signals back. A mapper takes a snapshot at a warning. Its
background learner is the difference between its statistics and that snapshot, so it costs nothing.
"""

from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import numpy as np

from peer.drift.ddm import NO_WARNING, SKIPPED, Correctness, Detector, new_detector, watch
from peer.drift.jit import kernel
from peer.learning.model import Floats
from peer.scan.bayes import Cells, Classes, Margins, RowScores, map_rows, mapper, untrained, with_classes
from peer.scan.buffer import HistoryBuffer
from peer.scan.findings import Drift
from peer.scan.runner import Runner
from peer.scan.segments import SegmentLog, Tally

MAX_LEAD = (
    4  # rounds by which the fastest mapper may pass the decision frontier before the slowest is skipped
)
PATIENCE = 0.05  # seconds more that it then gets, since on small chunks any pause is many rounds
BATCH_CELLS = 2**18  # of small rounds, run in one compiled call


class _Reducer:
    """DDM, and the state of every mapper: what each has learned, and had at the standing warning."""

    def __init__(self, buffer: HistoryBuffer, log: SegmentLog, mappers: int) -> None:
        self._buffer, self._log = buffer, log
        self.detector = new_detector()
        self.learners = np.array([untrained(buffer.class_count, buffer.width)] * mappers)
        self.snapshots = self.learners.copy()

    def rows(self, start: int, stop: int) -> tuple[Cells, Classes]:
        rows = self._buffer.rows(start, stop)
        self.learners = with_classes(self.learners, self._buffer.class_count)
        self.snapshots = with_classes(self.snapshots, self._buffer.class_count)
        return rows

    def merge(self, vectors: list[Correctness]) -> None:
        """Take one round's correctness vectors."""
        correct = np.concatenate(vectors)
        self.settle(correct, _reduce(self.detector, self.learners, self.snapshots, correct, self._log.rows))

    def settle(self, correct: Correctness, drift: int) -> None:
        """Take rows that DDM has seen. At a drift, save the snapshots and switch to background learners."""
        if drift >= 0:
            seen = drift + 1 - self._log.rows
            self._log.record(correct[:seen])
            state = self.detector[0]
            tail = Tally(
                int(state["rows"] - state["rows_before"]), int(state["errors"] - state["errors_before"])
            )
            self._log.close(Drift(int(state["warning"]), drift), tail, self.snapshots.sum(axis=0))
            self.learners -= self.snapshots
            # The rest of the round was tested by the old learners, and tells the new detector nothing.
            self.detector, correct = new_detector(), correct[seen:]
        self._log.record(correct)


def run_barrier(buffer: HistoryBuffer, log: SegmentLog, runner: Runner, mappers: int, chunk: int) -> None:
    """The go-on strategy: after each chunk, a mapper waits until the reducer has heard from all."""
    reducer, per_round = _Reducer(buffer, log, mappers), mappers * chunk
    parallel = chunk * buffer.width >= runner.grain / 2
    step = per_round if parallel else per_round * max(1, BATCH_CELLS // (per_round * buffer.width))
    while True:
        cells, labels = reducer.rows(log.rows, log.rows + step)
        if not len(labels):
            break
        if parallel:
            parts = [(cells[at : at + chunk], labels[at : at + chunk]) for at in range(0, len(labels), chunk)]
            outputs = runner.each(
                mapper, [(own, *part) for own, part in zip(reducer.learners, parts, strict=False)]
            )
            reducer.learners[: len(outputs)] = [output[0] for output in outputs]
            reducer.merge([output[1] for output in outputs])
        else:
            state = (
                reducer.detector,
                reducer.learners,
                reducer.snapshots,
                np.empty_like(reducer.learners[0]),
            )
            scored = RowScores.blank(len(labels))
            done, drift = _small_rounds(*state, cells, labels, *scored, chunk, log.rows)
            reducer.settle(scored.correct[:done], drift)
    log.finish(reducer.learners.sum(axis=0))


def run_frontier(buffer: HistoryBuffer, log: SegmentLog, runner: Runner, mappers: int, chunk: int) -> None:
    """The decision-frontier strategy: mappers run ahead of the reducer, which skips one that lags far."""
    reducer = _Reducer(buffer, log, mappers)
    frontier = 0  # the first round that is not merged
    upcoming = [0] * mappers  # each mapper's next round
    running: dict[
        int, tuple[Future[Any], int, Floats]
    ] = {}  # by mapper: its task, round, and learner as sent
    arrived: dict[tuple[int, int], Correctness] = {}  # by round and mapper

    def part(round_: int, index: int) -> tuple[Cells, Classes]:
        start = (round_ * mappers + index) * chunk
        return reducer.rows(start, start + chunk)

    while len(part(frontier, 0)[1]):
        for index in range(mappers):
            round_ = max(upcoming[index], frontier)
            if (
                index not in running
                and round_ < frontier + MAX_LEAD
                and len((rows := part(round_, index))[1])
            ):
                sent = reducer.learners[index].copy()
                running[index] = (runner.mappers.submit(mapper, sent, *rows), round_, sent)
                upcoming[index] = round_ + 1
        sizes = [len(part(frontier, index)[1]) for index in range(mappers)]
        complete = all((frontier, index) in arrived or not size for index, size in enumerate(sizes))
        tasks = [task for task, _, _ in running.values()]
        blocked = any(round_ == frontier + MAX_LEAD - 1 for round_, _ in arrived)
        # A mapper that has been skipped, and is still on that chunk, is not waited for again.
        patient = any(round_ == frontier for _, round_, _ in running.values())
        timeout = (PATIENCE if patient else 0) if blocked else None
        if complete or not wait(tasks, timeout, FIRST_COMPLETED).done:
            skipped = [np.full(size, SKIPPED, np.int8) for size in sizes]
            reducer.merge([arrived.pop((frontier, index), skipped[index]) for index in range(mappers)])
            frontier += 1
        for index in [index for index, (task, _, _) in running.items() if task.done()]:
            task, round_, sent = running.pop(index)
            learned, correct, _, _ = task.result()
            # Only the chunk is added, as a signal may have changed the learner since it was sent.
            reducer.learners[index, : len(sent)] += learned - sent
            if round_ >= frontier:
                arrived[round_, index] = correct
    log.finish(reducer.learners.sum(axis=0))


# numba's cache of these holds `map_rows` and `watch` too, and is renewed only when this file changes.
@kernel()
def _reduce(detector: Detector, learners: Floats, snapshots: Floats, correct: Correctness, first: int) -> int:
    """Run DDM on a merged round, and signal a new warning. Gives the row of a drift, or -1."""
    drift = watch(detector, correct, first)
    if detector[0]["warning"] != NO_WARNING and detector[0]["warning"] >= first:
        for index in range(learners.size):
            snapshots.flat[index] = learners.flat[index]
    return drift


@kernel()
def _small_rounds(
    detector: Detector,
    learners: Floats,
    snapshots: Floats,
    weights: Floats,
    cells: Cells,
    labels: Classes,
    correct: Correctness,
    predicted: Classes,
    margins: Margins,
    chunk: int,
    first: int,
) -> tuple[int, int]:
    """Run the mappers in turn, round after round, up to a drift: the rows done, and the drift's row or -1."""
    for start in range(0, len(labels), len(learners) * chunk):
        stop = start
        for index in range(len(learners)):
            begin, stop = stop, min(stop + chunk, len(labels))
            map_rows(learners[index], weights, cells, labels, correct, predicted, margins, begin, stop)
        drift = _reduce(detector, learners, snapshots, correct[start:stop], first + start)
        if drift >= 0:
            return stop, drift
    return len(labels), -1
