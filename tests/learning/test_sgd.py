"""The learner and the lifetimes of the AdaGoLF paper. Tests are named for its sections."""

import numpy as np
import pytest

from peer.learning.lifetime import draw_lifetime
from peer.learning.model import to_probabilities
from peer.learning.sgd import Learner


@pytest.mark.parametrize("printed", [False, True])
@pytest.mark.parametrize(
    ("width", "classes", "count"), [(3, 2, 1), (3, 2, 5), (50, 2, 1), (3, 4, 1), (3, 4, 5)]
)
def test_v_b_algorithm_3(width, classes, count, printed):
    learner, rng = Learner(width, classes, printed), np.random.default_rng(1)
    weights = learner.unpack(learner.pack(rng.normal(0, 0.2, learner.shape)))
    rows = np.column_stack((rng.normal(size=(count, width)), np.ones(count))).astype(np.float32)
    believed = to_probabilities(rows @ weights.T)
    labels = believed.argmax(axis=1)
    labels[0] = believed[0].argmin()

    age, regularisation = 20, 1e-4
    step = 1 / age if printed else 1 / (regularisation * age)
    residuals = np.eye(classes)[labels] - (np.eye(classes)[believed.argmax(axis=1)] if printed else believed)
    shrunk = weights * ([1 - step * regularisation] * width + [1])
    expected = shrunk + step * residuals.T[-len(weights) :] @ rows / count

    updated, wrong = learner.update(learner.pack(weights), age, list(zip(rows, labels.tolist(), strict=True)))
    assert np.allclose(learner.unpack(updated), expected, rtol=1e-6)
    assert wrong == 1 / count
    assert learner.norm(updated) == pytest.approx(np.linalg.norm(expected))


def test_v_a_the_mean_model_age_is_3155():
    rng = np.random.default_rng(1)
    births = np.cumsum([0] + [draw_lifetime(rng) for _ in range(200_000)])
    moments = rng.integers(births[100], births[-1], 200_000)
    ages = moments - births[births.searchsorted(moments, "right") - 1]
    assert ages.mean() == pytest.approx(3155, rel=0.02)
    assert ages.std() == pytest.approx(3454, rel=0.05)
