import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from peer.lab.baselines import BASELINES
from peer.lab.trial import experiment_for
from peer.scenario import Scenario
from peer.scenario.refit import design_matrix, fit_many, labels_of


def after(cycles, method, **settings):
    experiment = experiment_for(Scenario(method=method, peers=50, drift_every=300, **settings))
    experiment.run(cycles)
    return experiment


@pytest.mark.parametrize(("classes", "count"), [(2, 200), (4, 200), (2, 6)])
def test_the_batch_learner_agrees_with_scikit_learn(classes, count):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(2000, 8))
    labels = (features @ rng.normal(size=(8, classes))).argmax(axis=1)
    design = design_matrix(features)
    ours = labels_of(design @ fit_many(design[None, :count], labels[None, :count], classes)[0])
    theirs = LogisticRegression().fit(features[:count], labels[:count]).predict(features)
    assert np.mean(ours != labels) < np.mean(theirs != labels) + 0.03


def test_vi_b_caches_and_votes_help_while_the_concept_holds():
    error = {method: after(290, method, rate=3).error() for method in BASELINES}
    assert error["cached-vote"] < error["cache-based"] < error["local"]
    assert error["vote"] < error["local"] - 0.1
    assert error["vote-with-delay"] < error["local"] - 0.1
    assert max(error["cached-vote-with-delay"], error["global"]) < 0.06


def test_vi_b_caches_and_delays_hurt_after_a_drift():
    error = {method: after(303, method, rate=5).error() for method in BASELINES}
    assert error["global"] < 0.06 and error["vote"] < 0.2
    assert min(error["cached-vote"], error["vote-with-delay"], error["cached-vote-with-delay"]) > 0.3


def test_vi_b_with_no_new_row_a_learner_keeps_its_model():
    assert after(50, "local", rate=40, stop_at=5).error() == after(5, "local", rate=40).error() < 0.2


@pytest.mark.parametrize(
    ("method", "messages", "models"),
    [("local", 0, 1), ("vote", 49, 50), ("cached-vote-with-delay", 1, 100), ("global", 49, 1)],
)
def test_table_i(method, messages, models):
    experiment = after(10, method)
    assert (experiment.messages / (50 * 10), experiment.voters) == (messages, models)


def test_a_baseline_refuses_faults_that_it_would_ignore():
    with pytest.raises(ValueError, match="idealised"):
        after(1, "vote", faults="af-mild")


def test_vi_b_global_pools_the_rows_that_peers_hold_however_seldom_they_come():
    assert after(299, "global", rate=0.01).error() < 0.15
