from random import Random

import numpy as np
import pytest

from peer.scenario import Churn, Faults, Scenario, load_scenario


def test_flags_win_over_the_file_and_the_file_over_defaults(tmp_path):
    path = tmp_path / "s.toml"
    path.write_text('peers = 5\nrate = 2\ndrift-every = 7\nfaults = "af-hard"\ndata = "t.csv"\nlabel = "y"\n')
    scenario = load_scenario(path, {"peers": 20, "seed": 3}, {"drift_every": 9, "drop": 0.0})
    assert (scenario.peers, scenario.seed, scenario.rate, scenario.drift_every) == (5, 3, 2, 9)
    assert scenario.network == Faults(drop=0, delay=(1, 10), churn=0.1)
    assert scenario.data == str(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("peer = 5", "unknown setting `peer`"),
        ('peers = "many"', "Expected `int`, got `str` - at `peers`"),
        ("peers = ", "is not a TOML file"),
        ("peers = 0", "peers must be from 1"),
        ("rate = nan", "rate must be 0 or more"),
        ("rate = 1e9", "rate must be at most"),
        ("rate = 0", "nothing to learn from"),
        ("delay = [3, 1]", "the smaller first"),
        ("churn = 1", "below 1"),
        ("liars = 100", "fewer than the peers"),
        ('stream = "river"', "one of hyperplane-sudden"),
        ('data = "t.csv"', "data and label go together"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, problem):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(ValueError, match=problem):
        load_scenario(tmp_path / "s.toml", {}, {})


@pytest.mark.parametrize(("name", "drop", "longest"), [("af-mild", 0.2, 2), ("af-hard", 0.5, 10)])
def test_vi_e_messages_are_lost_and_late(name, drop, longest):
    faults, random = Scenario(faults=name).network, Random(1)
    delays = [delay for _ in range(10_000) if (delay := faults.transit(random)) is not None]
    assert 1 - len(delays) / 10_000 == pytest.approx(drop, abs=0.02)
    assert (min(delays), max(delays)) == pytest.approx((1, longest), abs=0.02)


def test_vi_e_churn_keeps_nine_in_ten_online_from_the_start():
    churn = Churn(5000, Scenario(faults="af-mild").network.churn, np.random.default_rng(1))
    online = np.array([churn.online(cycle) for cycle in range(0, 1000, 5)])
    assert online.mean(axis=1) == pytest.approx([0.9] * 200, abs=0.02)
    assert not online.all(axis=0).any()
