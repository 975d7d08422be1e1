"""Record and account numbers are written like amounts."""

import numpy as np
import pytest

from peer.schema.profile import dump_profile
from peer.schema.summarise import ColumnRoles, SampledTable, summarise

ROWS = 600
rng = np.random.default_rng(0)
RETURNING = rng.choice(rng.integers(1_000_000, 9_999_999, ROWS // 2), ROWS)


def profile_of(name, cells, **choices):
    columns = {name: np.asarray(cells, float), "x": np.sin(np.arange(ROWS)), "y": np.arange(ROWS) % 2}
    return summarise(SampledTable(columns), "y", False, ColumnRoles(**choices), min_rows=16)


@pytest.mark.parametrize("name", ["MRN", "patient_mrn", "Account No", "patient_nbr"])
def test_a_named_one_is_ignored_though_people_come_back(name):
    profile, notes = profile_of(name, RETURNING)
    assert (profile.columns[0].ignored, profile.columns[0].moments, notes) == ("id", None, [])


def test_the_record_numbers_of_a_few_patients_are_not_shown():
    profile, _ = profile_of("MRN", 4_400_123 + np.arange(ROWS) % 10)
    assert b"4400" not in dump_profile(profile)


@pytest.mark.parametrize("cells", [RETURNING, rng.integers(1, 9, ROWS).cumsum()], ids=["long", "rising"])
def test_under_another_name_it_is_kept_with_a_warning(cells):
    profile, [note] = profile_of("Encounter", cells)
    assert profile.columns[0].moments and "'Encounter' look like ids" in note
    assert profile_of("Encounter", cells, numbers=["Encounter"])[1] == []


@pytest.mark.parametrize(
    "cells",
    [
        rng.lognormal(11, 0.7, ROWS).round(),
        rng.integers(150, 450, ROWS) * 1000,
        rng.integers(1000, 5000, ROWS),
        rng.uniform(1e6, 9e6, ROWS),
        np.sort(rng.integers(18, 90, ROWS)),
    ],
    ids=["incomes", "rounded", "short", "fractions", "sorted"],
)
def test_amounts_get_no_warning(cells):
    profile, notes = profile_of("value", cells)
    assert profile.columns[0].moments and notes == []
