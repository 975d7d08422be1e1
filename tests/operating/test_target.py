"""A numeric target and a weight column, on real peers."""

import csv
import io
import os
import urllib.error

import jsonschema_rs
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline

from peer.client import BadRows
from peer.daemon.stored_rows import StoredRows
from peer.estimator import PeerClassifier, PeerRegressor
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema, Target
from tests.operating.shop import start
from tests.peers import Peers, driftpeer, wait_until

NOISE = 100.0


def flats(count, seed):
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(30, 130, count).round(1), rng.choice(["north", "south"], count)
    rent = 300 + 10 * area + 200 * (town == "south") + NOISE * (rng.exponential(size=count) - 1)
    return pd.DataFrame({"area": area, "town": town, "rent": rent.round(2)})


NEW = flats(3000, 9)
X = NEW[["area", "town"]]


def at_rest(peer, rows):
    seen = []

    def check():
        seen.append(peer.status()["model"])
        return sum(site["rows"] for site in peer.client.sites()) == rows and seen[-8:] == seen[-1:] * 8

    wait_until(check, every=0.1)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("target")
    flats(1000, 0).to_csv(folder / "flats.csv", index=False)
    flags = "--target", "rent", "--cycle", 0.05, "--out", folder / "cluster"
    driftpeer("init", "--from", folder / "flats.csv", *flags, check=True)
    with Peers(folder, folder / "cluster") as peers:
        first = start(peers, "first")
        second = start(peers, "second", join=[first])
        driftpeer(
            "feed",
            folder / "flats.csv",
            "--state",
            first.state,
            env=os.environ | {"XDG_STATE_HOME": str(folder)},
            check=True,
        )
        at_rest(second, 1000)
        second.client.learn(flats(1000, 1))
        at_rest(second, 2000)
        yield second
        assert " failed" not in first.log() + second.log()


@pytest.mark.parametrize("shared", [False, True])
def test_values_are_close_and_intervals_cover(site, shared):
    answer = site.client.predict(X, shared=shared)
    low, high = answer.intervals.T
    assert np.sqrt(np.mean(np.square(answer.values - NEW.rent))) < 1.06 * NOISE
    assert 0.87 < np.mean((low <= NEW.rent) & (NEW.rent <= high)) < 0.93


