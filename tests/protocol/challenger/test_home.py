"""A peer with many rows loses nothing by joining, and keeps what only the others know."""

import numpy as np
import pytest

from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.protocol.challenger.ring import Ring

LOPSIDED = [18, 1, 1] + [0] * 17


@pytest.mark.parametrize("rates", [LOPSIDED, [40] * 20], ids=["one has most rows", "all have many"])
def test_it_follows_changes_about_as_fast_as_it_would_alone(rates):
    def mean_error(ring, rate):
        errors = []
        for cycle in range(360):
            if cycle % 60 == 0:
                ring.truth = -ring.truth
            ring.run(1, rate)
            errors.append(ring.error(ring.methods[:1]))
        return np.mean(errors[60:])

    assert mean_error(Ring(20), rates) < 1.2 * mean_error(Ring(1), rates[0])


def test_a_busy_peer_whose_concept_differs_predicts_by_its_own():
    ring = Ring(10)
    for _ in range(150):
        features, labels = ring.rows(10)
        ring.methods[0].observe(features, 1 - labels)
        ring.run(1, [0] + [10] * 9)
    assert ring.error(ring.methods[:1]) > 0.9
    assert ring.error(ring.methods[1:]) < 0.1


def test_it_still_knows_a_class_that_only_others_see():
    ring = Ring(5, classes=3)
    for _ in range(200):
        features, labels = ring.rows(30)
        ring.methods[0].observe(features[labels < 2], labels[labels < 2])
        ring.run(1, [0, 1, 1, 1, 1])
    features, labels = ring.rows(2000)
    assert np.mean(ring.methods[0].model.predict(features[labels == 2]) == 2) > 0.6


def test_it_still_knows_the_categories_that_only_others_see():
    ring, effects = Ring(10), np.array([0, 0, 3, -3, 3, -3])
    columns = (Column("x", "number"), Column("site", "category", values=tuple("abcdef")))
    ring.cluster = Cluster(Schema("y", ("0", "1"), columns))
    ring.methods = [ring.newcomer() for _ in ring.methods]

    def rows(count, categories=range(2, 6)):
        features, chosen = np.zeros((count, ring.cluster.schema.width)), ring.rng.choice(categories, count)
        features[:, 0], features[np.arange(count), 1 + chosen] = 2 * ring.rng.normal(size=count), 1
        return features, (features[:, 0] + effects[chosen] > 0).astype(np.intp)

    ring.rows = rows
    for _ in range(250):
        ring.methods[0].observe(*rows(30, range(2)))
        ring.run(1, [0] + [1] * 9)
    assert ring.error(ring.methods[:1]) < ring.error(ring.methods[1:]) + 0.02


def test_between_its_batches_it_follows_a_change_that_the_others_saw():
    ring, others = Ring(10), [0] + [1] * 9
    for _ in range(20):
        ring.run(10, others)
        ring.methods[0].observe(*ring.rows(30))
    ring.run(3, others)
    ring.truth = -ring.truth
    ring.run(25, others)
    assert ring.error(ring.methods[:1]) < ring.error(ring.methods[1:]) + 0.05 < 0.2


def test_once_its_rows_stop_it_follows_the_others():
    ring = Ring(20)
    ring.run(100, LOPSIDED)
    ring.truth = -ring.truth
    ring.run(80, [0] + [1] * 19)
    assert ring.error(ring.methods[:1]) < 0.08


def test_once_all_rows_stop_it_holds_the_same_model_as_the_others():
    ring = Ring(20)
    ring.run(100, LOPSIDED)
    ring.run(300, 0)
    assert np.allclose(ring.methods[0].model.weights, ring.methods[9].model.weights, atol=0.05)
    assert ring.error() < 0.03
