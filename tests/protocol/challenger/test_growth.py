"""The feature map grows where it does better than the linear model, and only there."""

import msgpack
import numpy as np
import pytest

from peer.learning.rich import fit_rich
from peer.protocol.challenger import Challenger, explorer
from peer.schema.columns import Column, Schema, Target
from tests.protocol.challenger.sites import Sites, blobs, error, noisy, plane


def ring(rng, count, columns=(0, 1)):
    points = rng.normal(size=(count, 6))
    return points, (np.hypot(*points.T[list(columns)]) > 1.2).astype(np.intp)


def loaded(count, points, labels, cycles=25, **settings):
    sites = Sites(count, **settings)
    for site, part in enumerate(np.array_split(np.arange(len(labels)), count)):
        sites.feed(site, points[part], labels[part])
    sites.run(cycles)
    return sites


@pytest.mark.parametrize("by_class", [False, True])
def test_a_ring_is_learned_however_the_rows_are_dealt(rng, by_class):
    points, labels = ring(rng, 2400)
    order = labels.argsort() if by_class else slice(None)
    sites = loaded(4, points[order], labels[order], cycles=40)
    assert error(sites[0].shared_model, *ring(rng, 2000)) < 0.06
    assert sites.reports("drifts") == sites.reports("held") == [0] * 4


def test_peers_agree_on_the_map_under_loss_and_delay_and_come_to_rest(rng):
    sites = loaded(4, *ring(rng, 1600), cycles=150, drop=0.3, delay=(0, 3))
    model = sites[0].shared_model
    assert model.feature_map.size and {sites[site].shared_model.version for site in range(4)} == {
        model.version
    }
    sites.run(20)
    assert sites[0].shared_model is model


@pytest.mark.parametrize("draw", [plane, noisy])
@pytest.mark.parametrize("min_rows", [1, 16])
def test_a_linear_rule_keeps_the_linear_model(rng, draw, min_rows):
    sites = loaded(5, *draw(rng, 5000), min_rows=min_rows)
    assert sites[0].shared_model.age == 5000 and not sites[0].shared_model.feature_map.size


def test_the_first_500_rows_and_a_linear_cluster_get_no_map(rng):
    assert not loaded(2, *ring(rng, 500))[0].shared_model.feature_map.size
    assert not loaded(2, *ring(rng, 2000), linear=True)[0].shared_model.feature_map.size


def test_two_sites_with_unlike_classes_come_to_the_pooled_fit_under_a_map(rng, monkeypatch):
    def draw(count, classes):
        points, labels = blobs(rng, count, classes)
        points[:, 2:] = 0
        return points, np.where(points[:, 1] < -1, labels ^ (labels < 2), labels)

    sites, parts = Sites(2, classes=3), [draw(3000, (0, 1)), draw(1500, (0, 1, 2))]
    for site, part in enumerate(parts):
        sites.feed(site, *part)
    pooled = fit_rich(*map(np.concatenate, zip(*parts, strict=True)), 3)
    monkeypatch.setattr(explorer.trial, "is_needed", lambda *_: False)  # so that the map is sure to be large
    sites.run(40)
    model, test = sites[0].shared_model, draw(2000, (2,))
    assert model.feature_map.size > 200
    assert abs(error(model, *test) - error(pooled, *test)) < 0.1


def test_a_missing_cell_is_a_signal(rng):
    def draw(count):
        points, blank = rng.normal(size=(count, 6)), rng.random(count) < 0.3
        points[blank, 2] = np.nan
        return points, blank.astype(np.intp)

    assert error(loaded(2, *draw(1200))[0].shared_model, *draw(1000)) < 0.01


def test_a_target_gets_curves_and_intervals_that_cover_it(rng):
    def draw(count):
        points = rng.normal(size=(count, 3))
        return points, np.sin(2 * points[:, 0]) + 0.5 * points[:, 1] * points[:, 2] + rng.laplace(
            0, 0.15, count
        )

    schema = Schema("y", (), tuple(Column(name, "number") for name in "abc"), target=Target())
    model, (points, values) = loaded(4, *draw(4000), schema=schema)[0].shared_model, draw(4000)
    misses = np.abs(model.predict(points) - values)
    assert np.mean(misses**2) < 0.1 and 0.87 < np.mean(misses < model.margin) < 0.93


def test_a_drift_in_a_non_linear_rule_is_followed(rng):
    sites = Sites(3)
    sites.stream(40, lambda _: ring(rng, 20))
    assert error(sites[0].model, *ring(rng, 2000)) < 0.08
    sites.stream(40, lambda _: ring(rng, 20, (2, 3)))
    assert sites.reports("drifts") == [1] * 3
    assert error(sites[0].model, *ring(rng, 2000, (2, 3))) < 0.08


