"""GoLF, AdaGoLF and MinAdaGoLF, one peer at a time. Tests are named for the paper's sections."""

import msgpack
import numpy as np
import pytest

from peer.learning.model import Model
from peer.protocol.cluster import Cluster
from peer.protocol.golf import MAX_QUEUED, PATIENCE, AdaGoLF, GoLF
from peer.protocol.golf_min import EXPIRY, MinAdaGoLF, score
from peer.protocol.method import Rejected
from peer.schema.columns import Schema

CLUSTER = Cluster(Schema.of_numbers("ab", "ny"), "adagolf")
ROW = np.array([[1.0, -2.0]]), np.array([1])
each_method = pytest.mark.parametrize("kind", [GoLF, AdaGoLF, MinAdaGoLF])


def started(kind, row=ROW):
    """A peer whose first model has left."""
    method = kind(CLUSTER, np.random.default_rng(1))
    method.tick(alone=False)
    if row:
        method.observe(*row)
    return method


def walk(weights=(1, 0, 0), age=50, ttl=100):
    return [np.array(weights, "<f4").tobytes(), age, ttl]


def sent_within(method, cycles):
    return [payload for _ in range(cycles) for payload in method.tick(alone=False)]


def trained(kind):
    method = started(kind)
    for _ in range(3):
        method.tick(alone=True)
    return method


def test_iii_c_a_model_is_updated_served_and_sent_on_once():
    method = started(GoLF)
    method.receive([walk(weights=(-1, 0, 0), ttl=None), True])
    assert method.model.age == 51
    assert method.model.predict(ROW[0]).tolist() == [1]
    assert sent_within(method, 5) == [[walk(method.model.weights, 51, None), True]]


def test_iii_c_a_peer_that_hears_nothing_sends_its_model_every_ten_cycles():
    method = started(GoLF)
    assert [cycle for cycle in range(1, 31) if method.tick(alone=False)] == [10, 20, 30]
    assert PATIENCE == 10


@pytest.mark.parametrize(("age", "expected"), [(99, 100), (100, 1), (150, 1)])
def test_v_a_a_model_dies_at_its_ttl(age, expected):
    method = started(AdaGoLF)
    method.receive([walk(age=age), True])
    assert method.model.age == expected
    assert (method.model.ttl == 100) == (expected == 100)


def test_v_c_a_young_model_needs_more_than_luck():
    assert score(0.1, 100) == score(0.1, 5000) == pytest.approx(0.1 + 1.96 * 0.03)
    assert score(0.05, 5) > score(0.1, 100)


def test_v_c_the_best_model_is_served_and_passed_on():
    method = started(MinAdaGoLF, row=None)
    good, poor = [*walk(age=77), 0.05], [*walk(), 0.3]
    method.receive([poor, True, [good, 3]])
    method.receive([poor, True, [poor, 0]])
    assert method.model.age == 77
    assert method.tick(alone=False) == [[poor, True, [good, 4]]]


def test_v_c_the_best_model_expires():
    method = started(MinAdaGoLF, row=None)
    method.receive([[*walk(), 0.3], True, [[*walk(age=77), 0.0], 0]])
    sent_within(method, EXPIRY - 1)
    assert method.model.age == 77
    sent_within(method, 1)
    assert method.model.age == 50


def test_v_c_a_row_tests_a_model_before_it_teaches_it():
    method = started(MinAdaGoLF)
    method.receive([[*walk(weights=(-1, 0, 0)), 0.1], True, None])
    assert method.tick(alone=False)[0][0][3] == pytest.approx(0.1 + 0.02 * 0.9)


def test_a_flood_of_models_leaves_a_bounded_queue():
    method = started(AdaGoLF)
    for _ in range(1000):
        method.receive([walk(), True])
    assert len(method.hand_over()) == MAX_QUEUED
    assert sent_within(method, 3) == []


