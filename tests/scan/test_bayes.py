import numpy as np
from sklearn.naive_bayes import GaussianNB

from peer.learning.model import squash
from peer.scan.bayes import BLOCK, GRID, count, mapper, score, to_cells, untrained


def rows(size=4000):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, size, np.int16)
    features = rng.normal(labels[:, None] * [0.5, -0.5, 0.0], 0.4 + 0.2 * labels[:, None])
    return to_cells(features, np.zeros(3), np.ones(3)), labels


def test_cells_are_what_a_peers_model_would_see():
    features = np.array([[0.3, -3.9, 17.0, -300.0]])
    assert np.abs(to_cells(features, np.zeros(4), np.ones(4)) - squash(features)).max() <= 0.5 / GRID


def test_it_predicts_as_scikit_learns_naive_bayes_does():
    cells, labels = rows()
    expected = GaussianNB().fit(cells, labels).predict(cells)
    assert (
        score(count(cells, labels, 3), cells, labels).predicted == expected
    ).mean() > 0.97  # variances are shrunk


def test_a_chunk_begun_from_summed_counts_continues_the_sequential_pass_exactly():
    cells, labels = rows()
    cells[::7, 1], labels[::11] = np.nan, -1
    whole, cut = mapper(untrained(3, 3), cells, labels), 5 * BLOCK
    before = count(cells[100:cut], labels[100:cut], 3) + count(cells[:100], labels[:100], 3)
    untouched = before.copy()
    statistics, *outcomes = mapper(before, cells[cut:], labels[cut:])
    assert np.array_equal(before, untouched)
    assert np.array_equal(statistics, whole[0])
    assert all(np.array_equal(own, all_[cut:]) for own, all_ in zip(outcomes, whole[1:], strict=True))


def test_a_row_is_tested_before_it_is_learned():
    cells, labels = rows(600)
    predicted = mapper(untrained(3, 3), cells, labels)[2]
    for row in (0, 5, 40, 599):
        changed = labels.copy()
        changed[row:] = (labels[row:] + 1) % 3
        assert np.array_equal(mapper(untrained(3, 3), cells, changed)[2][: row + 1], predicted[: row + 1])
