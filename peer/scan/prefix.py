"""The `cusum` method: one learner's test-then-train pass, computed in parallel as a prefix scan.

Each mapper starts from the summed statistics of all earlier chunks of the concept, so its predictions
are those of a sequential pass. The reducer follows them with CUSUM charts, and checks each alarm.
What the charts cannot see is left to a review of the rows, at intervals and at each concept's end.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from peer.drift import cusum
from peer.learning.model import Floats
from peer.scan.alarms import AlarmCheck
from peer.scan.bayes import BLOCK, RowScores, count, mapper, untrained, with_classes
from peer.scan.buffer import HistoryBuffer
from peer.scan.confirm import Verdict
from peer.scan.findings import Drift
from peer.scan.review import review
from peer.scan.runner import Runner
from peer.scan.segments import SegmentLog

REVIEW_EVERY = 0.75  # of the rows that a review covers, so that reviews overlap
FIRST_CELLS = 2**14  # a concept's first chunk, beside which the cost of a call is small


class _Chunk(NamedTuple):
    start: int
    stop: int
    statistics: Floats  # of the concept's rows before `stop`
    scored: RowScores

    def statistics_before(self, row: int, buffer: HistoryBuffer) -> Floats:
        return self.statistics - count(*buffer.rows(row, self.stop), len(self.statistics))


def run(buffer: HistoryBuffer, log: SegmentLog, runner: Runner, mappers: int, chunk: int) -> None:
    chunk = _whole_blocks(chunk)
    start: int | None = 0
    while start is not None:
        start = _follow_concept(buffer, log, _chunks(buffer, runner, start, mappers, chunk), start)


def _follow_concept(
    buffer: HistoryBuffer, log: SegmentLog, chunks: Iterator[_Chunk], start: int
) -> int | None:
    """The row at which the next concept starts, if there is one."""
    groups, chunk = cusum.new_groups(), next(chunks)
    # The rows up to the last alarm are learned again, but they stay scored as they were.
    alarms = AlarmCheck(buffer, start, log.rows)
    at, period = start, int(REVIEW_EVERY * buffer.reach)
    due, ended = log.rows + period, False
    while not ended:
        rest = RowScores._make(part[at - chunk.start : due - chunk.start] for part in chunk.scored)
        alarm, since = cusum.watch(groups, *rest, at, alarms.armed_from)
        at = alarm + 1 if alarm >= 0 else min(due, chunk.stop)
        drift = alarms.check(alarm, since, chunk.statistics_before(at, buffer)) if alarm >= 0 else None
        if drift or at in (due, chunk.stop):
            log.record(chunk.scored.correct[log.rows - chunk.start : max(log.rows, at) - chunk.start])
        following = next(chunks, None) if at == chunk.stop and not drift else chunk
        ended = following is None
        if drift or ended or at == due:
            first, due = max(start, at - buffer.reach), due + period
            found = [own._replace(row=first + own.row) for own in review(buffer.window(first, at))]
            # A change that the review sees among the alarm's rows explains the alarm, and is better placed.
            if drift and all(own.row <= alarms.first for own in found):
                found.append(drift)
            if found:
                _close(buffer, log, chunk, found, at - 1)
                return found[-1].row
        chunk = following or chunk
    log.finish(chunk.statistics)
    return None


def _close(
    buffer: HistoryBuffer, log: SegmentLog, chunk: _Chunk, changes: list[Verdict], detected_at: int
) -> None:
    closed = np.zeros_like(chunk.statistics)
    for row, _, blame in changes:
        statistics = chunk.statistics_before(row, buffer)
        log.close(Drift(row, detected_at), log.tally_since(row), statistics - closed, blame)
        closed = statistics


def _chunks(buffer: HistoryBuffer, runner: Runner, start: int, mappers: int, chunk: int) -> Iterator[_Chunk]:
    """The rows from `start` on, tested and learned by a learner that begins there."""
    statistics, at = untrained(buffer.class_count, buffer.width), start
    while True:
        # Whatever lies past a drift is wasted, so a round is never longer than the concept so far.
        age = at - start
        size = min(chunk, _whole_blocks(max(FIRST_CELLS // buffer.width, age // 2)))
        shares = max(1, min(mappers, age // chunk))
        cells, labels = buffer.rows(at, at + shares * size)
        if not len(labels):
            return
        statistics = with_classes(statistics, buffer.class_count)
        parts = [(cells[row : row + size], labels[row : row + size]) for row in range(0, len(labels), size)]
        classes = len(statistics)
        parallel = (
            len(parts) > 1
            and classes >= runner.fewest_classes
            and size * buffer.width * classes >= runner.grain
        )
        if parallel:
            counts = runner.each(count, [(*part, classes) for part in parts[:-1]])
            starts = accumulate(counts, initial=statistics)
            outputs = runner.each(mapper, [(own, *part) for own, part in zip(starts, parts, strict=True)])
        for index, part in enumerate(parts):
            output = outputs[index] if parallel else mapper(statistics, *part)
            statistics = output[0]
            yield _Chunk(at, at + len(part[1]), statistics, RowScores(*output[1:]))
            at += len(part[1])


def _whole_blocks(rows: int) -> int:
    return -(-rows // BLOCK) * BLOCK
