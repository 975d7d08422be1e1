"""The default method."""

import numpy as np
import pytest

from peer.lab.omr import SEA, score
from peer.scan import history, runner, scan
from peer.scan.plan import Choices
from peer.scan.scanning import scan_history
from tests.scan.histories import loans, near, positions, sea_history


def test_it_finds_seas_drifts_far_closer_than_the_papers_best_setting():
    def mean_score(method):
        return np.mean(
            [score(scan(*sea_history(seed), method=method).drifts, SEA) for seed in range(500, 520)], 0
        )

    at_alarm, located, false_alarms, misses = mean_score("cusum")
    paper = mean_score("ddm")
    assert at_alarm < paper[0] / 4
    assert located < paper[1] / 20
    assert false_alarms <= 0.1
    assert misses == 0


@pytest.mark.parametrize(("mappers", "chunk"), [(1, 1), (2, 128), (3, 700), (20, 256), (4, 10**9)])
def test_the_answer_does_not_depend_on_mappers_or_chunk(mappers, chunk):
    for data, label in (sea_history(rows=20_000), (loans(), "verdict")):
        expected = scan(data, label)
        with runner.local(mappers) as local:
            every_chunk_sent = runner.Runner(local.mappers, local.readers, local.workers)
            found = scan_history(
                history.from_memory(data, label, Choices()), every_chunk_sent, mappers=mappers, chunk=chunk
            )
        assert len(found.drifts) >= 2
        assert (found, found.curve) == (expected, expected.curve)
        assert all(
            np.array_equal(found.models[name].weights, own.weights) for name, own in expected.models.items()
        )


def test_no_row_after_the_alarm_has_a_say():
    points, labels = sea_history()
    first = scan(points, labels).drifts[0]
    assert scan(points[: first.detected_at + 1], labels[: first.detected_at + 1]).drifts == [first]
    assert scan(points[: first.detected_at], labels[: first.detected_at]).drifts == []


STILL = {
    "pure noise": lambda x, rng: rng.integers(0, 2, len(x)),
    "no noise": lambda x, rng: x[:, 0] > x[:, 1],
    "a rare class": lambda x, rng: x[:, 0] + x[:, 1] > 3.3,
    "many classes": lambda x, rng: (x @ rng.normal(size=(6, 30))).argmax(axis=1),
    "not linear": lambda x, rng: x[:, 0] * x[:, 1] > 0,
}


@pytest.mark.parametrize("kind", STILL)
def test_a_still_stream_raises_no_alarm(kind):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(50_000, 6))
        labels = STILL[kind](points, rng)
        points[:, 5] = 1.7e9 + 60 * np.arange(len(points))  # a time, which says nothing of the label
        assert scan(points, labels).drifts == []


def test_it_finds_a_change_that_lowers_the_error():
    noisy, clean = sea_history(1, 8000, noise=0.3, concepts=1), sea_history(2, 8000, noise=0.02, concepts=1)
    assert near(positions(scan(*map(np.concatenate, zip(noisy, clean, strict=True)))), [8000], 60)


def test_it_finds_short_concepts_in_wide_sparse_rows():
    rng = np.random.default_rng(0)
    topics = rng.integers(0, 4, 4000)
    words = rng.random((4000, 400)) < np.where(np.arange(400) // 100 == topics[:, None], 0.03, 0.005)
    liked = (topics + np.arange(4000) // 1000) % 4 < 2
    assert near(positions(scan(words * 1.0, liked)), [1000, 2000, 3000], 30)


@pytest.mark.parametrize("method", ["cusum", "ddm"])
def test_a_large_offset_or_a_tiny_unit_changes_nothing(method):
    points, labels = sea_history()
    moved = scan(points * [1, 1e-9, 1] + [1e9, 0, 0], labels, method=method)
    assert abs(moved.error - scan(points, labels, method=method).error) < 0.003
