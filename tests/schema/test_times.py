from datetime import datetime

import pytest

from peer.schema.times import to_moment, to_seconds

EVENING = datetime(2024, 1, 31, 21, 30)


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        *((cell, "iso") for cell in ("2024-01-31T21:30:00Z", "2024/1/31 21:30 UTC", "31.01.2024 21:30")),
        *((cell, "iso") for cell in ("31-Jan-24 9:30 PM", "January 31, 2024, 21:30", "20240131T213000")),
        *((cell, "iso") for cell in (1706736600, "1706736600000", 1.7067366e18, EVENING)),
        *((cell, "iso") for cell in ("31JAN2024:21:30:00", "31JAN24:21:30:00", "31jan2024 21:30:00")),
        ("1/31/24 9:30:00 pm", "mdy"),
        ("31.01.2024 21:30", "mdy"),
        ("31/01/2024 21:30", "dmy"),
        (45322 + 21.5 / 24, "days"),
    ],
)
def test_spellings_of_one_time(cell, form):
    assert to_moment(cell, form).replace(tzinfo=None) == EVENING
    assert to_seconds(cell, form) == 1706736600


def test_a_zone_moves_the_instant_and_not_the_clock():
    for cell in ("2024-01-31T21:30:00+02:00", "31.1.2024 21:30 +0200"):
        assert (to_moment(cell).hour, to_seconds(cell)) == (21, 1706736600 - 7200)
    assert [to_moment(cell, "clock").hour for cell in ("12:05 AM", "12:05 pm", "7:05")] == [0, 12, 7]


@pytest.mark.parametrize(
    "cell", ["1/2/2024", "09:30", "2024-02-30", "soon", "1e300", True, "1" * 10**5], ids=range(7)
)
def test_what_is_in_doubt_or_no_time_is_refused(cell):
    with pytest.raises(ValueError, match="is not a time"):
        to_moment(cell)
