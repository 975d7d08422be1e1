"""A drift that is too slow or too small for an alarm shortens the memory, in tables as they really are."""

import numpy as np
import pytest

from peer.schema.columns import Column, Schema, Target
from tests.protocol.challenger.sites import Sites, error, noisy, pooled_error


def turned(angle):
    return 3 * np.array([np.cos(angle), np.sin(angle)])


def on_weekdays(rng, count, cycle, weekday_angle, weekend_angle):
    """A day lasts two cycles, and the last feature flags a weekend."""
    weekend = cycle // 2 % 7 >= 5
    points, labels = noisy(rng, count, turned(weekend_angle if weekend else weekday_angle))
    return np.column_stack((points, np.full(count, float(weekend)))), labels


def assert_up_to_date(sites, test):
    assert error(sites[0].shared_model, *test) < pooled_error(test, test) + 0.01


def test_a_drift_is_followed_when_one_class_is_rare(rng):
    sites = Sites(2, width=2)

    def rows(count):
        return noisy(rng, count, turned(sites.cycle / 60), bias=-4.5)

    sites.stream(90, lambda _: rows(200))
    assert_up_to_date(sites, rows(20_000))


def test_a_very_rare_third_class_does_not_hold_the_others_back(rng):
    sites = Sites(2, classes=3, width=2, linear=True)

    def rows(count):
        points, labels = noisy(rng, count, turned(sites.cycle / 40))
        return points, np.where(rng.random(count) < 0.003, 2, labels)

    sites.stream(60, lambda _: rows(200))
    assert_up_to_date(sites, rows(20_000))


def test_categories_that_no_row_has_do_not_lengthen_the_memory(rng):
    ward = Column("ward", "category", values=("a", "b"), buckets=256)
    sites = Sites(
        2, schema=Schema("y", ("0", "1"), (Column("x", "number"), Column("z", "number"), ward)), linear=True
    )

    def rows(count):
        points, labels = noisy(rng, count, turned(sites.cycle / 30), bias=-7)
        return np.column_stack((points, np.eye(258)[rng.integers(2, size=count)])), labels

    sites.stream(50, lambda _: rows(200))
    assert sites[0].shared_model.age < 10_000


def test_a_drift_is_followed_beside_a_flag_that_comes_and_goes(rng):
    sites = Sites(2, width=3, linear=True)

    def rows(count):
        return on_weekdays(rng, count, sites.cycle, sites.cycle / 70, sites.cycle / 70)

    sites.stream(90, lambda _: rows(200))
    assert_up_to_date(sites, rows(20_000))


@pytest.mark.parametrize("angle", [0.5, 2])
def test_weekends_with_a_rule_of_their_own_are_no_drift(rng, angle):
    sites = Sites(2, width=3, linear=True)
    sites.stream(70, lambda _: on_weekdays(rng, 200, sites.cycle - 5, 0, angle))
    sites.run(10)
    assert sites[0].shared_model.age == 28_000


def test_a_small_jump_is_followed_long_before_new_rows_outnumber_the_old(rng):
    sites = Sites(2, width=2)
    sites.stream(60, lambda _: noisy(rng, 200, turned(0)))
    sites.stream(30, lambda _: noisy(rng, 200, turned(0.5)))
    assert_up_to_date(sites, noisy(rng, 20_000, turned(0.5)))


def test_a_target_whose_values_all_grow_is_followed(rng):
    sites = Sites(2, schema=Schema("y", (), (Column("x", "number"), Column("z", "number")), target=Target()))

    def rows(slope):
        points = rng.normal(size=(200, 2))
        return points, slope * points[:, 0] + 0.3 * rng.normal(size=200)

    sites.stream(60, lambda _: rows(0.7))
    sites.stream(30, lambda _: rows(1.2))
    assert sites[0].shared_model.predict(np.array([[1.0, 0.0]])) == pytest.approx(1.2, abs=0.1)
