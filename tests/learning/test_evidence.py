import numpy as np
import pytest

from peer.learning.evidence import Diagonal, Full
from peer.learning.model import LIMIT, squash, unsquash

LAYOUTS = [Full(3, 2), Full(3, 4), Diagonal(3, 2), Diagonal(3, 4)]


def fitted(layout, rows, targets):
    """Least squares, as Gaussian terms of unit precision."""
    evidence = np.zeros(layout.size)
    for part in np.array_split(np.arange(len(rows)), 50):
        weights = layout.solve(evidence)[0]
        pull = targets[part] - rows[part] @ weights.T
        layout.add(evidence, rows[part], np.ones_like(pull), pull, weights)
    return evidence


def problem(layout):
    rng = np.random.default_rng(0)
    rows = np.column_stack((rng.normal(size=(2000, 3)), np.ones(2000)))
    weights = rng.normal(size=(layout.outputs, 4))
    return rows, weights, fitted(layout, rows, rows @ weights.T)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_evidence_finds_the_weights_and_survives_the_wire(layout):
    _, weights, evidence = problem(layout)
    assert np.allclose(layout.solve(evidence)[0], weights, atol=0.03)
    assert np.allclose(layout.solve(layout.unpack(layout.pack(evidence)))[0], weights, atol=0.03)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_change_of_frame_keeps_the_scores(layout):
    rows, weights, evidence = problem(layout)
    gain, offset = np.array([0.5, 1, 1]), np.array([2.0, 0, -1])
    layout.transform(evidence, gain, offset)
    moved = np.column_stack((rows[:, :3] * gain + offset, rows[:, 3]))
    assert np.allclose(moved @ layout.solve(evidence)[0].T, rows @ weights.T, atol=0.15)


def test_squash_keeps_ordinary_values_bounds_wild_ones_and_centres_missing_ones():
    values = np.array([[0.5, -4.0, 50.0], [np.nan, 1e300, -1e300]])
    assert np.allclose(unsquash(squash(values))[0], values[0])
    assert squash(values)[1].tolist() == squash(values.T).T[1].tolist() == [0, LIMIT, -LIMIT]
