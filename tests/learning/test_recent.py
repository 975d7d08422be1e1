import numpy as np

from peer.learning.recent import MAX_ROWS, RecentRows


def holding(*loads):
    """Each load is a cycle and its rows' labels."""
    rows = RecentRows(1, np.random.default_rng(1))
    for cycle, labels in loads:
        rows.add(np.array(labels, float)[:, None] / 1e4, np.array(labels), cycle)
    return rows


def drawn(rows, cycle):
    draws = [example for _ in range(300) for example in rows.draw(cycle)]
    assert all(round(row[0] * 1e4) == label and row[1] == 1 for row, label in draws)
    return {label for _, label in draws}


def test_ii_a_slow_stream_shows_only_its_newest_row():
    assert holding().draw(5) == []
    assert drawn(holding((0, [0]), (100, [1]), (200, [2])), 299) == {2}
    assert drawn(holding((7, [0]), (8, [1])), 9) == {1}


def test_a_fast_stream_shows_any_row_of_its_newest_cycle():
    assert drawn(holding((1, [0, 1]), (2, [2, 3]), (2, [4])), 3) == {2, 3, 4}


def test_only_a_bulk_load_shows_a_model_several_rows():
    assert len(holding((0, [0] * 10)).draw(0)) == 1
    assert len(holding((0, [0] * 30)).draw(0)) == 8


def test_a_load_that_took_many_cycles_comes_to_be_used_in_full():
    rows = holding(*((cycle, [cycle]) for cycle in range(11)))
    assert drawn(rows, 30) == set(range(5, 11))
    assert drawn(rows, 50) == set(range(11))


def test_a_load_beyond_the_bound_keeps_every_class():
    rows = holding((0, [0] * MAX_ROWS + [1] * MAX_ROWS))
    assert len(rows) == MAX_ROWS
    assert drawn(rows, 1) == {0, 1}


def test_the_oldest_rows_make_way():
    rows = holding((0, [0] * 3000), (1, [1] * 3000), (2, [2] * (MAX_ROWS - 3000)))
    assert drawn(rows, 1000) == {1, 2}
