"""A change at all sites, while new rows share a weekday: a holiday at first, and a drift if it lasts."""

import numpy as np
import pytest

from peer.schema.columns import Column, Schema
from tests.protocol.challenger.sites import SLOPES, Sites, error, noisy

DAY = 8  # cycles
COLUMNS = *(Column(f"x{at}", "number") for at in range(6)), Column("at", "date", parts=("weekday",))
UNRELATED = np.array([1.5, 2, -1, 1, 0.5, 0.5])


def draw(rng, sites, count, slopes):
    points, labels = noisy(rng, count, 2 * slopes)
    return np.column_stack((points, np.tile(np.eye(7)[sites.cycle // DAY % 7], (count, 1)))), labels


@pytest.fixture(params=[1, 3])
def sites(request, rng):
    """After eight days under one rule, and most of the ninth under another."""
    sites = Sites(request.param, schema=Schema("y", ("no", "yes"), COLUMNS), linear=True)
    sites.stream(8 * DAY - sites.cycle, lambda _: draw(rng, sites, 48, SLOPES))
    sites.stream(DAY - 2, lambda _: draw(rng, sites, 48, UNRELATED))
    return sites


def test_sites_serve_a_holidays_rule_for_its_three_days_and_lose_no_rows(rng, sites):
    assert error(sites[0].model, *draw(rng, sites, 3000, UNRELATED)) < 0.13
    sites.stream(2 + 2 * DAY, lambda _: draw(rng, sites, 48, UNRELATED))
    sites.stream(DAY - 1, lambda _: draw(rng, sites, 48, SLOPES))
    assert (
        error(sites[0].model, *draw(rng, sites, 3000, SLOPES)) < 0.18
    )  # a quarter of all rows are the holiday's
    sites.run(10)
    assert not any(sites.reports("held") + sites.reports("drifts"))
    assert sites[0].shared_model.age == sum(sites.fed)


def test_a_change_that_lasts_five_days_is_a_drift(rng, sites):
    sites.stream(4 * DAY + 2, lambda _: draw(rng, sites, 48, UNRELATED))
    assert set(sites.reports("drifts")) == {1} and not any(sites.reports("held"))
    assert error(sites[0].shared_model, *draw(rng, sites, 3000, UNRELATED)) < 0.13


def test_a_site_that_falls_silent_returns_to_the_usual_rule(rng, sites):
    sites.run(3 * DAY)
    assert error(sites[0].model, *draw(rng, sites, 3000, SLOPES)) < 0.15


def test_forgetting_a_holidays_rows_is_no_drift(rng, sites):
    for site, fed in enumerate(sites.fed):
        sites[site].forget(np.arange(fed - 48 * (DAY - 2), fed))
    sites.run(DAY)
    sites.stream(4, lambda _: draw(rng, sites, 16, SLOPES))
    assert not any(sites.reports("held") + sites.reports("drifts"))


@pytest.mark.parametrize("seed", [1, 4])
def test_a_holiday_of_few_rows_is_no_drift_and_is_not_held(seed):
    rng, sites = np.random.default_rng(seed), Sites(3, width=13, linear=True)
    for cycles, slopes in ((15 * DAY - sites.cycle, SLOPES), (DAY, UNRELATED), (2 * DAY, SLOPES)):
        sites.stream(cycles, lambda _, slopes=slopes: draw(rng, sites, 16, slopes))
    assert not any(sites.reports("held") + sites.reports("drifts"))


def test_an_accident_of_the_first_site_to_resume_is_held_once_the_others_agree(rng):
    sites = Sites(3, width=13, linear=True)
    sites.stream(15 * DAY - sites.cycle, lambda _: draw(rng, sites, 16, SLOPES))
    sites.run(3 * DAY)
    sites.stream(3, lambda site: None if site else draw(rng, sites, 16, -SLOPES))
    sites.stream(4, lambda site: draw(rng, sites, 16, SLOPES if site else -SLOPES))
    assert sites.reports("held") == [pytest.approx(7 * 16, abs=16), 0, 0]
