import numpy as np
import pytest

from peer.lab.simulator import Simulation
from peer.lab.trial import run_trial
from peer.learning.model import Model
from peer.scenario import Scenario
from tests.protocol.challenger.ring import Ring


def test_it_errs_far_less_than_adagolf_under_drift():
    ours, paper = (
        run_trial(Simulation(Scenario(peers=15, method=method, drift_every=250)), 750, 250).error
        for method in ("challenger", "adagolf")
    )
    assert ours < paper / 2.5


def test_a_hundred_peers_recover_from_a_sudden_change_within_25_cycles():
    simulation = Simulation(Scenario(peers=100, drift_every=50))
    simulation.run(51)
    assert simulation.error() > 0.3
    simulation.run(24)
    assert simulation.error() < 0.1


@pytest.mark.parametrize("peers", [1, 2, 8])
def test_each_change_is_followed_and_reported_once(peers):
    ring = Ring(peers)
    for changes in range(4):
        ring.run(100, rate=8 // peers)
        assert ring.error() < 0.05
        assert {method.report().drifts for method in ring.methods} == {changes}
        ring.truth = -ring.truth


def test_a_still_noisy_stream_reports_its_error_and_no_change():
    simulation = Simulation(Scenario(peers=8, drift_every=0, noise=0.1))
    simulation.run(600)
    for node in simulation.nodes:
        assert node.method.report().drifts == 0
        assert 0.05 < node.method.report().error < 0.18
    assert simulation.error() < 0.05


def test_probabilities_are_as_sure_as_the_model_is_right():
    def excess(ring):
        ring.distort = lambda x: x + ring.rng.normal(size=x.shape)
        ring.run(200, rate=10)
        return ring.methods[0].model.probabilities(ring.rows(2000)[0]).max(axis=1).mean() - (1 - ring.error())

    assert np.mean([abs(excess(Ring(2, classes=3, seed=seed))) for seed in range(4)]) < 0.05


def test_there_is_no_model_before_a_row():
    ring = Ring(3)
    ring.run(30, rate=0)
    assert [method.model for method in ring.methods] == [None] * 3


def test_the_model_stays_when_rows_stop():
    ring = Ring(3)
    ring.run(60, rate=3)
    ring.truth = -ring.truth
    ring.run(120, rate=3)
    ring.run(150, rate=0)
    weights = ring.methods[0].model.weights
    ring.run(1000, rate=0)
    assert ring.error() < 0.05
    assert np.allclose(ring.methods[0].model.weights, weights, atol=0.02)


@pytest.mark.parametrize("gap", [0, 10, 120])
def test_peers_loaded_one_after_another_with_one_class_each_learn_all(gap):
    ring = Ring(4, classes=4)
    features, labels = ring.rows(400)
    ring.run(10, rate=0)
    for label, method in enumerate(ring.methods):
        method.observe(features[labels == label], labels[labels == label])
        ring.run(gap, rate=0)
    ring.run(150, rate=0)
    assert ring.error() < 0.15
    assert ring.methods[0].report().drifts == 0


def test_a_load_sorted_by_class_is_no_change_of_concept():
    ring = Ring(1, classes=3)
    features, labels = ring.rows(6000)
    order = labels.argsort(kind="stable")
    for part in np.array_split(order, 6):
        ring.methods[0].observe(features[part], labels[part])
        ring.run(1, rate=0)
    ring.run(80, rate=0)
    assert ring.error() < 0.05


def test_a_load_that_holds_a_change_ends_on_its_last_concept():
    ring = Ring(5)
    ring.methods[0].observe(*ring.rows(20_000))
    ring.truth = -ring.truth
    ring.methods[0].observe(*ring.rows(1500))
    ring.run(150, rate=0)
    assert ring.error() < 0.12


def test_a_new_and_a_long_absent_peer_catch_up_and_drag_no_one_back():
    ring = Ring(10)
    ring.run(60)
    absent = ring.methods.pop()
    ring.truth = -ring.truth
    ring.run(100)
    old = list(ring.methods)
    ring.methods += [absent, ring.newcomer()]
    for _ in range(10):
        ring.run(1)
        assert ring.error(old) < 0.05
    assert ring.error(ring.methods[-2:]) < 0.05


def test_one_peer_in_twenty_with_every_label_wrong_costs_little():
    honest, lied_to = (
        run_trial(Simulation(Scenario(peers=20, drift_every=0, liars=liars)), 300).error for liars in (0, 1)
    )
    assert lied_to < honest + 0.02


@pytest.mark.parametrize("value", [1e15, -1e15])
def test_one_wild_row_with_a_wrong_label_barely_moves_the_model(value):
    ring = Ring(5)
    ring.run(100)
    label = (np.full(5, value) @ ring.truth).argmin()
    ring.methods[0].observe(np.full((1, 5), value), np.array([label]))
    for _ in range(4):
        ring.run(5, rate=0)
        assert ring.error() < 0.06


@pytest.mark.parametrize(
    "distort",
    [
        lambda x: x * [100, 1, 1, 1, 1],
        lambda x: x * [0.001, 1, 1, 1, 1],
        lambda x: x * [1e5, 1, 1, 1, 1] + [1.7e9, 0, 0, 0, 0],
    ],
    ids=["grows", "shrinks", "unix times"],
)
def test_a_column_that_changes_its_scale_does_no_lasting_harm(distort):
    ring = Ring(4)
    ring.truth[0] = [3, -3]
    ring.run(50, rate=4)
    ring.distort = distort
    ring.run(500, rate=4)
    assert ring.error() < 0.05


def test_one_load_of_unscaled_rows_needs_no_sample_at_init():
    ring = Ring(2)
    ring.distort = lambda x: x * [1000, 0.01, 1, 50, 1] + [50_000, 0, 0, 300, 0]
    ring.methods[0].observe(*ring.rows(1000))
    ring.run(300, rate=0)
    assert ring.error() < 0.06


def test_a_wide_model_learns_and_follows_a_change():
    ring = Ring(3, width=150)
    for _ in range(2):
        ring.run(120, rate=10)
        assert ring.error() < 0.15
        ring.truth = -ring.truth


def test_it_serves_and_spreads_a_given_model_until_rows_disagree():
    ring = Ring(4)
    weights = np.append(ring.truth[:, 1] - ring.truth[:, 0], 0)[None]
    ring.distort = lambda x: 3 * x + 1
    ring.methods[0].start_from(Model(weights, 1000, None, np.ones(5), np.full(5, 3.0)))
    assert ring.error(ring.methods[:1]) < 0.01
    ring.run(15, rate=0)
    assert ring.error() < 0.01
    ring.truth = -ring.truth
    ring.run(150, rate=2)
    assert ring.error() < 0.06
