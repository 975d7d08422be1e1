"""Explanations, ONNX and the scikit-learn estimator all give the peer's answers."""

import csv
import io
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from peer.estimator import PeerClassifier, PeerRegressor
from peer.learning.encode import Encoder
from peer.learning.metrics import measure
from peer.learning.model import Model, to_probabilities
from peer.learning.modelfile import dump_model
from peer.learning.onnx_export import to_onnx
from peer.schema.columns import Column, Schema
from tests.learning.rich import run_onnx
from tests.operating.shop import PROBES, SCHEMA, start

FRAME = pd.DataFrame(PROBES)
X, Y = FRAME[list(SCHEMA.names)], FRAME["returned"]
ODD = [{}, {"price": 1e6, "weight": -9.0, "country": "Atlantis", "member": "Yes"}, {"country": " são  TOMÉ"}]


def test_onnxruntime_gives_the_peers_answers(trained, cli, tmp_path):
    cli(trained, "export", "--format", "onnx", "--out", tmp_path / "model")
    data, answer = (tmp_path / "model").read_bytes(), trained.client.predict(PROBES + ODD)
    assert trained.client.model(format="onnx") == data
    labels, probabilities = run_onnx(data, SCHEMA, PROBES + ODD)
    assert labels.tolist() == answer.labels
    np.testing.assert_allclose(probabilities, answer.probabilities, atol=1e-6)


@pytest.mark.parametrize("buckets", [1, 3, 16])
def test_onnx_encodes_any_spelling_and_hashes_new_values_as_a_peer_does(buckets):
    code = Column("_0", "category", values=("1067", "a.b*", "true", "Straße"), buckets=buckets)
    schema = Schema("y", ("a", "b", "c"), (code, Column("n", "number", 3.0, 2.0)))
    rng = np.random.default_rng(0)
    model = Model(rng.normal(size=(3, schema.width + 1)), 9, None, *rng.uniform(0.5, 2, (2, schema.width)))
    cells = [
        "01067",
        "1067.0",
        "A.B*",
        "axb",
        "1",
        "STRASSE",
        "NA",
        "?",
        "",
        "00420",
        "0",
        "000",
        "New York",
        "x" * 40,
    ]
    cells += ["".join(rng.choice(list("abcXYZ-_/9"), size)) for size in range(1, 40)]
    rows = [{"_0": cell, "n": float(at)} for at, cell in enumerate(cells)]
    probabilities = run_onnx(to_onnx(model, schema), schema, rows)[1]
    np.testing.assert_allclose(probabilities, model.probabilities(Encoder(schema).rows(rows)), atol=1e-6)


def test_contributions_add_up_to_the_log_odds(trained, cli, tmp_path):
    answer = trained.post("/v1/explain", {"rows": PROBES * 4 + ODD})
    chances = np.array(answer["probabilities"])
    totals = [answer["base"] + sum(row.values()) for row in answer["contributions"]]
    np.testing.assert_allclose(totals, np.log(chances[:, 1] / chances[:, 0]), atol=1e-6)
    assert answer["contributions"][-3] == dict.fromkeys(SCHEMA.names, 0.0)

    why = trained.client.explain(X)
    assert why.columns == list(SCHEMA.names)
    np.testing.assert_allclose(why.base + why.contributions.sum(axis=1), totals[:300])
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    first = next(csv.DictReader(io.StringIO(cli(trained, "predict", tmp_path / "rows.csv", "--explain"))))
    assert float(first["contribution_price"]) == pytest.approx(why.contributions[0, 0], abs=1e-6)
    assert (first["version"], first["order"]) == (why.prediction.version, "999-0")


def test_columns_have_an_importance_and_a_curve(trained, cli):
    price, weight, *rest = trained.client.columns()
    assert (price["name"], weight["name"]) == ("price", "weight")
    assert price["importance"] == pytest.approx(2 * 0.8, rel=0.2)  # the effect, times the mean of |N(0, 1)|
    curve = trained.client.explain([{"price": value} for value in price["values"]]).contributions[:, 0]
    np.testing.assert_allclose(price["curves"]["yes"], curve, atol=1e-9)
    assert next(column for column in rest if column["name"] == "country")["values"][:2] == ["DE", "FR"]
    assert cli(trained, "columns").splitlines()[1].startswith("price")


