"""Rows that depend on their neighbours, and sites whose inputs are offset: neither is a drift."""

import numpy as np
import pytest
from scipy.signal import lfilter

from peer.learning.rich import fit_rich
from tests.protocol.challenger.sites import SLOPES, Sites, error, noisy, pooled_error

SITES, ROWS = 3, 2000


def duplicates(rng, count, slopes=SLOPES):
    points, labels = noisy(rng, count // 5, slopes / 3)
    return points.repeat(5, axis=0), labels.repeat(5)


def visits(rng, count, slopes=SLOPES):
    """Eight of each patient, who has four columns and a risk of their own."""
    own = rng.normal(size=(count // 8, 5)).repeat(8, axis=0)
    points = np.column_stack((own[:, :4], rng.normal(size=(count, 2))))
    return points, (rng.logistic(size=count) < points @ slopes / 2 + 2 * own[:, 4]).astype(np.intp)


def readings(rng, count, slopes=SLOPES):
    """Of slow sensors, one of which is not in the table."""
    values = lfilter([0.3], [1, -0.95], rng.normal(size=(count, 7)), axis=0)
    return values[:, :6], (values[:, :6] @ slopes / 2 + values[:, 6] > 0).astype(np.intp)


def fed(parts, step, sites=None):
    sites = sites or Sites(len(parts))
    for at in range(0, len(parts[0][1]), step):
        for site, (points, labels) in enumerate(parts):
            sites.feed(site, points[at : at + step], labels[at : at + step])
        sites.step()
    sites.run(15)
    return sites


@pytest.mark.parametrize("step", [ROWS, 100])
@pytest.mark.parametrize("draw", [duplicates, visits, readings])
def test_all_rows_count_and_the_model_does_not_learn_them_by_heart(rng, draw, step):
    parts, test = [draw(rng, ROWS) for _ in range(SITES)], draw(rng, 20_000)
    sites, pooled = fed(parts, step), pooled_error(tuple(map(np.concatenate, zip(*parts, strict=True))), test)
    assert not any(sites.reports("held") + sites.reports("drifts"))
    assert sites[0].shared_model.age == SITES * ROWS
    assert max(error(model, *test) for model in (sites[0].shared_model, sites[0].model)) < pooled + 0.01


@pytest.mark.parametrize("draw", [duplicates, visits, readings])
@pytest.mark.parametrize("changed", [1, SITES])
def test_an_accident_and_a_drift_are_still_found(rng, draw, changed):
    sites = fed([draw(rng, ROWS) for _ in range(SITES)], ROWS)
    fed([draw(rng, 1000, -SLOPES if site < changed else SLOPES) for site in range(SITES)], 100, sites)
    assert sites.reports("drifts") == [changed > 1] * SITES
    assert sites.reports("held") == [pytest.approx(1000 * (changed == 1), rel=0.5), 0, 0]


def test_sites_whose_sensors_are_offset_all_count(rng):
    def machine(site, count):
        points, labels = noisy(rng, count, bias=-2)
        return (0.3 * points + 0.5 * np.random.default_rng(site).normal(size=6)) / 0.6, labels

    sites = fed([machine(site, 1500) for site in range(5)], 1500, Sites(5, linear=True))
    assert not any(sites.reports("held") + sites.reports("drifts"))
    for site in range(5):
        test = machine(site, 3000)
        assert error(sites[site].model, *test) < pooled_error(test, test) + 0.02


def test_a_file_of_one_sorted_column_gets_its_curve(rng):
    points = np.sort(rng.normal(size=(2000, 1)), axis=0)
    labels = (np.abs(points[:, 0]) > 0.7).astype(np.intp)
    sites = fed([(points, labels)], 2000, Sites(1, width=1))
    assert error(sites[0].shared_model, points, labels) < 0.02


def test_a_file_that_is_sorted_by_every_column_gets_its_curve(rng):
    points = np.round(2 * rng.normal(size=(1500, 3))) / 2
    points = points[np.lexsort(points.T[::-1])]
    labels = (np.square(points[:, :2]).sum(axis=1) > 1.4).astype(np.intp)
    assert error(fit_rich(points, labels, 2, most_functions=64), points, labels) < 0.05


def test_wrong_labels_are_held_in_a_file_that_is_sorted_by_class(rng):
    centres, sites = rng.normal(size=(10, 20)), Sites(3, classes=10, width=20)

    def clusters(labels):
        return centres[labels] + rng.normal(size=(len(labels), 20)) / 3

    fed([(clusters(labels), labels) for labels in rng.integers(10, size=(2, 1500))], 1500, sites)
    labels = np.sort(rng.integers(10, size=1000))
    sites.feed(2, clusters(labels - 1), labels)
    sites.run(20)
    assert sites.reports("held") == [0, 0, 1000]
