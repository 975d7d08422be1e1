"""A category's values are named in the findings, however late they first appear."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from peer.scan import save, scan
from peer.scan.unlisted import UnlistedValues


@pytest.mark.parametrize("from_file", [False, True])
def test_a_value_that_first_appears_late_is_named(tmp_path, from_file):
    rng, row = np.random.default_rng(0), np.arange(12_000)
    region = np.where((row >= 4000) & (rng.random(len(row)) < 0.4), "West", rng.choice(["n", "s"], len(row)))
    x = rng.normal(size=len(row))
    scores = x + (region == "West") * np.where(row < 8000, 3, -3)
    frame = pd.DataFrame({"region": region, "x": x, "y": rng.logistic(size=len(row)) < scores})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    result = scan(tmp_path / "rows.csv" if from_file else frame, "y")
    assert [(own.kind, own.details[0].feature) for own in result.changes] == [
        ("inputs", "region=West"),
        ("rule", "region=West"),
    ]
    save(result, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "by region=West" in page and "(other" not in page


@pytest.mark.parametrize(
    ("counts", "name"),
    [
        ({"West": 60, "west ": 38, "typo": 2}, "West"),
        ({"east": 40, "west": 60}, "west or east"),
        ({"west": 5000} | {f"shop {at}": 1 for at in range(5000)}, "west, shop 0, shop 1 or others"),
    ],
)
def test_a_shared_feature_is_named_by_its_commonest_values(counts, name):
    values = UnlistedValues()
    values.add({7: Counter(counts)})
    assert values.names() == {7: name}
