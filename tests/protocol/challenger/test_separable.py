"""Rows that a line separates: functions would make the model surer, and no better."""

from tests.protocol.challenger.sites import Sites, plane


def test_a_stream_without_wrong_labels_stays_linear(rng):
    sites = Sites(15, min_rows=1)
    sites.stream(60, lambda _: plane(rng, 6))
    assert not sites[0].shared_model.feature_map.size
