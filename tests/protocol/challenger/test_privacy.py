"""What a member can tell of a site's rows from its summaries."""

import numpy as np
import pytest

from peer.lab.eavesdrop import attack
from peer.privacy.gate import Gate
from peer.scenario import Scenario
from peer.schema.columns import Schema
from tests.protocol.challenger.sites import Sites, error, plane


def findings(min_rows):
    scenario = Scenario(peers=3, features=40, drift_every=0, noise=0.1, rate=0.5, min_rows=min_rows)
    return attack(scenario, rows_each=96 if min_rows > 1 else 24)


def test_the_attack_picks_rows_out_only_where_nothing_hides_them():
    assert findings(1)["picked"].mean() > 0.3
    hidden = findings(16)
    assert len(hidden) > 200 and hidden["picked"].mean() <= 0.03


def test_a_sample_does_not_amplify_a_row_with_a_rare_category():
    gate = Gate(Schema.of_numbers("ab", "ny"), 16, None, np.random.default_rng(0))
    values = np.column_stack((np.arange(40) < 2, np.arange(40) < 20, np.arange(40) == 39)).astype(float)
    weights = gate.unamplified(values, np.array([True, True, False]), np.full(40, 8.0))
    assert weights.tolist() == [1] * 2 + [8] * 38


def test_the_same_rows_keep_most_of_their_noise_and_others_get_their_own():
    gate = Gate(Schema.of_numbers("ab", "ny"), 16, None, np.random.default_rng(0))
    same, other = gate.cover([], 16, "these rows"), gate.cover([], 16, "those rows")
    draws = np.array([gate.noise(same, 3.0, 2000)[0] for _ in range(50)])
    assert draws.mean(axis=0).var() > 0.9 * gate.noise(same, 3.0, 1)[1]
    assert abs(np.corrcoef(draws[0], gate.noise(other, 3.0, 2000)[0])[0, 1]) < 0.1


def test_noise_grows_with_the_logarithm_of_the_groups():
    gate, blocks = Gate(Schema.of_numbers("ab", "ny"), 16, None, np.random.default_rng(0)), []
    for group in range(1023):
        blocks = gate.cover(blocks, 16, group)
    assert len(blocks) == 10 and sum(rows for rows, *_ in blocks) == 16 * 1023


@pytest.mark.parametrize(("epsilon", "most"), [(8, 0.1), (16, 0.07)])
def test_a_cluster_learns_from_randomised_rows(epsilon, most):
    rng, sites = np.random.default_rng(0), Sites(4, epsilon=epsilon)
    sites.stream(40, lambda _: plane(rng, 50))
    sites.run(20)
    assert error(sites[0].shared_model, *plane(rng, 3000)) < most
    assert not any(sites.reports("drifts") + sites.reports("held"))


def test_a_map_has_most_noise_where_all_rows_came_slowly_and_few_are_hard(rng):
    def variance(*requests):
        sites = Sites(1, width=2)
        for count in requests:
            points = rng.normal(size=(count, 2))
            sites.feed(0, points, (np.hypot(*points.T) > 1.2).astype(np.intp))
            sites.step()
        sites.run(20)
        assert sites[0].shared_model.feature_map.size
        return sites[0]._replica.shared.solve().map_noise

    assert 0 == variance(2000, 10) < variance(2000, *[50] * 4) < variance(*[50] * 44) / 2
