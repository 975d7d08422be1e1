import numpy as np
import pytest

from peer.lab.eavesdrop import lone_row, row_sums
from peer.learning.blur import SWAP, Swap
from peer.learning.encode import Encoder
from peer.protocol.cluster import Cluster
from peer.protocol.methods import METHODS
from peer.schema.columns import Column, Schema
from tests.protocol.challenger.ring import Ring, cluster_of


def miss(method, messages):
    """By how much the mean of a one-row peer's messages misses its row, over 40 peers."""
    rng, cluster, misses = np.random.default_rng(0), cluster_of(10, method=method), []
    for row in rng.normal(size=(40, 10)).clip(-3, 3):
        victim = METHODS[method](cluster, rng)
        victim.observe(row[None], np.array([1]))
        heard = [victim.tick(True) or row_sums(cluster, victim.offer()) for _ in range(messages)]
        misses.append(np.mean([lone_row(sums) for sums in heard], axis=0) - row)
    return np.sqrt(np.mean(np.square(misses)))


def test_adagolfs_first_message_gives_the_row_away():
    assert miss("adagolf", 1) < 1e-5


@pytest.mark.parametrize("messages", [1, 50])
def test_the_default_hides_the_row_however_many_messages_are_averaged(messages):
    assert 0.5 < miss("challenger", messages) < 1.2


def test_categories_are_swapped_at_the_stated_rate_and_stay_one_hot():
    columns = (
        Column("kind", "category", values=("a", "b", "c")),
        Column("x", "number"),
        Column("on", "boolean"),
    )
    schema = Schema("class", ("0", "1"), columns)
    row = Encoder(schema).rows([{"kind": "b", "x": 7, "on": True}])
    rows, swap = row.repeat(20_000, axis=0), Swap(schema, np.random.default_rng(0))
    swap.apply(rows)
    assert (rows[:, :-2].sum(axis=1) == 1).all() and (rows[:, -2] == 7).all()
    kept = rows.mean(axis=0)[[1, -1]]
    assert np.allclose(kept, [1 - SWAP + SWAP / 3, 1 - SWAP / 2], atol=0.01)


def test_swaps_give_no_weight_to_values_that_no_row_had():
    schema = Schema("class", ("0", "1"), (Column("kind", "category", values=("a", "b", "c")),))
    rng = np.random.default_rng(0)
    kinds = rng.integers(0, 3, 2000)
    method = METHODS["challenger"](Cluster(schema), rng)
    method.observe(np.eye(schema.width)[kinds], (kinds + rng.normal(size=2000) > 1).astype(np.intp))
    for _ in range(80):
        method.tick(True)
    assert method.model.weights[0, 2] - method.model.weights[0, 0] > 1.5
    assert not method.model.weights[0, 3:-1].any()


def test_with_epsilon_the_cluster_still_learns():
    ring = Ring(4, epsilon=8)
    ring.run(150, rate=20)
    assert ring.error() < 0.08


def test_with_epsilon_a_row_taken_again_after_a_crash_is_released_the_same():
    ring = Ring(1, epsilon=2)
    (crashed,), restarted = ring.methods, ring.newcomer()
    ring.run(5)
    restarted.restore(crashed.snapshot())
    features, labels = ring.rows(6)
    crashed.observe(features, labels)
    for part in (slice(0, 1), slice(1, 6)):
        restarted.observe(features[part], labels[part])
    first, second = crashed._backlog.take(), restarted._backlog.take()
    assert np.allclose(first[0], second[0]) and (first[1] == second[1]).all()
    assert not np.allclose(first[0], features, atol=0.1)
