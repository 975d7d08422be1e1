import numpy as np
import pytest

from peer.privacy.local import LocalPrivacy

DRAWS = 40_000


def released(epsilon, row, label, secret=b"a"):
    rows = np.tile(np.array(row, float), (DRAWS, 1))
    return LocalPrivacy(epsilon, len(row), 3).release(rows, np.full(DRAWS, label), secret, np.arange(DRAWS))


@pytest.mark.parametrize("epsilon", [1, 3])
def test_no_output_is_more_than_e_to_the_epsilon_times_likelier_under_one_row(epsilon):
    edges = [np.quantile(released(epsilon, [0, 0], 0)[0][:, 0], np.linspace(0, 1, 9)), np.arange(4) - 0.5]
    outputs = released(epsilon, [9, 0], 0), released(epsilon, [-9, 0], 1, secret=b"b")
    first, second = (np.histogram2d(rows[:, 0], labels, edges)[0] for rows, labels in outputs)
    loss = np.abs(np.log(first / second)).max()
    assert 0.85 * epsilon < loss < epsilon + 0.15


def test_the_release_is_unbiased_and_missing_cells_count_as_central():
    rows, _ = released(8, [1.0, -0.5, np.nan], 0)
    assert np.allclose(rows.mean(axis=0), [1.0, -0.5, 0.0], atol=0.02)


@pytest.mark.parametrize("epsilon", [1e-3, 1e6])
def test_extreme_budgets_give_finite_rows(epsilon):
    assert np.isfinite(released(epsilon, [1.0, 2.0], 0)[0]).all()


def test_no_value_of_a_target_makes_an_output_more_than_its_share_of_epsilon_likelier():
    privacy, rows, numbers = LocalPrivacy(5.0, 1, 0), np.zeros((DRAWS, 1)), np.arange(DRAWS)
    outputs = [privacy.release(rows, np.full(DRAWS, value), b"s", numbers)[1] for value in (-1e9, 0.5, 2.5)]
    counts = np.array([np.histogram(output, 5, (-2.5, 2.5))[0] for output in outputs])
    assert counts.sum() == 3 * DRAWS
    assert (counts.max(axis=0) / counts.min(axis=0)).max() < 1.15 * np.exp(0.3 * 5.0)
    assert abs(outputs[1].mean() / np.tanh(0.3 * 5.0 / 4) - 0.5) < 0.1
