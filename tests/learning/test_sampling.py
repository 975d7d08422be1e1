import numpy as np
import pytest

from peer.learning.sampling import sample


@pytest.mark.parametrize("salt", [0, 2])
def test_a_sample_of_thinned_rows_still_stands_for_all(salt):
    numbers = np.arange(200_000)
    labels = numbers % 2
    thinned, weights = sample(labels, np.ones(len(numbers)), numbers, 40_000)
    kept, weights = sample(labels[thinned], weights, thinned, 8000, salt=salt)
    assert len(kept) == pytest.approx(8000, rel=0.05)
    assert weights.sum() == pytest.approx(len(numbers), rel=0.05)
