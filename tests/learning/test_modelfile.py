import json
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from peer.learning.encode import Encoder
from peer.learning.model import Model
from peer.learning.modelfile import ModelFileError, adapt, dump_model, load_model
from peer.learning.outputs import outputs
from peer.schema.columns import Column, Schema, Target
from tests.learning.rich import SCHEMAS, random_model, random_rows

SCHEMA = Schema(
    "class",
    ("no", "yes"),
    (
        Column("size", "number", 10.0, 2.0),
        Column("colour", "category", values=("blue", "red")),
        Column("new", "boolean"),
    ),
)
MODEL = Model(np.array([[1.5, -1.0, 1.0, 0.1, 0.2, 0.3, 0.4, 0.5, -0.25]]), age=120, ttl=3000)
ROWS = [
    {"size": size, "colour": colour, "new": size == 9}
    for size in (-500, 9, 12, None)
    for colour in ("blue", "red", "green", "pink", None)
]


def probabilities(model, schema):
    return model.probabilities(Encoder(schema).rows(ROWS))


def test_the_sample_file_opens():
    model, schema = load_model((Path(__file__).parents[1] / "samples" / "model-v1.json").read_bytes())
    assert (schema, model.age, model.ttl) == (SCHEMA, 120, 3000)
    assert np.array_equal(model.weights, MODEL.weights)


def test_the_samples_of_version_2_give_their_answers():
    samples, rows = Path(__file__).parents[1] / "samples", [{"size": 11, "colour": "red"}, {"new": True}]
    model, schema = load_model(data := (samples / "model-v2-map.json").read_bytes())
    # 1.5 * 0.5 + 1 + 2 * (0.75 - 0.5) - 4 * (0.75 - 0.25) + (0 - 0.125) - 0.25, and with no size:
    # 0.5 + 2 * (0.5 - 0.5) - 4 * (0 - 0.25) + (1 - 0.125) - 0.25
    assert model.scores(Encoder(schema).rows(rows)).ravel() == pytest.approx([-0.125, 2.125])
    assert dump_model(model, schema) == data
    model, schema = load_model(data := (samples / "model-v2-target.json").read_bytes())
    assert outputs(model, schema, Encoder(schema).rows(rows)).tolist() == [[130, 120, 140], [105, 95, 115]]
    assert dump_model(model, schema) == data


def test_a_map_is_adapted_as_its_weights_are():
    old, rows = SCHEMAS["three classes"], random_rows(200)
    model, (x, _, kind, *rest) = random_model(old), old.columns
    columns = *rest, replace(kind, values=("c", "a", "b")), replace(x, center=0.0, scale=9.0)
    new = Schema("label", ("r", "p", "q"), columns, ignore=("y",))
    without_y = Encoder(old).rows([row | {"y": None} for row in rows])
    found = adapt(model, old, new).probabilities(Encoder(new).rows(rows))
    np.testing.assert_allclose(found[:, [1, 2, 0]], model.probabilities(without_y), atol=1e-5)


def test_a_model_with_its_own_scaling_comes_back_whole():
    model = Model(MODEL.weights, center=np.arange(8.0), scale=np.full(8, 0.1))
    assert np.array_equal(probabilities(*load_model(dump_model(model, SCHEMA))), probabilities(model, SCHEMA))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3"),
        ({"format": "other"}, "not a driftpeer model"),
        ({"weights": [[1.0]]}, "1 x 9 weights"),
        ({"weights": [[1e300] * 9]}, "weights"),
        ({"center": [0.0] * 8}, "center and scale"),
        ({"center": [0.0] * 8, "scale": [0.0] * 8}, "scale"),
        ({"age": -1}, "age"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(change, message):
    with pytest.raises(ModelFileError, match=message):
        load_model(json.dumps(json.loads(dump_model(MODEL, SCHEMA)) | change).encode())


@pytest.mark.parametrize("data", [b"", b"\x80\x04pickle", b'{"a":' + b"[" * 100_000])
def test_other_files_are_refused(data):
    with pytest.raises(ModelFileError):
        load_model(data)


def test_other_scaling_order_and_added_columns_change_no_prediction():
    columns = (
        Column("extra", "number"),
        Column("NEW", "boolean"),
        Column("colour", "category", values=("green", "red", "blue")),
        Column("size", "number", -3.0, 50.0),
    )
    new = Schema("class", ("yes", "no"), columns)
    assert np.allclose(probabilities(adapt(MODEL, SCHEMA, new), new)[:, ::-1], probabilities(MODEL, SCHEMA))


def test_an_added_class_is_not_predicted():
    new = Schema("class", ("maybe", "no", "yes"), SCHEMA.columns)
    predicted = probabilities(adapt(MODEL, SCHEMA, new), new).argmax(axis=1)
    assert np.array_equal(predicted, probabilities(MODEL, SCHEMA).argmax(axis=1) + 1)


@pytest.mark.parametrize(
    "other", [Schema.of_numbers(["a"], ["no", "yes"]), Schema("class", ("cat", "dog"), SCHEMA.columns)]
)
def test_a_model_of_another_problem_is_refused(other):
    with pytest.raises(ModelFileError, match="not among"):
        adapt(MODEL, SCHEMA, other)


def test_a_target_needs_version_2_and_keeps_its_values_under_another_scale():
    columns = (Column("x", "number"),)
    old, new = (Schema("y", (), columns, target=target) for target in (Target(10, 2), Target(-3, 8)))
    data = dump_model(Model(np.array([[0.5, 1.0]]), 9, margin=0.4), old)
    assert json.loads(data)["version"] == 2
    model = adapt(*load_model(data), new)
    assert -3 + 8 * model.predict(np.array([[2.0]])) == pytest.approx([10 + 2 * (0.5 * 2 + 1)])
    assert 8 * model.margin == pytest.approx(2 * 0.4)
    with pytest.raises(ModelFileError, match="predicts a number, and the cluster a class"):
        adapt(model, new, Schema("y", ("a", "b"), columns))


def test_the_weights_of_dates_and_text_survive_a_new_column():
    columns = (Column("at", "date", parts=("weekday",)), Column("note", "text"))
    old, new = (Schema("y", ("a", "b"), own) for own in (columns, (Column("x", "number"), *columns)))
    model = Model(np.arange(old.width + 1.0)[None])
    assert adapt(model, old, new).weights[:, 1:].tolist() == model.weights.tolist()


def test_adapting_keeps_apart_names_that_differ_by_a_full_stop():
    old = Schema.of_numbers(["No", "No."], ["low", "low.", "high"])
    new = replace(old, columns=(*old.columns, Column("extra", "number")))
    model, rows = Model(np.random.default_rng(0).normal(size=(3, 3))), [{"No": 1, "No.": -2}]
    np.testing.assert_allclose(
        outputs(adapt(model, old, new), new, Encoder(new).rows(rows)),
        outputs(model, old, Encoder(old).rows(rows)),
    )


def test_a_newly_listed_value_that_had_been_missing_gets_no_weight():
    size, colour, flag = SCHEMA.columns
    new = replace(SCHEMA, columns=(size, replace(colour, values=("blue", "red", "NA")), flag))
    rows = [{"colour": "NA"}]
    np.testing.assert_allclose(
        outputs(adapt(MODEL, SCHEMA, new), new, Encoder(new).rows(rows)),
        outputs(MODEL, SCHEMA, Encoder(SCHEMA).rows(rows)),
    )
