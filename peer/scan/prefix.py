"""The `cusum` method: one learner's test-then-train pass, computed in parallel as a prefix scan.

Each mapper starts from the summed statistics of all earlier chunks of the concept, so its predictions
are those of a sequential pass. The reducer follows them with CUSUM charts, and checks each alarm.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from peer.drift import cusum
from peer.learning.model import Floats
from peer.scan.associations import without_strays
from peer.scan.bayes import BLOCK, Scored, count, mapper, score, untrained, with_classes
from peer.scan.buffer import RowBuffer
from peer.scan.locate import locate
from peer.scan.result import Drift
from peer.scan.runner import Runner
from peer.scan.segments import SegmentLog

CONFIRM = 7.0  # times the charts' threshold: the Bayes factor that makes an alarm a drift
CONTEXT, MIN_CONTEXT = 6, 2000  # an alarm's window has so many rows before the rise for each within it
REST = 8  # rows after a dismissed alarm in which no other is raised
FIRST_CELLS = 2**14  # a concept's first chunk, beside which the cost of a call is small


class _Chunk(NamedTuple):
    start: int
    stop: int
    statistics: Floats  # of the concept's rows before `stop`
    scored: Scored

    def statistics_before(self, row: int, buffer: RowBuffer) -> Floats:
        return self.statistics - count(*buffer.rows(row, self.stop), len(self.statistics))


def run(buffer: RowBuffer, log: SegmentLog, runner: Runner, mappers: int, chunk: int) -> None:
    chunk = _whole_blocks(chunk)
    start: int | None = 0
    while start is not None:
        start = _follow_concept(buffer, log, _chunks(buffer, runner, start, mappers, chunk), start)


def _follow_concept(buffer: RowBuffer, log: SegmentLog, chunks: Iterator[_Chunk], start: int) -> int | None:
    """The row at which the next concept starts, if there is one."""
    groups, statistics = cusum.new_groups(), untrained(buffer.class_count, buffer.width)
    # The rows up to the last alarm are learned again, but they stay scored as they were.
    earliest = armed_from = log.rows
    for chunk in chunks:
        at, statistics = chunk.start, chunk.statistics
        while True:
            rest = Scored._make(part[at - chunk.start :] for part in chunk.scored)
            alarm, since = cusum.watch(groups, *rest, at, armed_from)
            if alarm < 0:
                break
            at, armed_from = alarm + 1, alarm + REST
            first = max(earliest, at - buffer.reach, _window_start(start, since, alarm))
            window = buffer.rows(first, at)
            within = count(*window, len(statistics))
            earlier = chunk.statistics_before(at, buffer) - within
            split = locate(*score(without_strays(earlier, within), *window))
            if split.evidence > np.log(CONFIRM * cusum.threshold(float(at - start))):
                position = first + split.row
                log.record(chunk.scored.correct[log.rows - chunk.start : at - chunk.start])
                ended = chunk.statistics_before(position, buffer)
                log.close(Drift(position, alarm), log.tally_since(position), ended)
                return position
        log.record(chunk.scored.correct[log.rows - chunk.start :])
    log.finish(statistics)
    return None


def _window_start(start: int, since: int, alarm: int) -> int:
    """Early enough to show the usual errors, yet leaving rows of the concept to learn from."""
    context = max(CONTEXT * (alarm - since), MIN_CONTEXT)
    return max(since - context, (start + since) // 2, start + (alarm - start) // 8)


def _chunks(buffer: RowBuffer, runner: Runner, start: int, mappers: int, chunk: int) -> Iterator[_Chunk]:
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
            yield _Chunk(at, at + len(part[1]), statistics, Scored(*output[1:]))
            at += len(part[1])


def _whole_blocks(rows: int) -> int:
    return -(-rows // BLOCK) * BLOCK
