"""The feature map, its knots, and the batch fit that grows one."""

import numpy as np
import pytest

from peer.learning.packing import pack_model, unpack_model
from peer.learning.ramps import knots
from peer.learning.rich import fit_rich
from peer.schema.columns import Schema
from peer.schema.feature_map import FeatureMap


def chequer(rng, count):
    points = rng.normal(size=(count, 4))
    return points, (points[:, 0] > 0) + 2 * (points[:, 0] * points[:, 1] > 0)


@pytest.fixture(scope="module")
def model():
    points, labels = chequer(np.random.default_rng(0), 1500)
    points[::7, 3] = np.nan
    return fit_rich(points, labels % 3, 3)


def test_interactions_are_found(model):
    points, labels = chequer(np.random.default_rng(1), 2000)
    assert np.mean(model.predict(points) != labels % 3) < 0.07


def test_the_design_gives_the_scores_and_packing_keeps_them(model):
    points = chequer(np.random.default_rng(2), 300)[0] * [1, 1, 50, np.nan]
    assert model.design(points) @ model.weights.T == pytest.approx(model.scores(points), abs=1e-3)
    assert unpack_model(pack_model(model), Schema.of_numbers("abcd", "xyz")).version == model.version


@pytest.mark.parametrize(
    ("field", "value"), [("inputs", 8), ("parent", 5), ("offset", np.nan), ("generation", 9)]
)
def test_a_map_that_could_not_be_evaluated_is_refused(model, field, value):
    functions = model.feature_map.functions.copy()
    functions[field][5] = value
    with pytest.raises(ValueError, match="not a feature map"):
        FeatureMap.unpack(functions.tobytes(), 4)


def test_no_knot_is_a_value_that_few_rows_have():
    rng = np.random.default_rng(3)
    values = np.append(np.zeros(600), np.exp(3 * rng.normal(size=400)))
    found = knots(values, crowd=16)
    assert len(found) > 15 and np.intersect1d(found, values).tolist() == [0]
    assert found.max() <= np.sort(values)[-1] and found.max() == round(found.max())


def test_two_of_many_columns_that_matter_only_together_are_found_in_the_first_generation():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1.7, 1.7, (8000, 40))
    scores = 2 * np.abs(points[:, 3]) - 1.7 + points[:, 9] + np.sign(points[:, 20]) * points[:, 31]
    labels = (scores > 0).astype(np.intp)
    model = fit_rich(points[:6000], labels[:6000], 2, most_functions=64)
    assert np.mean(model.predict(points[6000:]) != labels[6000:]) < 0.08
