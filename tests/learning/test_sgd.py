"""The learner and the lifetimes of the AdaGoLF paper. Tests are named for its sections."""

import numpy as np
import pytest

from peer.learning.lifetime import draw_lifetime
from peer.learning.model import to_probabilities
from peer.learning.sgd import update

ROW = np.array([0.5, -1.0, 1.0], np.float32)


@pytest.mark.parametrize("printed", [False, True])
@pytest.mark.parametrize("outputs", [1, 3])
def test_v_b_algorithm_3(outputs, printed):
    weights = np.array([[0.2, 0.4, -0.3], [1, 0, 0.2], [0, 1, 2]], np.float32)[:outputs]
    age, label, regularisation = 20, 1, 1e-4
    believed = to_probabilities((weights @ ROW)[None])[0]
    if printed:
        believed = believed == believed.max()
    residual = (np.eye(len(believed))[label] - believed)[-outputs:]
    step = 1 / age if printed else 1 / (regularisation * age)
    shrink = [1 - step * regularisation] * 2 + [1]

    before = weights.copy()
    updated, wrong = update(weights, age, (ROW, label), printed)
    assert np.allclose(updated, weights * shrink + step * np.outer(residual, ROW), rtol=1e-5)
    assert wrong
    assert np.array_equal(weights, before)


def test_v_a_the_mean_model_age_is_3155():
    rng = np.random.default_rng(1)
    births = np.cumsum([0] + [draw_lifetime(rng) for _ in range(200_000)])
    moments = rng.integers(births[100], births[-1], 200_000)
    ages = moments - births[births.searchsorted(moments, "right") - 1]
    assert ages.mean() == pytest.approx(3155, rel=0.02)
    assert ages.std() == pytest.approx(3454, rel=0.05)
