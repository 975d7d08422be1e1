"""Columns that follow the clock set all new rows apart. They must hide no accident, and feign no drift."""

import numpy as np
import pytest

from peer.schema.columns import Column, Schema
from tests.protocol.challenger.sites import SLOPES, Sites, error, noisy, pooled_error

DAY = 3  # cycles
OTHER = np.roll(SLOPES, 3)


def with_weekday(rng, sites, count, slopes=SLOPES):
    points, labels = noisy(rng, count, 2 * slopes)
    return np.column_stack((points, np.tile(np.eye(7)[sites.cycle // DAY % 7], (count, 1)))), labels


def with_counter(rng, sites, count, slopes=SLOPES):
    points, labels = noisy(rng, count, 2 * slopes)
    counter = (sites.cycle + np.sort(rng.random(count))) / 30
    return np.column_stack((points, np.where(rng.random(count) < 0.01, np.nan, counter))), labels


def hourly(sites, rows):
    """With times, as if a cycle took an hour."""
    return *rows, 3600.0 * (200 - sites.cycle)


@pytest.mark.parametrize(("draw", "width"), [(with_weekday, 13), (with_counter, 7)])
@pytest.mark.parametrize("cycles", [1, 12])
def test_an_accident_is_held(rng, draw, width, cycles):
    sites = Sites(3, width=width, linear=True)
    sites.stream(43, lambda _: hourly(sites, draw(rng, sites, 64)))
    sites.stream(cycles, lambda site: hourly(sites, draw(rng, sites, 64, SLOPES if site else -SLOPES)))
    sites.stream(10, lambda _: hourly(sites, draw(rng, sites, 64)))
    assert sites.reports("held") == [pytest.approx(64 * cycles, abs=16), 0, 0]
    assert sites.reports("drifts") == [0] * 3


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_holiday_at_every_site_is_neither_accident_nor_drift(rng, count):
    sites = Sites(count, width=13, linear=True)
    sites.stream(43, lambda _: with_weekday(rng, sites, 64))
    sites.stream(DAY, lambda _: with_weekday(rng, sites, 64, OTHER))
    sites.stream(10, lambda _: with_weekday(rng, sites, 64))
    assert not any(sites.reports("held") + sites.reports("drifts"))


def test_a_site_that_has_gone_silent_does_not_make_anothers_holiday_an_accident():
    rng, sites = np.random.default_rng(1), Sites(2, width=13, linear=True)
    sites.stream(21, lambda _: with_weekday(rng, sites, 64))
    for cycles, slopes in ((22, SLOPES), (DAY, OTHER)):
        for _ in range(cycles):
            sites.feed(0, *with_weekday(rng, sites, 64, slopes))
            sites.step()
            assert not any(sites.reports("held"))


def test_a_site_with_sundays_of_its_own_is_not_held(rng):
    sites = Sites(3, width=13, linear=True)

    def rows(site):
        return with_weekday(rng, sites, 64, OTHER if not site and sites.cycle // DAY % 7 == 6 else SLOPES)

    sites.stream(3 * 7 * DAY, rows)
    assert not any(sites.reports("held") + sites.reports("drifts"))


def test_a_jump_beside_a_counter_is_a_drift(rng):
    sites = Sites(3, width=7, linear=True)
    sites.stream(40, lambda _: hourly(sites, with_counter(rng, sites, 64)))
    sites.stream(15, lambda _: hourly(sites, with_counter(rng, sites, 64, OTHER)))
    test = with_counter(rng, sites, 5000, OTHER)
    assert sites.reports("drifts") == [1] * 3
    assert error(sites[0].shared_model, *test) < pooled_error(test, test) + 0.02


def test_the_same_rows_within_a_minute_are_a_sorted_file_and_all_count(rng):
    sites = Sites(3, width=7, linear=True)
    sites.stream(40, lambda _: with_counter(rng, sites, 64))
    sites.stream(15, lambda _: with_counter(rng, sites, 64, OTHER))
    sites.run(10)
    assert sites[0].shared_model.age == 3 * 55 * 64


def test_noise_gives_little_weight_to_a_month_or_a_column_that_no_site_has_had(rng):
    columns = Column("x", "number"), Column("at", "date", parts=("month",))
    ward = Column("ward", "category", values=tuple("abcd"), buckets=4)
    sites = Sites(4, schema=Schema("y", ("no", "yes"), (*columns, ward)))
    for site in range(4):
        points, labels = noisy(rng, 500, SLOPES[:1])
        sites.feed(site, np.column_stack((points, np.ones(500), np.zeros((500, 11 + 8)))), labels)
    sites.run(30)
    weights = sites[0].shared_model.weights[0]
    assert np.abs(weights[2:13]).mean() < 0.25 and not weights[13:21].any()
