import numpy as np
import pytest

from tests.protocol.challenger.sites import SLOPES, Sites, error


@pytest.mark.parametrize("seed", range(4))
def test_probabilities_are_as_sure_as_the_model_is_right(seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(len(SLOPES), 3))

    def measured_with_noise(count):
        points = rng.normal(size=(count, len(SLOPES)))
        return points + rng.normal(size=points.shape), (points @ truth).argmax(axis=1)

    sites = Sites(2, classes=3, seed=seed)
    sites.stream(200, lambda site: measured_with_noise(10))
    model, (points, labels) = sites[0].model, measured_with_noise(2000)
    sureness = model.probabilities(points).max(axis=1).mean()
    assert abs(sureness - (1 - error(model, points, labels))) < 0.05
