"""A category of thousands of values."""

import tracemalloc

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from peer.learning.encode import Encoder
from peer.protocol.challenger import Config
from peer.schema.columns import Column, Schema
from tests.protocol.challenger.sites import Sites

SHOPS, ROWS = 3000, 40_000
SCHEMA = Schema(
    "y", ("0", "1"), (Column("shop", "category", values=tuple(map(str, range(SHOPS)))), Column("x", "number"))
)


def test_sites_learn_it_as_the_pooled_rows_would_in_little_memory():
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, SHOPS + 1)
    shops, x = rng.choice(SHOPS, 3 * ROWS, p=shares / shares.sum()), rng.normal(size=3 * ROWS)
    labels = (rng.logistic(size=len(x)) < rng.normal(size=SHOPS)[shops]).astype(np.intp)
    features = Encoder(SCHEMA, sparse=True).columns({"shop": shops, "x": x})
    train, test = slice(2 * ROWS), slice(2 * ROWS, None)
    flags = OneHotEncoder().fit_transform(shops[:, None])
    pooled = LogisticRegression().fit(flags[train], labels[train]).decision_function(flags[test])

    sites = Sites(2, schema=SCHEMA, config=Config(row_bytes=2_000_000))
    tracemalloc.start()
    try:
        for at, part in enumerate(np.split(np.arange(2 * ROWS), 4)):
            sites.feed(at % 2, features[part], labels[part])
            sites.run(2)
        sites.run(20)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 4 * ROWS * SHOPS / 8  # an eighth of one site's rows as an array
    for model in (sites[0].shared_model, sites[1].model):
        assert model.age == 2 * ROWS
        scores = model.scores(features[test])[:, 0]
        assert roc_auc_score(labels[test], scores) > roc_auc_score(labels[test], pooled) - 0.01


def test_swapped_labels_are_held_although_most_weights_have_few_rows_of_a_rare_class():
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 401)
    shop = Column("shop", "category", values=tuple(map(str, range(400))))
    schema = Schema("y", ("0", "1"), (shop, Column("x", "number")))

    def draw(count):
        shops, x = rng.choice(400, count, p=shares / shares.sum()), rng.normal(size=count)
        labels = (rng.logistic(size=count) < 1.7 * x - 4.4).astype(np.intp)
        return Encoder(schema, sparse=True).columns({"shop": shops, "x": x}), labels

    sites = Sites(3, schema=schema)
    for site, count in enumerate((3000, 2000, 400)):
        sites.feed(site, *draw(count))
    sites.run(20)
    features, labels = draw(600)
    sites.feed(2, features, 1 - labels)
    sites.run(10)
    assert sites.reports("held")[:2] == [0, 0] and sites.reports("held")[2] > 550
