import numpy as np
import pytest

from peer.data.streams import SEA_THRESHOLDS, Hyperplane, add_noise, sea


def test_vi_c_a_sudden_hyperplane_jumps_between_orthogonal_normals():
    plane = Hyperplane(10, np.random.default_rng(1), sudden=True)
    assert plane.normal(0) @ plane.normal(1) == 0
    assert (plane.normal(0) + plane.normal(1) == 1).all()
    assert (plane.normal(0.99) == plane.normal(0)).all()
    assert (plane.normal(2.5) == plane.normal(0)).all()


def test_vi_c_an_incremental_hyperplane_swings_there_and_back():
    plane = Hyperplane(10, np.random.default_rng(1), sudden=False)
    assert np.allclose(plane.normal(0.25), 0.75 * plane.normal(0) + 0.25 * plane.normal(1))
    assert np.allclose(plane.normal(1.75), plane.normal(0.25))


def test_neither_normal_is_ever_zero():
    planes = [Hyperplane(2, np.random.default_rng(seed), sudden=True) for seed in range(20)]
    assert all(plane.normal(0).any() and plane.normal(1).any() for plane in planes)


def test_sea_has_four_concepts_and_noise():
    points, labels = sea(20_000, np.random.default_rng(1), noise=0.1)
    clean = points[:, :2].sum(axis=1) <= np.repeat(SEA_THRESHOLDS, 5_000)
    assert (labels != clean).reshape(4, -1).mean(axis=1) == pytest.approx([0.1] * 4, abs=0.015)


def test_noise_gives_another_class():
    assert set(add_noise(np.zeros(200, np.intp), 4, 1.0, np.random.default_rng(1))) == {1, 2, 3}
