"""A changed rule, changed inputs and changed class shares are told apart."""

import numpy as np
import pytest
from scipy.signal import lfilter

from peer.learning.encode import Encoder
from peer.scan import scan
from peer.schema.infer import decide
from tests.scan.histories import near, positions, sea_history

ROWS = 12_000
ROW = np.arange(ROWS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def toss(rng, scores):
    return (rng.logistic(size=len(scores)) < scores).astype(int)


def seasons(rng):
    return np.c_[rng.normal(1.5 * np.sin(ROW * np.pi / 2000), 0.6), rng.normal(size=ROWS)]


def wander(rng):
    return lfilter([0.24], [1, -0.97], rng.normal(size=ROWS))


def seasons_under_a_line(rng):
    return (points := seasons(rng)), toss(rng, points @ [3, 1.5])


def seasons_under_a_product(rng):
    return (points := seasons(rng)), toss(rng, 3 * points.prod(axis=1))


def runs_of_labels(rng):
    labels = np.cumsum(rng.random(ROWS) < 0.02) % 2
    return rng.normal(np.outer(labels, [1.5, 1])), labels


def runs_of_errors(rng):
    points = np.c_[wander(rng), wander(rng)]
    return points, points.sum(axis=1) + 0.7 * wander(rng) > 0


def many_classes(rng):
    labels = rng.integers(0, 256, ROWS)
    return rng.normal(1.5 * rng.normal(size=(256, 8))[labels]), labels


@pytest.mark.parametrize(
    "still", [seasons_under_a_line, seasons_under_a_product, runs_of_labels, runs_of_errors, many_classes]
)
def test_one_rule_is_no_drift(still):
    assert [positions(scan(*still(np.random.default_rng(seed)))) for seed in range(3)] == [[], [], []]


def test_a_drift_amid_seasons_is_found_and_the_seasons_are_shifts(rng):
    points = seasons(rng)
    result = scan(points, toss(rng, 3 * points[:, 0] + np.where(ROW < 7000, 1.5, -1.5) * points[:, 1]))
    assert near(positions(result), [7000], 150)
    assert {(shift.kind, shift.columns) for shift in result.shifts} == {("inputs", ("x0",))}


def test_a_drift_among_many_classes_is_found(rng):
    points, labels = many_classes(rng)
    assert near(positions(scan(points, (labels + (ROW >= 7000)) % 256)), [7000], 20)


def test_a_counter_hides_no_drift(rng):
    points, labels = sea_history()
    result = scan(np.c_[points, rng.random(len(points)).cumsum()], labels)
    assert near(positions(result), [15_000, 30_000, 45_000], 60)


def test_a_drift_brings_no_shift_with_it():
    assert scan(*sea_history()).shifts == []


def test_new_class_shares_blame_no_column(rng):
    labels = (rng.random(ROWS) < np.where(ROW < 6000, 0.5, 0.1)).astype(int)
    result = scan(rng.normal(np.outer(labels, [1.5, 1])), labels)
    [change] = result.changes
    assert (change.kind, change.columns) == ("class_shares", ())
    assert abs(change.position - 6000) < 64
    assert change.after.shares["1"] == labels[change.position :].mean()


@pytest.mark.parametrize(
    ("measure", "later", "expected"),
    [
        ("mean", lambda values: values + 15, (50, 65)),
        ("spread", lambda values: 50 + 3 * (values - 50), (10, 30)),
        ("empty", lambda values: values * np.nan, (0, 1)),
    ],
)
def test_a_shifted_column_is_named_with_its_change_in_its_own_units(rng, measure, later, expected):
    heat, other = rng.normal(50, 10, ROWS), rng.normal(size=ROWS)
    recorded = np.where(ROW < 6000, heat, later(heat))
    labels = toss(rng, (np.where(np.isnan(recorded), heat, recorded) - 50) / 5 + other)
    [change] = scan({"heat": recorded, "other": other}, labels).changes
    [detail] = change.details
    assert (change.kind, detail.column, detail.measure) == ("inputs", "heat", measure)
    assert (detail.before, detail.after) == pytest.approx(expected, rel=0.05, abs=0.01)


def test_a_change_in_a_rare_class_is_found_and_is_a_new_concept(rng):
    means = np.repeat([(2.5, 2.5, 0, 0), (0, 0, -2.5, 2.5)], 40_000, axis=0)
    labels = (rng.random(80_000) < 0.005).astype(int)
    result = scan(rng.normal(means * labels[:, None]), labels)
    assert near(positions(result), [40_000], 2000)
    assert [segment.concept for segment in result.segments] == ["A", "B"]
    assert {detail.within for detail in result.changes[0].details} == {"1"}


def test_checkerboards_are_found_named_and_recognised_whatever_the_chunks(rng):
    points = rng.normal(size=(ROWS, 6))
    labels = (points[:, 1] * points[:, 4] > 0) ^ (ROW // 4000 == 1) ^ (rng.random(ROWS) < 0.05)
    result = scan(points, labels)
    assert near(positions(result), [4000, 8000], 20)
    assert [segment.concept for segment in result.segments] == ["A", "B", "A"]
    assert set(result.segments[1].changed) == {"x1", "x4"}
    assert scan(points, labels, mappers=3, chunk=300) == result


def test_a_target_is_reported_in_its_own_units(rng):
    points = rng.normal(size=(ROWS, 2))
    price = 100 + 20 * points[:, 0] + 15 * (ROW >= 7000) + rng.normal(0, 5, ROWS)
    result = scan(points, target=price)
    [change] = result.changes
    assert change.kind == "rule" and abs(change.position - 7000) < 30
    assert change.after.mean == pytest.approx(price[change.position :].mean())
    target, features = result.schema.target, Encoder(result.schema).matrix(np.array([[-1.0, 0], [2, 1]]))
    for concept, prices in (("A", [80, 140]), ("B", [95, 155])):
        model = result.models[concept]
        assert model.predict(features) * target.scale + target.center == pytest.approx(prices, abs=1.5)
        assert model.margin * target.scale == pytest.approx(1.645 * 5, rel=0.1)


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("cut", [3000, 6000, 9000])
@pytest.mark.parametrize("slope", [20, 0])
def test_a_target_in_a_new_unit_is_a_drift(rng, slope, cut, factor):
    points = rng.normal(size=(ROWS, 2))
    result = scan(points, target=rng.normal(100 + slope * points[:, 0], 5) * np.where(cut > ROW, 1, factor))
    assert near(positions(result), [cut], 10) and result.shifts == []
    assert [segment.concept for segment in result.segments] == ["A", "B"]


def test_a_target_that_follows_its_column_far_is_no_drift(rng):
    points = rng.normal(size=(ROWS, 2)) + np.outer(ROW >= 6000, [7, 0])
    assert positions(scan(points, target=rng.normal(points @ [3, 1]))) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either a label"),
        ({"label": "y", "target": "y"}, "either a label"),
        ({"target": "y"}, "'y' must be numbers"),
        ({"label": "y", "time": "x"}, "'x' holds no dates"),
        ({"label": "y", "time": "y"}, "cannot be both"),
    ],
)
def test_a_column_in_the_wrong_role_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        scan({"x": [0.5, 2.5], "z": [3.5, 1.5], "y": ["a", "b"]}, **settings)


