"""How `predict` writes the cells that it passes on."""

import pytest

from peer.cli.predict import _field


@pytest.mark.parametrize("number", ["-1", "+2.5e-3", "-.5", "-5.", "-1,5", "-1.234,5"])
def test_a_signed_number_is_left_as_it_is(number):
    assert _field(number).strip('"') == number


@pytest.mark.parametrize("formula", ["=1", "@a", "-1+1", "+A1", "-", "-.", "-1,A1"])
def test_a_formula_is_made_text(formula):
    assert _field(formula).strip('"') == f"'{formula}"
