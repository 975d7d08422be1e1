"""A numeric target and a weight column, in virtual time."""

import numpy as np
import pytest
from msgspec.structs import replace

from peer.learning.fit import fit
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema, Target
from tests.protocol.challenger.sites import SLOPES, Sites, error, plane

RULE = 0.95 * SLOPES / np.linalg.norm(SLOPES)


def schema(width=RULE.size):
    return Schema("y", (), tuple(Column(f"x{at}", "number") for at in range(width)), target=Target())


def line(rng, count, rule=RULE, noise=None):
    points = rng.normal(size=(count, len(rule)))
    return points, points @ rule + 0.3 * (noise or rng.standard_normal)(count)


def rmse(model, points, values):
    return np.sqrt(np.mean(np.square(model.predict(points) - values)))


def coverage(model, points, values):
    return np.mean(np.abs(model.predict(points) - values) <= model.margin)


def loaded(rng, count=5, rows=400, width=RULE.size, draw=line, **settings):
    sites = Sites(count, schema=schema(width), **settings)
    for site in range(count):
        sites.feed(site, *draw(rng, rows))
    sites.run(40)
    return sites


@pytest.mark.parametrize(("width", "rows"), [(6, 400), (150, 400)])
def test_peers_agree_on_the_pooled_fit_and_intervals_cover_skewed_residuals(width, rows):
    rng = np.random.default_rng(0)
    rule = 0.95 * np.ones(width) / np.sqrt(width)

    def draw(rng, count):
        return line(rng, count, rule, lambda count: rng.exponential(size=count) - 1)

    sites, test = loaded(rng, 5, rows, width, draw), draw(rng, 10_000)
    assert len({sites[at].shared_model.version for at in range(5)}) == 1
    assert sites.reports("held") == sites.reports("drifts") == [0] * 5
    pooled = rmse(fit(*draw(rng, 5 * rows), 0), *test)
    for model in (sites[0].shared_model, sites[1].model):
        assert rmse(model, *test) < (1.05 if width < 100 else 1.5) * pooled
        assert 0.87 < coverage(model, *test) < 0.93


def test_a_target_that_is_mostly_zero_gets_its_mean():
    def claims(rng, count):
        points = rng.normal(size=(count, RULE.size))
        amounts = (rng.logistic(size=count) < points[:, 0] - 1) * rng.uniform(1, 3, count)
        return points, (amounts - 0.6) / 0.97

    rng = np.random.default_rng(1)
    sites, test = loaded(rng, draw=claims), claims(rng, 10_000)
    sites.stream(40, lambda _: claims(rng, 8))
    assert sites.reports("held") == sites.reports("drifts") == [0] * 5
    assert abs(np.mean(sites[0].shared_model.predict(test[0]) - test[1])) < 0.05
    assert 0.87 < coverage(sites[0].shared_model, *test) < 0.93


@pytest.mark.parametrize("change", [lambda x, y: y - 2 * RULE[1] * x[:, 1], lambda x, y: y + 1])
def test_a_sudden_drift_is_reported_once_and_followed(change):
    def changed(count):
        points, values = line(rng, count)
        return points, change(points, values)

    rng = np.random.default_rng(2)
    sites = loaded(rng)
    sites.stream(10, lambda _: line(rng, 8))
    sites.stream(30, lambda _: changed(8))
    assert sites.reports("drifts") == [1] * 5
    assert rmse(sites[0].shared_model, *changed(5000)) < 0.33


def test_a_gradual_drift_is_followed():
    rng = np.random.default_rng(3)
    sites, other = loaded(rng), RULE[::-1]
    for share in np.linspace(0, 1, 200):
        sites.stream(1, lambda _, share=share: line(rng, 8, (1 - share) * RULE + share * other))
    assert rmse(sites[0].model, *line(rng, 5000, other)) < 0.4  # all the rows would give 0.8


@pytest.mark.parametrize("joins", [False, True])
def test_values_in_another_unit_are_held(joins):
    rng = np.random.default_rng(4)
    sites = Sites(5, schema=schema())
    for site in range(joins, 5):
        sites.feed(site, *line(rng, 400))
    sites.run(30)
    points, values = line(rng, 400)
    sites.feed(0, points, 1000 * (values + 3))
    sites.run(30)
    assert sites.reports("held")[0] >= 380
    assert sites.reports("drifts") == [0] * 5
    assert rmse(sites[1].shared_model, *line(rng, 5000)) < 0.32


def test_a_wild_value_does_little_harm():
    rng = np.random.default_rng(5)
    sites, (points, values) = loaded(rng), line(rng, 64)
    values[0] = 1e15
    sites.feed(0, points, values)
    sites.run(20)
    assert rmse(sites[0].shared_model, *line(rng, 5000)) < 0.32
    assert rmse(sites[0].model, *line(rng, 5000)) < 0.32


def test_a_file_sorted_by_its_target_is_no_drift():
    rng = np.random.default_rng(6)
    sites, (points, values) = Sites(2, schema=schema()), line(rng, 6000)
    for part in np.split(values.argsort(), 12):
        sites.feed(0, points[part], values[part])
        sites.run(2)
    sites.run(20)
    assert sites.reports("drifts") == [0, 0]
    assert rmse(sites[1].shared_model, *line(rng, 5000)) < 0.32


def test_epsilon_still_learns_a_target():
    rng = np.random.default_rng(7)
    sites, test = loaded(rng, rows=3000, epsilon=8.0), line(rng, 5000)
    assert rmse(sites[0].shared_model, *test) < 0.45
    assert coverage(sites[0].shared_model, *test) > 0.87
    assert 0.87 < coverage(sites[0].model, *test) < 0.93


def test_the_papers_methods_refuse_a_target():
    with pytest.raises(ValueError, match="a target needs the challenger method"):
        Cluster(schema(), "adagolf")


@pytest.mark.parametrize("scale", [1e-3, 1, 1e5])
def test_weights_count_within_and_between_sites_whatever_their_scale(scale):
    rng = np.random.default_rng(8)
    sites = Sites(2, schema=replace(schema(), weight="w"))
    (points, values), high = line(rng, 4000), np.arange(4000) % 2
    values += 0.4 * high
    weights = np.where(np.arange(4000) < 2000, 1 + 2 * high, high).astype(float)
    for site, part in enumerate(np.s_[:2000, 2000:]):
        sites.feed(site, points[part], values[part], importances=scale * weights[part])
    sites.run(40)
    for model, part in ((sites[0].shared_model, np.s_[:]), (sites[0].model, np.s_[:2000])):
        assert model.weights == pytest.approx(
            fit(points[part], values[part], 0, weights[part]).weights, abs=0.02
        )
    assert sites[0].shared_model.age == 4000


def test_one_huge_weight_does_not_pass_the_gate():
    rng = np.random.default_rng(9)
    sites = Sites(2, schema=replace(Schema.of_numbers([f"x{at}" for at in range(6)], "01"), weight="w"))
    points, labels = plane(rng, 1000)
    labels[0] = 1 - labels[0]
    sites.feed(0, points, labels, importances=np.append(1e9, np.ones(999)))
    sites.run(20)
    assert error(sites[1].shared_model, *plane(rng, 5000)) < 0.03