def test_only_a_curved_rule_gets_a_feature_map(rng):
    points = rng.normal(size=(ROWS, 3))
    rules = points[:, 0] + points[:, 1] > 0, points[:, 0] * points[:, 1] > 0
    result = scan(points, np.where(ROW < 6000, *rules))
    features = Encoder(result.schema).matrix(points)
    assert [model.feature_map.size > 0 for model in result.models.values()] == [False, True]
    for model, rule in zip(result.models.values(), rules, strict=True):
        assert (model.predict(features) == rule).mean() > 0.97


def test_flags_get_the_columns_that_each_would_get_alone(rng):
    names = ["a", "shop_id", "b", "sample_weight", "c", "d", "y"]
    table = {name: rng.integers(0, 2, 500) for name in names} | {"b": rng.normal(size=500)}
    expected = decide(table, "y", categories=["d"])[0]
    assert scan(table, "y", categories=["d"]).schema == expected


def test_a_change_of_unit_is_described_by_the_rows_on_both_sides():
    for cut in (4095, 4751, 5003):
        rng = np.random.default_rng(cut)
        amount = rng.lognormal(0, 0.5, 10_000)
        labels = toss(rng, 4 * (amount - 1.5))
        amount[cut:] *= 100
        changes = scan({"amount": amount, "y": labels}, "y").changes
        assert any(change.kind == "inputs" for change in changes)
        for change in changes:
            assert min(side.stop - side.start for side in (change.before, change.after)) > 1000


def test_shuffled_dates_are_pointed_out(rng):
    days = (np.datetime64("2024-01-01") + rng.integers(0, 300, 500)).astype(str).astype(object)
    result = scan({"booked": days, "x": rng.normal(size=500), "y": rng.integers(0, 2, 500)}, "y")
    assert "not in order of 'booked'" in result.notes[-1] and "--time" in result.notes[-1]
