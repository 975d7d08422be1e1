"""Models with a feature map, for tests of what takes one."""

import numpy as np
import onnx
import onnxruntime

from peer.learning.model import Model
from peer.schema.columns import Column, Schema, Target
from peer.schema.feature_map import FUNCTION, MAX_FACTORS, NO_PARENT, SLOTS, FeatureMap

COLUMNS = (
    Column("x", "number", 5.0, 2.0),
    Column("y", "number"),
    Column("kind", "category", values=("a", "b", "c")),
    Column("flag", "boolean"),
    Column("when", "date", parts=("hour", "weekday", "month")),
)
SCHEMAS = {
    "two classes": Schema("label", ("no", "yes"), COLUMNS),
    "three classes": Schema("label", ("p", "q", "r"), COLUMNS),
    "target": Schema("label", (), COLUMNS, target=Target(100.0, 30.0)),
}


def random_model(schema, size=120, seed=0):
    """With every form of function, inputs for missing cells, and a scaling of its own."""
    rng, width = np.random.default_rng(seed), schema.width
    functions, factors = np.zeros(size, FUNCTION), []
    odds = np.append(schema.sizes[:-1], schema.numeric / 2)
    functions["inputs"] = rng.choice(2 * width, (size, SLOTS), p=odds / odds.sum())
    functions["slopes"] = rng.normal(size=(size, SLOTS)) * (rng.random((size, SLOTS)) < 0.6)
    functions["offset"], functions["mean"] = rng.uniform(-0.5, 1.5, size), rng.random(size)
    for at in range(size):
        parent = rng.integers(at) if at and rng.random() < 0.7 else NO_PARENT
        parent = parent if parent != NO_PARENT and factors[parent] < MAX_FACTORS else NO_PARENT
        functions["parent"][at] = parent
        factors.append(1 if parent == NO_PARENT else factors[parent] + 1)
    weights = rng.normal(size=(schema.outputs, width + size + 1)) / 4
    center, scale = rng.normal(size=width) * schema.numeric, rng.uniform(0.5, 2, width)
    margin = 0.5 if schema.target else None
    return Model(weights, 1000, None, center, scale, margin, FeatureMap.checked(functions, width))


def random_rows(count, seed=0):
    """Of `COLUMNS`, with missing cells, outliers and unlisted values."""
    rng = np.random.default_rng(seed)
    times = np.datetime64("1895-01-01") + rng.integers(0, 220 * 365 * 86_400, count).astype("m8[s]")
    columns = {
        "x": rng.normal(5, 2, count).astype(np.float32).tolist(),
        "y": rng.standard_cauchy(count).astype(np.float32).tolist(),
        "kind": rng.choice(list("abcde"), count).tolist(),
        "flag": (rng.random(count) < 0.5).tolist(),
        "when": list(map(str, times)),
    }
    return [{name: cells[at] for name, cells in columns.items() if rng.random() > 0.1} for at in range(count)]


def run_onnx(data, schema, rows):
    onnx.checker.check_model(onnx.load_from_string(data), full_check=True)
    inputs = {
        column.name: np.array([[row.get(column.name, np.nan)] for row in rows], np.float32)
        if column.kind == "number"
        else np.array([[str(row.get(column.name, ""))] for row in rows], object)
        for column in schema.columns
    }
    return onnxruntime.InferenceSession(data).run(None, inputs)
