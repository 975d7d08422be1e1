"""A trial's standard error holds however many classes share the evidence."""

from dataclasses import replace

import numpy as np
import pytest

from peer.learning import search, trial
from peer.learning.fit import fit
from peer.learning.loss import loss_for
from peer.learning.solver import Problem


def test_a_class_with_no_rows_makes_a_trial_no_surer():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 4))
    labels = (rng.logistic(size=3000) < points[:, 0] * points[:, 1]).astype(np.intp)
    second, grown, sureness = np.arange(3000) % 2 > 0, None, []
    for classes in (2, 3):
        model, loss = fit(points, labels, classes), loss_for(classes)
        problem = Problem(loss, model.design(points), loss.targets(labels), np.ones(3000, np.float32))
        first_half = replace(problem, weights=problem.weights * ~second)
        grown = grown or search.grow(model, points, first_half, 64, 16, rng)
        halves = trial.gradients(model, grown, points, problem, second)
        gain, error, _ = trial.outcome(model, grown, points, problem, halves)
        sureness.append(gain / error)
    assert sureness[1] == pytest.approx(sureness[0], rel=0.15)
