"""Contributions, curves, changes and ONNX, for models with a feature map."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from peer.learning.effects import changes, overview
from peer.learning.encode import Encoder
from peer.learning.explain import bases, contributions
from peer.learning.model import Model
from peer.learning.onnx_export import to_onnx
from peer.learning.outputs import in_units, outputs
from peer.schema.columns import Column, Schema
from peer.schema.feature_map import FUNCTION, FeatureMap
from tests.learning.rich import SCHEMAS, random_model, random_rows, run_onnx

each_schema = pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
XYZ = Schema.of_numbers("xyz", "ab")


def scores(model, schema, features):
    """A target's values, or each class's log-odds against the rest."""
    found = model.scores(features)
    if schema.outputs == 1:
        return in_units(found, schema)
    rests = [np.logaddexp.reduce(np.delete(found, at, axis=1), axis=1) for at in range(schema.outputs)]
    return found - np.transpose(rests)


def of_ramps(ramps, weights):
    """For `XYZ`. A ramp is its input, slope, offset and parent."""
    functions = [
        ((at, 0, 0, 0), (slope, 0, 0, 0), offset, parent, 0, 0) for at, slope, offset, parent in ramps
    ]
    return Model(np.array([weights], float), feature_map=FeatureMap(np.array(functions, FUNCTION)))


def exclusive_or(sign):
    """Of the signs of x and y, with a little of z."""
    ramps = [(0, 10, 0.5, -1), (1, 10, 0.5, -1), (1, 10, 0.5, 0)]
    return of_ramps(ramps, [0, 0, 0.2, 2 * sign, 2 * sign, -4 * sign, 0])


@each_schema
@pytest.mark.parametrize("size", [0, 120])
def test_contributions_add_up_to_the_score(schema, size):
    model, features = random_model(schema, size), Encoder(schema).rows(random_rows(200))
    chosen = np.arange(200) % schema.outputs
    totals = bases(model, schema)[chosen] + contributions(model, schema, features, chosen).sum(axis=1)
    np.testing.assert_allclose(totals, scores(model, schema, features)[np.arange(200), chosen], 1e-6, 1e-6)


def test_contributions_add_up_where_the_model_is_sure():
    schema, features = Schema.of_numbers("x", "abc"), np.array([[-3.0], [0.0], [3.0]])
    model, chosen = Model(np.array([[900.0, 0], [0, 800], [-900, -800]])), np.arange(3)
    totals = bases(model, schema) + contributions(model, schema, features, chosen)[:, 0]
    np.testing.assert_allclose(totals, scores(model, schema, features).diagonal())


def test_the_noisy_weights_of_a_rare_class_do_not_swamp_the_others():
    schema, features = Schema.of_numbers("xyz", "abc"), np.random.default_rng(0).normal(size=(500, 3))
    model = Model(np.array([[-0.5, 0, 0, 0], [0.5, 0, 0, 0], [0, 0, 2, -8]]))
    first, second, _ = overview(model, schema, features)
    assert first["name"] == "x" and first["importance"] > 10 * second["importance"]
    sizes = np.abs(contributions(model, schema, features, model.predict(features))).mean(axis=0)
    assert sizes[0] > 10 * sizes[2]
    after = Model(np.array([[0.5, 0, 0, 0], [-0.5, 0, 0, 0], [0, 2, 0, -8]]))
    assert [change["column"] for change in changes(model, after, schema, features)] == ["x"]


def test_factors_share_a_product_equally_and_a_missing_cell_counts_for_its_column():
    model = of_ramps([(0, 1, 0, -1), (1, 1, 0, 0), (2, 1, 0, 1), (4, 1, 0, -1)], [0, 0, 0, 0, 0, 3, 7, 0])
    found = contributions(model, XYZ, np.array([[1, 0.5, 9], [1, np.nan, 1]]), 0)
    np.testing.assert_allclose(found, [[0.5, 0.5, 0.5], [0, 7, 0]])


@each_schema
def test_curves_are_partial_dependence(schema):
    model, rows, encoder = random_model(schema), random_rows(60), Encoder(schema)
    columns = {column["name"]: column for column in overview(model, schema, encoder.rows(rows))}
    for name, count in (("x", None), ("y", None), ("flag", 2), ("kind", 3)):
        tables = (
            encoder.rows([row | {name: value} for row in rows]) for value in columns[name]["values"][:count]
        )
        means = in_units(np.array([model.scores(table).mean(axis=0) for table in tables]), schema)
        if schema.outputs > 1:
            shares = model.probabilities(encoder.rows(rows)).mean(axis=0)
            means -= ((means @ shares)[:, None] - means * shares) / (1 - shares)
        curves = np.array(list(columns[name]["curves"].values())).T[:count]
        np.testing.assert_allclose(curves - curves[0], means - means[0], atol=1e-4)
    assert [len(curve) for curve in columns["when"]["curves"].values()] == [43] * schema.outputs


def test_a_curve_lies_where_a_skewed_column_has_rows():
    rng = np.random.default_rng(0)
    features = np.column_stack(
        (rng.lognormal(0, 2, 999), rng.random(999) * (rng.random(999) < 0.05), [np.nan] * 999)
    )
    grids = {
        column["name"]: np.array(column["values"]) for column in overview(exclusive_or(1), XYZ, features)
    }
    assert grids["x"].min() > 0 and (grids["x"] < 1).sum() >= 5 and grids["x"].max() > 30
    assert grids["y"][0] == 0 and len(grids["y"]) > 10 and len(grids["z"]) == 1


@pytest.mark.parametrize("rows", [0, 500])
def test_importance_and_changes_see_an_interaction(rows):
    features, before = np.random.default_rng(0).normal(size=(rows, 3)), exclusive_or(1)
    *pair, last = overview(before, XYZ, features)
    assert last["name"] == "z" and min(column["importance"] for column in pair) > 2 * last["importance"]
    found = changes(before, exclusive_or(-1), XYZ, features)
    assert {(change["column"], change["direction"]) for change in found} == {("x", "mixed"), ("y", "mixed")}
    [change] = changes(before, replace(before, weights=before.weights - 0.6 * np.eye(1, 7, 2)), XYZ, features)
    assert (change["column"], change["direction"], change["reversed"]) == ("z", "down", True)


@each_schema
def test_onnxruntime_gives_the_models_answers(schema):
    times = ["2024-02-29", "2000-03-01 23:59", " 1900-02-28T07:30:00.5+05:30", "2023-12-31T00:00:00Z", "NA"]
    model, rows = random_model(schema), random_rows(300) + [{"when": time} for time in times]
    expected = outputs(model, schema, Encoder(schema).rows(rows))
    found = run_onnx(to_onnx(model, schema), schema, rows)[-1]
    np.testing.assert_allclose(found, expected[:, 0] if schema.target else expected, 1e-6, 1e-6)


def test_onnx_reads_a_time_of_day_and_refuses_text():
    columns = Column("at", "date", parts=("hour", "weekday"), form="clock"), Column("id", "category")
    schema = Schema("y", ("a", "b"), columns)
    model, rows = (
        random_model(schema),
        [{"at": at, "id": at} for at in ("09:30", "23:05:01", "2024-05-06T11:00", "")],
    )
    found = run_onnx(to_onnx(model, schema), schema, rows)[1]
    np.testing.assert_allclose(found, model.probabilities(Encoder(schema).rows(rows)), atol=1e-6)
    schema = Schema("y", ("a", "b"), (Column("note", "text"),))
    with pytest.raises(ValueError, match="text column 'note'"):
        to_onnx(random_model(schema), schema)


def test_a_wide_category_needs_no_square_matrix():
    schema = Schema(
        "y", ("a", "b"), (Column("shop", "category", values=tuple(f"s{at}" for at in range(5000))),)
    )
    model, none = random_model(schema), np.empty((0, schema.width))
    assert len(to_onnx(model, schema)) < 4e6
    tracemalloc.start()
    assert len(overview(model, schema, none)[0]["values"]) == schema.width
    assert changes(model, random_model(schema, seed=1), schema, none)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < schema.width**2 * 8 / 4
