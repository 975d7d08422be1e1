"""Older systems write -999 or 99 where a number is missing."""

import numpy as np
import pytest

from tests.schema.test_id_numbers import ROWS, profile_of

AGES = 20.0 + np.arange(ROWS) * 7 % 70


@pytest.mark.parametrize("code", [-999, 9999])
def test_a_code_far_from_the_numbers_is_named(code):
    _, [note] = profile_of("age", np.where(np.arange(ROWS) % 50, AGES, code))
    assert f"{code} in 'age'" in note


def test_nines_among_the_numbers_are_an_amount():
    assert profile_of("age", np.where(np.arange(ROWS) % 50, AGES, 99))[1] == []
