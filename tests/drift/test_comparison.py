import numpy as np
import pytest
from scipy.signal import lfilter

from peer.drift.comparison import Predictions, compare
from peer.learning.dependence import correlation_time

LATER = np.arange(3000) >= 1500


def evidence(points, scores, rng):
    return compare(points, (rng.logistic(size=len(scores)) < scores).astype(int), 1500).evidence


def test_a_turned_boundary_is_evidence_and_the_same_one_is_none():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 3))
    assert evidence(points, 3 * points[:, 0] + 2 * LATER * points[:, 1], rng) > 15
    assert evidence(points, 3 * points[:, 0], rng) < 0


def test_new_inputs_are_no_evidence_even_under_a_rule_that_the_learner_fits_badly():
    rng = np.random.default_rng(0)
    points = rng.normal(1.5 * LATER[:, None], size=(3000, 2))
    assert evidence(points, 4 * np.sin(3 * points[:, 0]), rng) < 0


def test_a_column_in_another_unit_is_blamed():
    points = np.random.default_rng(0).normal(5, size=(3000, 2))
    labels = (points.sum(axis=1) > 10).astype(int)
    points[LATER, 1] *= 100
    found = compare(points, labels, 1500)
    assert found.evidence > 15
    assert found.blame.tolist() == [0, 1]


@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_the_correlation_time_is_that_of_an_autoregression(memory):
    series = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=50_000))
    assert correlation_time(series) == pytest.approx((1 + memory) / (1 - memory), rel=0.15)


@pytest.mark.parametrize("shift", [0.0, 1.0])
def test_predictions_that_fail_more_often_are_evidence_unless_the_inputs_explain_it(shift):
    rng = np.random.default_rng(0)
    points = rng.normal(shift * ~LATER)[:, None]
    sides = (points[:, 0] > 0).astype(int)
    predicted = Predictions(sides, 2 * (np.abs(points[:, 0]) > 1) + sides, enough=4.0)
    noise = rng.logistic(size=3000)
    same, weaker = (
        compare(points, (noise < slope * points[:, 0]).astype(int), 1500, predicted)
        for slope in (3, np.where(LATER, 1.5, 3))
    )
    assert same.evidence < 1 and weaker.evidence > 10
    assert weaker.ratios[:1500].sum() < 0 < weaker.ratios[1500:].sum()


def test_categories_that_bear_on_nothing_do_not_hide_a_change_in_a_rare_class():
    rng = np.random.default_rng(0)
    codes, numbers = rng.integers(0, [3, 4, 7], (6000, 3)), rng.normal(size=(6000, 3))
    features = np.column_stack((numbers, *(own[:, None] == np.unique(own) for own in codes.T)))
    change = 1.5 * (codes[:, 0] == 0) - 1.5 * (codes[:, 1] == 0)
    labels = rng.logistic(size=6000) < numbers[:, 0] - 3 + change * (np.arange(6000) >= 3000)
    assert compare(features, labels * 1, 3000).evidence > 5
