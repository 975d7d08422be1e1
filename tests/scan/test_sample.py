import numpy as np
import pytest

from peer.scan.sample import EARLY, MAX_ROWS, Sample


def sampled(cells, labels, step):
    sample = Sample(cells.shape[1], 0)
    for start in range(0, len(labels), step):
        rows = slice(start, start + step)
        sample.add(start, cells[rows], labels[rows], np.empty((len(labels[rows]), 0)))
    return sample


@pytest.mark.parametrize("lowest_label", [0, -1])
@pytest.mark.parametrize("rows", [3000, MAX_ROWS + 1, EARLY * MAX_ROWS + 1])
def test_a_sample_does_not_depend_on_how_rows_arrive_and_leaves_them_alone(rows, lowest_label):
    rng = np.random.default_rng(0)
    cells, labels = rng.random((rows, 2), np.float32), rng.integers(lowest_label, 2, rows, np.int16)
    original = cells.copy()
    at_once, in_parts = sampled(cells, labels, rows), sampled(cells, labels, 700)
    for sample in (at_once, in_parts):
        sample.end_at(rows - 100)
        sample.merge(sampled(cells[:MAX_ROWS], labels[:MAX_ROWS], rows))
    assert at_once.share == in_parts.share
    assert all(map(np.array_equal, at_once.drawn(), in_parts.drawn()))
    assert np.array_equal(cells, original)


def test_only_early_rows_are_kept_where_they_are():
    cells, labels = np.ones((100, 2), np.float32), np.zeros(100, np.int16)
    for start in (0, EARLY * MAX_ROWS):
        sample = Sample(2, 0)
        sample.add(start, cells, labels, np.empty((100, 0)))
        assert np.shares_memory(sample.drawn().cells, cells) == (start == 0)
