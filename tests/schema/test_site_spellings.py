"""A site that writes its cells in another way than the others is told what to do."""

import numpy as np
import pytest

from peer.schema.cells import cell_reader
from peer.schema.columns import Column
from peer.schema.mismatches import unlike_cells
from peer.schema.profile import ColumnProfile
from peer.schema.summarise import ColumnRoles, SampledTable, summarise


@pytest.mark.parametrize(
    ("theirs", "warnings"),
    [("Y N Unknown", 1), ("TRUE FALSE Unknown", 1), ("YES NO Refused", 0), ("No Unknown", 0)],
)
def test_another_yes_and_no_beside_a_shared_value(theirs, warnings):
    sites = {
        values: ColumnProfile("smoker", "category", values=dict.fromkeys(values.split(), 16))
        for values in ("Yes No Unknown", theirs)
    }
    assert len(list(unlike_cells("smoker", sites))) == warnings


def test_a_date_in_another_form_names_the_forms_that_read_it():
    read = cell_reader(Column("admitted", "date", parts=("month",)))
    with pytest.raises(ValueError, match="`form` to 'mdy' or 'dmy' in"):
        read("09/01/2025")
    with pytest.raises(ValueError, match="`form` to 'dmy' in"):
        read("31/01/2025")
    with pytest.raises(ValueError, match=r"or as a Unix time$"):
        read("soon")


@pytest.mark.parametrize(("form", "notes"), [("0:{:02}:30", 1), ("{:02}:30", 0)])
def test_durations_that_pass_for_times_of_day_are_named(form, notes):
    columns = {"took": np.array([form.format(n) for n in range(20)], object), "y": np.arange(20) % 2}
    found = summarise(SampledTable(columns), "y", False, ColumnRoles())[1]
    assert ["durations" in note for note in found] == [True] * notes