def test_a_peer_with_no_rows_relays_and_serves_but_never_a_blank_model():
    method = started(AdaGoLF, row=None)
    method.receive([walk(age=0), True])
    assert method.model is None and method.offer() is None
    method.receive([walk(age=100), True])
    method.receive([walk(age=0), True])
    assert method.model.age == 100
    assert sorted(payload[0][1] for payload in sent_within(method, 2)) == [0, 0, 100]


@each_method
def test_an_offer_is_served_but_starts_no_walk(kind):
    newcomer = started(kind, row=None)
    newcomer.receive(msgpack.unpackb(msgpack.packb(trained(kind).offer())))
    assert newcomer.model.age == 3
    assert newcomer.hand_over() == []


@each_method
def test_a_lone_peer_learns_a_bulk_load(kind):
    features = np.random.default_rng(2).normal(size=(500, 2))
    labels = (features.sum(axis=1) > 0).astype(np.intp)
    method = kind(CLUSTER, np.random.default_rng(1))
    method.observe(features, labels)
    assert [method.tick(alone=True) for _ in range(700)] == [[]] * 700
    assert np.mean(method.model.predict(features) != labels) < 0.1


@each_method
def test_a_snapshot_brings_the_model_back(kind):
    method, restored = trained(kind), started(kind, row=None)
    restored.restore(msgpack.unpackb(msgpack.packb(method.snapshot())))
    assert (restored.model.age, restored.model.ttl) == (method.model.age, method.model.ttl)
    assert np.array_equal(restored.model.weights, method.model.weights)
    assert method.first_needed(10, []) == 9
    with pytest.raises(Rejected):
        restored.restore([None, None])


@each_method
def test_a_model_from_a_file_is_served_and_survives_a_wrong_row(kind):
    given = Model(np.array([[4.0, -2.0, 1.0]]), 10, center=np.array([0.5, 0.0]), scale=np.array([2.0, 1.0]))
    features = np.random.default_rng(2).uniform(-1, 1, (200, 2))
    method = started(kind, row=(ROW[0], np.array([0])))
    method.start_from(given)
    assert np.allclose(method.model.probabilities(features), given.probabilities(features))
    method.tick(alone=True)
    assert np.mean(method.model.predict(features) == given.predict(features)) > 0.9


@each_method
def test_missing_cells_and_outliers_leave_the_model_finite(kind):
    method = started(kind, row=(np.array([[np.nan, 1e15]]), np.array([1])))
    method.tick(alone=True)
    assert np.abs(method.model.weights).max() < 1e6


BAD_WALKS = [
    (walk(weights=(np.nan, 0, 0)), "non_finite"),
    (walk(weights=(0, 0, -np.inf)), "non_finite"),
    (walk(weights=(3e38, 3e38, 0)), "malformed"),
    (walk(weights=(1, 2)), "malformed"),
    (walk(age=-1), "malformed"),
    (walk(age=2**64 - 1), "malformed"),
    (walk(age=1.5), "malformed"),
    (walk(ttl="soon"), "malformed"),
    (["x" * 12, 1, 1], "malformed"),
    ([], "malformed"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("bad", "reason"), BAD_WALKS)
def test_a_bad_model_is_rejected_and_changes_nothing(bad, reason):
    sound = [*walk(), 0.1]
    for kind, payload in [
        (AdaGoLF, [bad, True]),
        (MinAdaGoLF, [[*bad, 0.1], True, [sound, 0]]),
        (MinAdaGoLF, [sound, True, [[*bad, 0.1], 0]]),
    ]:
        method = started(kind)
        with pytest.raises(Rejected, match=reason):
            method.receive(payload)
        assert method.model is None and method.hand_over() == []


@each_method
@pytest.mark.parametrize("payload", [[], [None], [1, 2], [None, True, None], [walk(), 1, 2, 3]])
def test_a_payload_of_another_shape_is_rejected(kind, payload):
    with pytest.raises(Rejected, match="malformed"):
        started(kind).receive(payload)
