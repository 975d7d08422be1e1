"""Sparse features give what the same features give as an array."""

from dataclasses import replace

import numpy as np
import pytest

from peer.learning.encode import Encoder
from peer.learning.explain import contributions
from peer.learning.rich import fit_rich
from peer.learning.sparse import Layout, Sparse
from peer.schema.columns import Column, Schema

SCHEMA = Schema(
    "y",
    ("a", "b", "c"),
    (
        Column("shop", "category", values=tuple(map(str, range(200)))),
        Column("x", "number"),
        Column("town", "category", buckets=256),
        Column("note", "text", buckets=8),
        Column("size", "category", values=("s", "l")),
    ),
)


@pytest.fixture(scope="module")
def table():
    rng, count = np.random.default_rng(0), 1500
    shops, x = rng.zipf(1.5, count) % 250, rng.normal(size=count)
    labels = np.where(shops == 1, np.abs(x) > 0.7, 2 * (x > 0))
    rows = [
        {"shop": str(shop), "x": value, "town": f"t{at % 50}", "note": f"w{at % 7} w", "size": "sl"[at % 2]}
        for at, (shop, value) in enumerate(zip(shops, x.tolist(), strict=True))
    ]
    rows[:2] = {}, {"x": 1e6}
    return Encoder(SCHEMA, sparse=True).rows(rows), Encoder(SCHEMA).rows(rows), labels


def test_a_wide_category_takes_one_cell(table):
    sparse, dense, _ = table
    layout = Layout(SCHEMA)
    np.testing.assert_array_equal(np.asarray(sparse), dense)
    np.testing.assert_array_equal(sparse[5:9, [204, 1, 1]], dense[5:9, [204, 1, 1]])
    for features in (sparse, dense):
        assert layout.pack(features).shape == (len(dense), 1 + 1 + 1 + 8 + 6)
        np.testing.assert_array_equal(np.asarray(layout.unpack(layout.pack(features))), dense)


@pytest.mark.parametrize("scaled", [[], [204], [1, 204]])
def test_a_model_treats_both_alike(table, scaled):
    sparse, dense, labels = table
    model = fit_rich(sparse, labels, 3, most_functions=64)
    assert 1 in model.feature_map.used and np.mean(model.predict(dense) != labels) < 0.05
    moved = np.isin(np.arange(SCHEMA.width), scaled)
    model = replace(model, center=0.5 * moved, scale=1.0 + moved)
    assert isinstance(model.design(sparse), Sparse) == (1 not in scaled)
    np.testing.assert_allclose(model.scores(sparse), model.scores(dense), atol=1e-9)
    np.testing.assert_allclose(np.asarray(model.design(sparse)), model.design(dense), atol=1e-5)
    np.testing.assert_allclose(*(contributions(model, SCHEMA, rows, 0) for rows in (sparse, dense)))
