"""The paper's method, by its sections."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from peer.drift.ddm import NO_WARNING, WRONG, new_detector, watch
from peer.scan import Drift, history, omr, scan
from peer.scan.bayes import count, mapper, untrained
from peer.scan.concepts import Concepts
from peer.scan.plan import Choices
from peer.scan.runner import Runner
from peer.scan.scanning import scan_history
from tests.scan.histories import loans, sea_history


def as_the_paper_tells_it(points, labels, mappers, chunk):
    """With a real background learner and snapshot in each mapper: the drifts, saved snapshots and errors."""
    [piece] = history.from_memory(points, labels, Choices()).pieces
    cells, labels = piece().cells, (labels != labels[0]).astype(np.int16)
    current, background, snapshots = [untrained(2, 3)] * mappers, None, None
    detector, drifts, saved, errors = new_detector(), [], [], 0
    for start in range(0, len(labels), mappers * chunk):
        merged = []
        for index in range(mappers):
            rows = slice(start + index * chunk, start + (index + 1) * chunk)
            current[index], correct, _, _ = mapper(current[index], cells[rows], labels[rows])
            if background:
                background[index] = background[index] + count(cells[rows], labels[rows], 2)
            merged.append(correct)
        errors += (np.concatenate(merged) == WRONG).sum()
        drift = watch(detector, np.concatenate(merged), start)
        if (warning := detector[0]["warning"]) == NO_WARNING:
            background = snapshots = None
        elif warning >= start:
            background, snapshots = [untrained(2, 3)] * mappers, list(current)
        if drift >= 0:
            drifts.append(Drift(warning, drift))
            saved.append(sum(snapshots))
            current, background, detector = background, None, new_detector()
    return drifts, saved, errors


@pytest.mark.parametrize(("mappers", "chunk"), [(1, 16), (2, 128), (5, 33)])
def test_section_3b_mappers_switch_to_the_background_learner_and_save_the_snapshot(
    mappers, chunk, monkeypatch
):
    points, labels = sea_history(rows=40_000)
    drifts, saved, errors = as_the_paper_tells_it(points, labels, mappers, chunk)
    ours = []
    monkeypatch.setattr(Concepts, "changed_columns", lambda _, statistics: ours.append(statistics) or ())
    result = scan(points, labels, method="ddm", mappers=mappers, chunk=chunk)
    assert len(drifts) >= 2
    assert result.drifts == drifts
    assert np.array_equal(ours[:-1], saved)
    assert round(result.error * result.rows) == errors
    assert round(sum(own.error * (own.stop - own.start) for own in result.segments)) == errors


def on_threads(data, label, sync, chunk=128, pool_type=ThreadPoolExecutor):
    with pool_type(3) as pool, ThreadPoolExecutor(1) as readers:
        return scan_history(
            history.from_memory(data, label, Choices()), Runner(pool, readers, 3), "ddm", sync, 3, chunk
        )


def test_section_3c_the_go_on_barrier_answers_the_same_on_threads():
    assert on_threads(loans(), "verdict", "barrier") == scan(loans(), "verdict", method="ddm", mappers=3)


def test_section_3c_the_decision_frontier_scores_every_row_when_no_mapper_lags(monkeypatch):
    monkeypatch.setattr(omr, "PATIENCE", 60)
    result = on_threads(loans(), "verdict", "frontier", chunk=31)
    assert result.scored == result.rows == 9000
    assert any(3000 <= drift.detected_at < 3200 for drift in result.drifts)


def test_section_3c_the_decision_frontier_skips_a_straggler():
    caught_up = threading.Event()

    class OneStalls(ThreadPoolExecutor):
        """Holds the second task until a hundred more have been sent, which a barrier would never do."""

        sent = 0

        def submit(self, function, *arguments):
            self.sent += 1
            if self.sent == 102:
                caught_up.set()
            stalls = self.sent == 2
            return super().submit(lambda: (stalls and caught_up.wait(60), function(*arguments))[1])

    result = on_threads(loans(), "verdict", "frontier", chunk=31, pool_type=OneStalls)
    assert caught_up.is_set()
    assert result.rows - result.scored >= 40 * 31
    assert "lagged" in result.notes[0]
    assert any(3000 <= drift.detected_at < 3400 for drift in result.drifts)
