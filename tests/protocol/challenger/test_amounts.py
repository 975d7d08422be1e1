"""Targets that are no bell curve: counts and amounts that are mostly zero."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.protocol.challenger.sites import Sites
from tests.protocol.challenger.test_neighbours import fed
from tests.protocol.challenger.test_target import RULE, line, loaded, rmse, schema

SITES, ROWS = 5, 3000


def counts(rng, level):
    return rng.poisson(0.07 * level)


def rare_claims(rng, level, share=0.05):
    return (rng.random(len(level)) < share * level) * np.exp(1.2 * rng.normal(size=len(level)) - 0.72)


def claims(rng, level):
    return rare_claims(rng, level, 0.2)


@pytest.mark.parametrize("draw", [counts, rare_claims, claims])
def test_all_rows_count_and_the_sites_predict_their_total(draw):
    rng, sites = np.random.default_rng(3), Sites(SITES, schema=schema(), seed=3, linear=True)
    points = rng.normal(size=(SITES * ROWS, 6))
    amounts = draw(rng, np.exp(points[:, :3] @ [0.5, -0.3, 0.2]))
    for site in range(SITES):
        sites.feed(site, points[site::SITES], (amounts[site::SITES] - amounts.mean()) / amounts.std())
    sites.run(20)
    assert sites.reports("held") == sites.reports("drifts") == [0] * SITES
    assert sites[0].shared_model.age == SITES * ROWS
    excess = np.mean([sites[site].model.predict(points) for site in range(SITES)]) * amounts.std()
    assert abs(excess) < 0.12 * amounts.mean()


@pytest.mark.parametrize(("wild", "count"), [(60, 1), (1e6, 5)])
def test_wild_values_do_not_move_a_sites_level(rng, wild, count):
    sites, test = loaded(rng, 2), line(rng, 2000)
    points, values = line(rng, 400)
    values[:: 400 // count] = wild
    sites.feed(0, points, values)
    sites.run(20)
    assert rmse(sites[0].model, *test) < 0.315


def wandering(rng, count, width, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(count, width)), axis=0)


def streamed(rng, memory, wander, jump):
    """Three sites whose inputs have a `memory`, and whose levels `wander`, and `jump` for the last rows."""
    sites, parts = Sites(3, schema=schema(), linear=True), []
    for _ in range(3):
        points = wandering(rng, 2400, 6, memory)
        noise = 0.2 * rng.normal(size=2400) + wander * wandering(rng, 2400, 1, 0.99)[:, 0]
        parts.append((points, points @ RULE + noise + jump * (np.arange(2400) >= 2000)))
    return fed(parts, 50, sites)


def test_a_new_level_beside_slow_sensors_is_a_drift(rng):
    assert streamed(rng, 0.95, 0, 1).reports("drifts") == [1] * 3


def test_another_unit_is_noticed_however_slow_the_sensors(rng):
    assert streamed(rng, 0.99, 0.3, 30).reports("drifts") == [1] * 3
