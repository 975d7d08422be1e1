"""Columns whose values at a site span far less than the schema says."""

import numpy as np
import pytest

from peer.schema.columns import Column, Schema
from tests.protocol.challenger.sites import SLOPES, Sites, error, noisy, plane

MEASURED = Schema("y", ("0", "1"), tuple(Column(f"x{at}", "number", 1.0, 2.0) for at in range(len(SLOPES))))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [2, 3])
def test_a_column_that_is_nearly_constant_at_each_site_costs_no_rows(seed, count):
    rng, sites = np.random.default_rng(seed), Sites(count, schema=MEASURED, seed=seed, linear=True)
    for site, latitude in enumerate(np.linspace(-1.2, 1.2, count)):
        points, labels = noisy(rng, 600, SLOPES * [0.5, 0.5, 0.5, 0.5, 0.5, 0])
        points[:, -1] = latitude + 0.01 * points[:, -1]
        sites.feed(site, points, labels)
        sites.run(4)
    sites.run(20)
    assert sites[0].shared_model.age == 600 * count and not any(sites.reports("drifts"))
    assert sites[0].shared_model.scale is None


def test_a_column_that_all_sites_change_to_a_larger_unit_is_of_use_again(rng):
    def shrunk(count):
        points, labels = plane(rng, count)
        points[:, 0] /= 100
        return points, labels

    sites = Sites(3, schema=MEASURED, linear=True)
    sites.stream(10, lambda _: plane(rng, 50))
    sites.stream(40, lambda _: shrunk(50))
    assert error(sites[0].shared_model, *shrunk(2000)) < 0.05
