import numpy as np
import pytest

from peer.learning.encode import Encoder
from peer.scenario import Scenario, Workload, reference_for
from tests.scenario.tables import write_disc, write_table


def counts(cycles, **settings):
    """Rows by cycle and peer."""
    workload = Workload(Scenario(peers=10, **settings))
    return np.array([np.bincount(workload.rows(cycle).peers, minlength=10) for cycle in range(cycles)])


@pytest.mark.parametrize("rate", [1, 10])
def test_at_a_whole_rate_every_peer_gets_that_many_rows(rate):
    assert (counts(5, rate=rate) == rate).all()


def test_at_a_low_rate_peers_get_rows_at_random():
    dealt = counts(5000, rate=0.05)
    assert dealt.sum() == 2500
    assert dealt.sum(axis=0) == pytest.approx([250] * 10, rel=0.25)


def test_a_bulk_load_comes_first_and_rows_can_stop():
    assert counts(4, bulk=50, stop_at=2)[:, 0].tolist() == [51, 1, 0, 0]
    assert counts(2, bulk=50, rate=0)[:, 0].tolist() == [50, 0]


def test_one_peer_can_have_most_rows():
    assert counts(500, share=0.9).sum(axis=0)[0] == pytest.approx(4500, rel=0.03)


@pytest.mark.parametrize(("peers", "expected"), [(2, [{0, 2}, {1}]), (4, [{0}, {1}, {2}, {0}])])
def test_peers_can_each_see_one_class(tmp_path, peers, expected):
    table = write_table(tmp_path / "t.csv")
    rows = Workload(Scenario(peers=peers, deal="by-class", bulk=50, drift_every=0, **table)).rows(0)
    assert [set(rows.labels[part]) for _, part in rows.by_peer()] == expected


def test_liars_get_every_label_wrong_and_noise_some():
    rows = Workload(Scenario(peers=4, liars=1, noise=0.2, bulk=1000)).rows(0)
    wrong = [np.mean(rows.labels[part] != rows.truth[part]) for _, part in rows.by_peer()]
    assert wrong == pytest.approx([0.2, 0.2, 0.2, 1], abs=0.04)


def test_vi_c_labels_rotate_on_schedule_and_on_demand(tmp_path):
    workload = Workload(Scenario(drift_every=100, **write_table(tmp_path / "t.csv")))
    workload.cause_drift(150)
    first = workload.test_labels(0)
    for cycle, steps in [(99, 0), (100, 1), (150, 2), (200, 3)]:
        assert (workload.test_labels(cycle) == (first + steps) % 3).all()
    assert workload.drifts(250) == [100, 150, 200]


def test_vi_d_test_rows_are_never_dealt(tmp_path):
    workload = Workload(Scenario(drift_every=0, bulk=50, **write_table(tmp_path / "t.csv")))
    assert len(workload.test_index) == 80
    assert set(workload.rows(0).index) == set(range(400)) - set(workload.test_index)


def test_a_table_in_order_is_dealt_once_with_scales_from_its_start_and_classes_from_all(tmp_path):
    workload = Workload(Scenario(peers=7, rate=0.3, **write_table(tmp_path / "t.csv")))
    dealt = [sorted(workload.rows(cycle).index) for cycle in range(workload.cycles + 1)]
    assert [row for rows in dealt for row in rows] == list(range(400))
    assert dealt[-2] and not dealt[-1]
    assert workload.schema.classes == ("a", "b", "c")
    assert workload.schema.columns[0].center == pytest.approx(5033, abs=3)
    assert workload.repeat_error() == 2 / 399


@pytest.mark.parametrize("source", ["sea", "hyperplane-sudden", "table"])
def test_records_are_what_a_peer_encodes_to_the_same_features(tmp_path, source):
    settings = write_table(tmp_path / "t.csv") if source == "table" else {"stream": source}
    workload = Workload(Scenario(**settings))
    rows = workload.rows(0)
    features, labels = Encoder(workload.schema).labelled_rows(workload.records(rows.index, rows.labels))
    assert np.allclose(features, workload.features[rows.index], equal_nan=True)
    assert (labels == rows.labels).all()


def measured(scenario, cycles):
    workload = Workload(scenario)
    reference = reference_for(workload)
    for cycle in range(cycles):
        reference.observe(workload.rows(cycle))
    return reference.measure(cycles - 1)


def test_a_central_learner_beats_peers_alone():
    alone, central = measured(Scenario(peers=50, rate=0.1), 100)
    assert central < 0.03 and alone > 0.15


def test_the_reference_forgets_an_old_concept():
    alone, central = measured(Scenario(peers=10, drift_every=500), 650)
    assert central < 0.05 and alone < 0.1


def test_peers_alone_with_one_class_each_are_mostly_wrong(tmp_path):
    scenario = Scenario(peers=3, deal="by-class", drift_every=0, **write_table(tmp_path / "t.csv"))
    alone, central = measured(scenario, 100)
    assert alone == pytest.approx(2 / 3, abs=0.05) and central < 0.05


def test_in_file_order_one_peer_alone_is_the_central_learner(tmp_path):
    alone, central = measured(Scenario(peers=1, **write_table(tmp_path / "t.csv")), 400)
    assert 0 < alone == central < 0.05


def test_on_a_sampled_table_the_learners_are_of_the_peers_kind(tmp_path):
    settings = {"peers": 2, "rate": 25, "drift_every": 100, **write_disc(tmp_path / "t.csv")}
    assert max(measured(Scenario(**settings), 160)) < 0.1
    assert min(measured(Scenario(linear=True, **settings), 160)) > 0.3