@pytest.mark.parametrize("classes", [2, 4])
def test_the_figures_are_those_of_scikit_learn(classes):
    rng = np.random.default_rng(0)
    chances = to_probabilities(rng.integers(0, 4, (500, classes)) + np.arange(classes) / 9)  # with ties
    labels = (chances.cumsum(axis=1) < rng.random((500, 1))).sum(axis=1)
    figures = measure(chances, labels, tuple("abcd"[:classes]))
    truth, scores = (labels, chances[:, 1]) if classes == 2 else (np.eye(classes)[labels], chances)
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert figures["average_precision"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(labels, chances))
    recall = metrics.recall_score(labels, chances.argmax(axis=1), average=None)
    assert list(figures["recall"].values()) == pytest.approx(recall)


@pytest.mark.parametrize("source", ["file", "peer"])
def test_the_estimator_works_with_scikit_learns_tools(trained, tmp_path, source):
    (tmp_path / "model.json").write_bytes(trained.client.model())
    estimator = (
        PeerClassifier(tmp_path / "model.json") if source == "file" else PeerClassifier(state=trained.state)
    )
    np.testing.assert_allclose(estimator.predict_proba(X), trained.client.predict(X).probabilities)
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame.rename(columns=str.upper)), estimator)
    assert pipeline.fit(X, Y).score(X, Y) > 0.75
    assert cross_val_score(pipeline, X, Y, cv=2, scoring="roc_auc").min() > 0.8
    importances = permutation_importance(estimator, X, Y, n_repeats=1, random_state=0, scoring="neg_log_loss")
    assert importances.importances_mean.argmax() == 0
    assert (np.diff(partial_dependence(estimator, X, ["price"], grid_resolution=4).average) > 0).all()
    assert (pickle.loads(pickle.dumps(estimator)).predict(X) == estimator.predict(X)).all()
    assert trained.status()["rows_accepted"] == 1000


@pytest.mark.parametrize("source", ["file", "peer"])
def test_the_estimator_warns_of_absent_columns(trained, tmp_path, source):
    (file := tmp_path / "model.json").write_bytes(trained.client.model())
    estimator = PeerClassifier(file) if source == "file" else PeerClassifier(state=trained.state)
    blank = estimator.predict_proba(X.assign(price=np.nan))
    with pytest.warns(UserWarning, match="lacks .* 'price', so .* does not know 'EUR'$") as caught:
        np.testing.assert_allclose(estimator.predict_proba(FRAME.rename(columns={"price": "EUR"})), blank)
    assert caught[0].filename == __file__
    lacking = X.drop(columns="price")
    for rows in (lacking, lacking.iloc[0], iter(lacking.to_dict("records"))):
        with pytest.warns(UserWarning, match="'price', so those cells count as missing$"):
            estimator.predict(rows)
    unnamed = X.to_numpy()
    with warnings.catch_warnings(action="error", category=UserWarning):
        for rows in (FRAME.assign(extra=1), X.rename(columns=str.upper), unnamed, pd.DataFrame(unnamed)):
            estimator.predict(rows)
        estimator.predict(PROBES + ODD)


def test_the_regressor_warns_of_absent_columns():
    regressor = PeerRegressor(Path(__file__).parents[1] / "samples" / "model-v2-target.json")
    first, *rest = regressor.feature_names_in_
    for predict in (regressor.predict, regressor.predict_interval):
        with pytest.warns(UserWarning, match=f"lacks the model's columns '{first}', so"):
            assert np.isfinite(predict([dict.fromkeys(rest)])).all()


def test_the_estimators_classes_are_sorted_and_of_the_labels_type(tmp_path):
    (tmp_path / "model.json").write_bytes(
        dump_model(Model(np.array([[1.0, 0]])), Schema.of_numbers("x", "10"))
    )
    estimator, rows = PeerClassifier(tmp_path / "model.json"), np.array([[-2.0], [2.0]])
    assert estimator.classes_.tolist() == [0, 1] and estimator.predict(rows).tolist() == [1, 0]
    assert estimator.fit(rows, ["1", "0"]).predict(rows).tolist() == ["1", "0"]
    with pytest.raises(ValueError, match="cannot learn"):
        estimator.partial_fit(rows, [1, 0])


def test_partial_fit_feeds_the_peer(peers):
    peer = start(peers)
    PeerClassifier(url=peer.url, token_file=peer.state / "api.token").partial_fit(FRAME, Y)
    assert peer.client.forget(["999-0"]).forgotten == 1


def test_a_model_file_takes_a_frames_missing_cells_in_dicts(tmp_path):
    (file := tmp_path / "model.json").write_bytes(
        dump_model(Model(np.array([[1.0, 1]])), Schema.of_numbers("x", "ab"))
    )
    chances = PeerClassifier(file).predict_proba([{"x": None}, {"x": np.nan}, {"x": pd.NA}])
    assert (chances == chances[0]).all()
