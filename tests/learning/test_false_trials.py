"""A linear rule does not pass for a curved one by chance, nor the other way round."""

from dataclasses import replace

import numpy as np

from peer.learning import search, trial
from peer.learning.fit import fit
from peer.learning.loss import loss_for
from peer.learning.rich import fit_rich
from peer.learning.solver import Problem
from tests.protocol.challenger.sites import SLOPES


def sureness(seed, rows=2000, judges=200):
    """Of a first generation, in standard errors, when one site of ten proposes and judges it."""
    rng, loss, second = np.random.default_rng(seed), loss_for(0), np.arange(rows) % 2 > 0
    points = np.column_stack((rng.uniform(-1.7, 1.7, rows), rng.random(rows) < 0.5))
    values = points @ [0.9, 0.6] + 0.3 * (rng.exponential(size=rows) - 2)
    model = fit(points, values, 0)
    pooled, own = (
        Problem(loss, model.design(points[:count]), loss.targets(values[:count]), np.ones(count, np.float32))
        for count in (rows, judges)
    )
    first_half = replace(own, weights=own.weights * ~second[:judges])
    grown = search.grow(model, points[:judges], first_half, 64, 16, rng)
    halves = trial.gradients(model, grown, points, pooled, second)
    gain, error, _ = trial.outcome(model, grown, points[:judges], own, halves)
    return gain / error


def test_the_standard_error_holds_under_skewed_noise():
    draws = [sureness(seed) for seed in range(50)]
    assert np.std(draws) < 1.2 and max(draws) < trial.SURE


def test_a_few_outliers_do_not_hide_a_curve():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 6))
    labels = (rng.logistic(size=3000) < points @ SLOPES + 2 * np.abs(points[:, 2]) - 1.6).astype(np.intp)
    points[rng.random(points.shape) < 0.003] = -1000
    assert fit_rich(points, labels, 2).feature_map.size
