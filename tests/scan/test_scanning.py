"""The Python function: what it takes, what it says of segments, and what it refuses."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

from peer.learning.encode import Encoder
from peer.scan import history, runner, scan
from peer.scan.plan import Choices
from peer.scan.scanning import scan_history
from tests.scan.histories import CHANGES, loans, near, positions, sea_history


def test_segments_name_their_concepts_and_the_columns_that_changed():
    result = scan(loans(), "verdict")
    assert near(positions(result), CHANGES, 5)
    assert [(own.concept, own.returns) for own in result.segments] == [
        ("A", False),
        ("B", False),
        ("A", True),
    ]
    assert [set(own.changed) for own in result.segments] == [
        set(),
        {"income", "region"},
        {"income", "region"},
    ]
    assert [own.start for own in result.segments] == [0, *(own.stop for own in result.segments[:-1])]
    errors = sum(own.error * (own.stop - own.start) for own in result.segments)
    assert round(errors) == round(result.error * result.rows) == sum(wrong for _, _, wrong in result.curve)


def test_nearby_concepts_are_told_apart_and_recognised():
    segments = scan(*sea_history(rows=120_000, concepts=8)).segments
    assert "".join(own.concept for own in segments) == "ABCDABCD"
    assert segments[3].resembles == "B"  # thresholds 9.5 and 9


def test_each_concepts_model_predicts_its_rows_and_not_the_others():
    result, fresh = scan(loans(), "verdict"), loans(seed=1)
    assert result.schema.classes == ("accept", "refuse", "review")
    encoder = Encoder(result.schema)
    features, labels = encoder.columns(fresh), encoder.labels(fresh["verdict"])
    right = [(result.models[name].predict(features) == labels).reshape(3, -1).mean(axis=1) for name in "AB"]
    assert np.array_equal(np.greater(right, 0.95), [[True, False, True], [False, True, False]])


def test_frames_mappings_and_arrays_give_one_answer():
    frame = loans()
    expected = scan(frame, "verdict")
    assert scan(frame.drop(columns="verdict"), frame["verdict"]) == expected
    assert scan(pl.from_pandas(frame), "verdict") == expected
    assert scan(frame.to_dict("list"), "Verdict") == expected
    points, labels = sea_history(rows=8000)
    assert scan(points, labels) == scan(pd.DataFrame(points).add_prefix("x"), labels.astype(float).tolist())


@pytest.mark.parametrize("method", ["cusum", "ddm"])
def test_a_class_may_first_appear_late(method):
    points, labels = sea_history(rows=150_000, concepts=1, noise=0.05)
    labels = np.where((np.arange(len(labels)) >= 140_000) & (points[:, 2] > 5), "aa new", labels)
    result = scan(points, labels, method=method)
    assert any(140_000 <= drift.detected_at < 141_000 for drift in result.drifts)
    assert result.schema.classes == ("0", "1", "aa new")
    row = Encoder(result.schema).matrix(np.array([[1.0, 1.0, 9.0]]))
    assert [result.models[result.segments[at].concept].predict(row)[0] for at in (0, -1)] == [1, 2]


def test_rows_with_no_label_keep_their_place():
    frame = loans()
    frame.loc[::3, "verdict"] = None
    result = scan(frame, "verdict")
    assert near(positions(result), CHANGES, 8)
    assert (result.rows, result.scored) == (9000, 6000)
    assert result.notes == ["3,000 of 9,000 rows were not scored (no label)."]


@pytest.mark.parametrize("method", ["cusum", "ddm"])
def test_one_class_or_one_row_is_no_drift(method):
    points = sea_history(rows=5000)[0]
    result = scan(points, ["only"] * 5000, method=method)
    assert (result.drifts, result.error, result.models) == ([], 0.0, {})
    assert "nothing to learn" in result.notes[0]
    assert scan(points[:1], [1], method=method).rows == 1
    assert list(scan(points[:2], [1, 0], method=method).models) == ["A"]


def test_concepts_past_those_remembered_still_get_a_model():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 600, 20))
    labels = np.einsum("crf,cf->cr", points, rng.normal(size=(40, 20))) > 0
    result = scan(points.reshape(-1, 20), labels.ravel())
    assert len(result.models) > 32
    assert set(result.models) == {own.concept for own in result.segments}


def test_progress_reaches_the_end():
    seen = []
    scan(*sea_history(), progress=lambda *reached: seen.append(reached))
    assert seen == sorted(seen)
    assert seen[-1] == (1.0, 60_000)


@pytest.mark.parametrize("method", ["cusum", "ddm"])
def test_memory_does_not_grow_with_the_rows(method):
    source = history.from_memory(*sea_history(rows=40_000, concepts=1), Choices())
    [piece] = source.pieces

    def peak(pieces):
        tracemalloc.start()
        with runner.local(1) as workers:
            repeated = history.History(source.plan, iter([piece] * pieces), lambda _: None, [])
            assert scan_history(repeated, workers, method).rows == 40_000 * pieces
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(1)
    assert peak(100)[0] < 1.2 * peak(20)[0]


def with_infinity():
    points, labels = sea_history()
    points[50_000, 1] = np.inf
    return points, labels


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (lambda: (loans(), "verdikt"), {}, "did you mean 'verdict'"),
        (lambda: (loans(), "income"), {}, "over 256 classes"),
        (lambda: (loans(), [1, 0]), {}, "there are 2 labels"),
        (lambda: (loans().assign(verdict=None), "verdict"), {}, "holds no labels"),
        (lambda: (loans()[:0], "verdict"), {}, "no rows"),
        (with_infinity, {}, "row 50000, column 'x1'"),
        (sea_history, {"sync": "frontier"}, "with ddm only"),
        (sea_history, {"mappers": 0}, "mappers"),
        (sea_history, {"method": "ddm", "chunk": 10**9}, "chunk"),
        (lambda: ("rows.csv", [1, 0]), {}, "name of one of its columns"),
    ],
)
def test_bad_input_is_refused_with_the_cause(arguments, settings, message):
    with pytest.raises(ValueError, match=message):
        scan(*arguments(), **settings)


def test_a_concept_is_recognised_and_modelled_after_a_column_has_moved_far():
    frame = loans().assign(time=1.7e9 + 60.0 * np.arange(9000))
    assert [own.concept for own in scan(frame, "verdict").segments] == ["A", "B", "A"]
    points, labels = sea_history(rows=20_000, concepts=1, noise=0)
    points[10_000:, 0] = 1000 + 100 * points[10_000:, 0]
    result = scan(points, labels)
    predicted = result.models[result.segments[-1].concept].predict(Encoder(result.schema).matrix(points))
    assert (predicted == labels)[10_000:].mean() > 0.98