def test_slow_rows_join_a_richer_model_only_in_a_crowd(rng):
    sites = loaded(2, *ring(rng, 1600))
    ages = []
    for _ in range(20):
        sites.feed(0, *ring(rng, 16))
        sites.run(8)
        ages.append(sites[1].shared_model.age)
    steps = np.diff(np.unique([1600, *ages]))
    assert steps.sum() > 200 and not ((steps[1:] < 100) & (steps[:-1] < 100)).any()
    assert sites[0].report().waiting == 1920 - ages[-1]


def test_a_site_with_few_rows_says_nothing_of_the_functions(rng):
    sites = Sites(3)
    for site, count in enumerate((1000, 1000, 48)):
        sites.feed(site, *ring(rng, count))
    sites.run(25)
    fit = sites[2]._contributor.fit
    assert (
        fit.weights.shape[1] > 60 and np.abs(fit.dual[:, 6:-1]).max() < 0.02 < np.abs(fit.dual[:, :6]).max()
    )
    assert error(sites[2].model, *ring(rng, 2000)) < 0.06


def test_a_restart_keeps_the_map_and_the_served_model(rng):
    sites = loaded(2, *ring(rng, 1600))
    again = Challenger(sites[0]._cluster, rng)
    again.restore(msgpack.unpackb(msgpack.packb(sites[0].snapshot())))
    assert again.shared_model.feature_map.size
    assert again.shared_model.version == sites[0].shared_model.version
    assert again.model.version == sites[0].model.version


def test_a_category_that_no_row_lacked_counts_as_its_mean_where_it_is_missing(rng):
    schema = Schema(
        "y", ("0", "1"), (Column("x", "number"), Column("ward", "category", values=("a", "b"), buckets=1))
    )
    points, labels = noisy(rng, 3000, np.array([1.5]), bias=-3.0)
    points = np.column_stack((points, np.eye(3)[rng.integers(2, size=3000)]))
    sites = loaded(3, points, labels, schema=schema)
    for model in (sites[0].shared_model, sites[0].model):
        assert abs(np.mean(model.scores(points * [1, 0, 0, 0]) - model.scores(points))) < 0.25


def test_steps_that_are_taken_on_a_sample_come_to_rest(rng):
    points = rng.normal(size=(65_000, 20))
    scores = points[:, 0] * points[:, 1] + np.sin(2 * points[:, 2]) + np.abs(points[:, 3]) - 0.8
    labels = (rng.logistic(size=len(points)) < 5 * scores).astype(np.intp)
    sites = Sites(2, width=20)
    sites.feed(0, points[5000:], labels[5000:])
    sites.run(25)
    model = sites[1].shared_model
    sites.run(5)
    assert sites[1].shared_model is model and sites[0]._contributor.fit.sample >= 60_000
    assert error(model, points[:5000], labels[:5000]) < np.mean((scores > 0) != labels) + 0.025


def test_a_site_adds_functions_of_its_own_and_keeps_them_over_new_rows_and_a_restart(rng, monkeypatch):
    def with_band(count):
        points, labels = ring(rng, count)
        return points, labels | (np.abs(points[:, 4]) < 0.2)

    monkeypatch.setattr(explorer, "capacity", lambda rows, classes: 64)
    sites = Sites(2)
    for site, rows in ((1, ring(rng, 3000)), (0, with_band(3000))):
        sites.feed(site, *rows)
        sites.run(30)
    own, shared, test = sites[0].model, sites[0].shared_model, with_band(4000)
    assert own.feature_map.tags[:-1] == shared.feature_map.tags
    assert error(own, *test) < error(shared, *test) - 0.02
    restarted = Challenger(sites[0]._cluster, rng)
    restarted.restore(msgpack.unpackb(msgpack.packb(sites[0].snapshot())))
    assert restarted.model.version == own.version
    sites.stream(30, lambda site: None if site else with_band(40))
    assert sites[0].model.feature_map.tags == own.feature_map.tags


def test_the_map_grows_among_many_sites_whose_every_turn_has_a_fit(rng):
    sites = Sites(12)
    sites.stream(40, lambda _: ring(rng, 20))
    assert error(sites[0].shared_model, *ring(rng, 2000)) < 0.15


def test_a_linear_rule_with_some_wrong_labels_keeps_the_linear_model(rng):
    points, labels = plane(rng, 20_000)
    sites = loaded(5, points, labels ^ (rng.random(len(labels)) < 0.1))
    assert sites[0].shared_model.age == 20_000 and not sites[0].shared_model.feature_map.size
