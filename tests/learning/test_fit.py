import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from peer.learning.fit import fit


@pytest.mark.parametrize("classes", [2, 5])
def test_it_finds_scikit_learns_probabilities(classes):
    rng = np.random.default_rng(classes)
    features = rng.uniform(-1, 1, (2000, 6)) @ rng.uniform(-0.6, 0.6, (6, 6))
    labels = (features @ rng.normal(0, 3, (6, classes)) + rng.gumbel(size=(2000, classes))).argmax(axis=1)
    standard = (features - features.mean(axis=0)) / features.std(axis=0)
    expected = LogisticRegression(tol=1e-8, max_iter=1000).fit(standard, labels).predict_proba(standard)
    model = fit(features, labels, classes)
    assert model.age == 2000
    assert np.abs(model.probabilities(features) - expected).max() < 0.02


def test_missing_cells_constant_columns_and_absent_classes_are_harmless():
    rng = np.random.default_rng(0)
    features = np.column_stack((rng.normal(size=500), np.full(500, 7.0), np.full(500, np.nan)))
    labels = np.where(features[:, 0] > 0, 2, 0)
    model = fit(features, labels, 4)
    assert np.isfinite(model.weights).all()
    assert (model.predict(features) == labels).mean() > 0.98


def test_one_class_or_no_rows_still_give_a_model():
    features = np.random.default_rng(0).normal(size=(50, 2))
    assert (fit(features, np.ones(50, np.intp), 2).predict(features) == 1).all()
    assert fit(features[:0], np.zeros(0, np.intp), 3).weights.shape == (3, 3)
