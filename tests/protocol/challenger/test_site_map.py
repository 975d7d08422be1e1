"""A site's own functions: taken only where they help, and of no harm to classes that it lacks."""

import numpy as np
import pytest

from peer.learning import site_map
from peer.learning.loss import LogLoss
from peer.learning.rich import fit_rich
from tests.protocol.challenger.sites import Sites


def draw(rng, count, shift=0):
    """Where column 3 is high, columns 4 and 5 interact. The third class depends on column 2 alone."""
    points = rng.normal(size=(count, 6))
    points[:, 3] += shift
    scores = 2 * (points[:, 0] ** 2 - 1) + 4 * points[:, 4] * points[:, 5] * (points[:, 3] > 2)
    labels = (rng.logistic(size=count) < scores).astype(np.intp)
    return points, np.where(points[:, 2] + 0.5 * rng.normal(size=count) > 0.5, 2, labels)


def log_loss(model, points, labels):
    return -np.log(model.probabilities(points)[np.arange(len(labels)), labels]).mean()


def only(classes, points, labels):
    kept = np.isin(labels, classes)
    return points[kept], labels[kept], np.ones(kept.sum(), np.float32)


def test_a_class_that_the_site_has_never_labelled_keeps_its_weights(rng):
    shared, part = fit_rich(*draw(rng, 1200), 3), (LogLoss(3), *only((0, 1), *draw(rng, 2500, 4)))
    own = site_map.fitted(shared, site_map.find(shared, *part), *part)
    assert own.feature_map.size > shared.feature_map.size
    assert np.allclose(own.weights[2], shared.on(own.feature_map).weights[2], atol=1e-3)
    test = draw(rng, 3000, 4)
    assert log_loss(own, *test) < log_loss(shared, *test) - 0.05


@pytest.mark.parametrize("classes", [2, 3])
def test_a_site_with_one_class_finds_no_functions(rng, classes):
    shared = fit_rich(*only(range(classes), *draw(rng, 1600))[:2], classes)
    assert site_map.find(shared, LogLoss(classes), *only([1], *draw(rng, 4000, 4))) is shared.feature_map


@pytest.mark.parametrize("seed", [0, 1])
def test_a_site_that_is_like_the_other_is_served_no_worse_than_by_the_shared_model(seed, monkeypatch):
    def alike(count):
        points = rng.normal(size=(count, 6))
        scores = 2 * (points[:, 0] ** 2 - 1 + points[:, 1] * points[:, 2])
        return points, (rng.logistic(size=count) < scores).astype(np.intp)

    monkeypatch.setattr("peer.protocol.challenger.explorer.capacity", lambda *_: 200)  # which leaves room
    rng, sites = np.random.default_rng(seed), Sites(2)
    sites.feed(1, *alike(1200))
    sites.run(20)
    sites.feed(0, *alike(3000))
    sites.run(60)
    test = alike(10_000)
    assert site_map.has_room(sites[0].shared_model.feature_map, 3000, 2)
    assert log_loss(sites[0].model, *test) < log_loss(sites[0].shared_model, *test) + 0.002