def test_answers_follow_the_openapi_description(site):
    described, rows = site.get("/openapi.json"), [{"area": 50}, {}]
    answers = {
        "predict": site.post("/v1/predict", {"rows": rows}),
        "explain": site.post("/v1/explain", {"rows": rows}),
        **{name: site.get(f"/v1/{name}") for name in ("quality", "columns", "status", "schema")},
    }
    assert set(answers["predict"]) == {"values", "intervals", "model"}
    for name, answer in answers.items():
        [operation] = described["paths"][f"/v1/{name}"].values()
        shape = operation["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema_rs.validate(shape | {"components": described["components"]}, answer)
    assert site.post("/v1/predict", {"rows": []})["values"] == []


def test_contributions_and_curves_are_in_the_targets_unit(site):
    why = site.client.explain(X[:20])
    np.testing.assert_allclose(why.base + why.contributions.sum(axis=1), why.prediction.values)
    area = site.client.columns()[0]
    assert np.polyfit(area["values"][4:9], area["curves"]["rent"][4:9], 1)[0] == pytest.approx(10, abs=0.5)


def test_the_commands_give_values_and_their_quality(site, cli, tmp_path):
    NEW[:5].to_csv(tmp_path / "new.csv", index=False)
    rows = list(csv.DictReader(io.StringIO(cli(site, "predict", tmp_path / "new.csv", "--explain"))))
    answer = site.client.predict(X[:5], version=rows[0]["version"])
    assert list(rows[0])[:6] == ["line", "prediction", "low", "high", "version", "base"]
    np.testing.assert_allclose([float(row["prediction"]) for row in rows], answer.values)
    np.testing.assert_allclose([float(row["high"]) for row in rows], answer.intervals[:, 1])
    quality = site.client.quality()
    assert quality["shared"]["mae"] < quality["shared"]["rmse"] == pytest.approx(NOISE, rel=0.15)
    assert quality["shared"]["rmse"] < quality["alone"]["rmse"]
    assert "rmse" in cli(site, "quality") and "outside intervals" in cli(site, "status")


def test_onnx_and_the_regressor_give_the_peers_values(site, cli, tmp_path):
    rows = pd.concat([X[:50], pd.DataFrame({"area": [np.nan, 1e6], "town": ["", "Atlantis"]})])
    answer = site.client.predict(rows)
    session = onnxruntime.InferenceSession(site.client.model(answer.version, "onnx"))
    inputs = {"area": rows[["area"]].to_numpy(np.float32), "town": rows[["town"]].to_numpy(object)}
    np.testing.assert_allclose(session.run(["values"], inputs)[0], answer.values, rtol=1e-5)

    cli(site, "export", "--version", answer.version, "--out", tmp_path / "model.json")
    from_file = PeerRegressor(tmp_path / "model.json")
    for regressor in (from_file, PeerRegressor(state=site.state, version=answer.version)):
        np.testing.assert_allclose(regressor.predict_interval(rows), answer.intervals)
        assert make_pipeline(regressor).fit(X, NEW.rent).score(X, NEW.rent) > 0.85
    assert (np.diff(partial_dependence(from_file, X[:50], ["area"], grid_resolution=4).average) > 0).all()
    with pytest.raises(ValueError, match="use PeerRegressor"):
        PeerClassifier(tmp_path / "model.json").predict(rows)


@pytest.mark.parametrize(("rent", "reason"), [(None, "missing"), ("dear", "a number"), (True, "a number")])
def test_a_bad_value_is_refused(site, rent, reason):
    with pytest.raises(BadRows, match=f"row 1, column 'rent'.*{reason}"):
        site.client.learn([{"rent": 5}, {"area": 1, "rent": rent}])
    with pytest.raises(BadRows, match=f"row 1, column 'rent'.*{reason}"):
        site.client.label(["a", "b"], [5, rent])


def test_late_labels_weights_and_a_restart(tmp_path, cli):
    schema = Schema("y", (), (Column("x", "number"),), weight="w", target=Target(100, 10))
    x = np.random.default_rng(0).normal(size=800)
    high = np.arange(800) % 2
    table = pd.DataFrame({"x": x, "y": 100 + 9 * x + 8 * high, "w": np.where(high, 3, np.nan)})
    table.loc[800] = 0, 100, -1
    table.to_csv(tmp_path / "rows.csv", index=False)
    with Peers(tmp_path, Cluster(schema, cycle=0.05)) as peers:
        peer = start(peers)
        assert "line 802, column 'w': a weight is" in cli(peer, "feed", tmp_path / "rows.csv", code=2)
        at_rest(peer, 800)
        # An array of numbers goes through /v2.
        assert peer.client.predict(np.zeros((1, 1))).values == pytest.approx([106], abs=0.3)
        for body in ({"rows": [{"y": 1, "w": "3"}]}, {"rows": [{"y": 1, "w": 1e300}]}):
            with pytest.raises(urllib.error.HTTPError, match="422"):
                peer.post("/v1/learn", body)

        peer.client.predict([{"x": 0, "w": 0}] * 2, ids=["a", "b"])
        labelled = peer.client.label(["a", "b"], [106.5, 500])
        assert (labelled.accepted, labelled.live_accuracy) == (2, 0.5)
        assert peer.client.label(["a", "b"], [106.5, 105]).unknown == ["a"]

        peer.stop()
        peer = start(peers, state=peer.state)
        peer.client.learn(table[:800].assign(w=0, y=103 + 9 * x))  # so that it fits all of them again
        wait_until(lambda: peer.client.predict([{"x": 0}], shared=True).age >= 1600)
        assert peer.client.predict([{"x": 0}], shared=True).values == pytest.approx([106], abs=0.3)


def test_a_drift_names_the_column_and_the_way(tmp_path):
    schema = Schema("y", (), (Column("a", "number"), Column("b", "number")), target=Target())
    a, b, noise = np.random.default_rng(1).normal(size=(3, 1000))
    with Peers(tmp_path, Cluster(schema, cycle=0.05)) as peers:
        peer = start(peers)
        peer.client.learn({"a": a, "b": b}, 0.7 * a + 0.6 * b + 0.3 * noise)
        at_rest(peer, 1000)
        peer.client.learn({"a": a, "b": b}, 0.7 * a - 0.6 * b + 0.3 * noise)
        [drift] = wait_until(lambda: [event for event in peer.client.events() if event.get("changes")])
    assert drift["text"] == "high b now gives a lower value than before"


def test_a_thinned_store_stands_for_the_same_values():
    values = np.random.default_rng(2).exponential(size=20_000) * (np.arange(20_000) % 4 == 0)
    numbers = np.arange(len(values))
    stored = StoredRows(
        [{"y": y} for y in values.tolist()], numbers, 0.0 * values, 1 + 0 * values, 1 + 0 * numbers, [20_000]
    )
    target = Target(values.mean(), values.std())
    quarter = stored.halved("y", target).halved("y", target)
    assert len(quarter.rows) < 0.3 * len(values)
    assert quarter.weights @ [row["y"] for row in quarter.rows] == pytest.approx(values.sum(), rel=0.05)
    assert quarter.weights.sum() == pytest.approx(len(values), rel=0.05)
