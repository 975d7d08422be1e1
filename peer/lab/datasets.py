"""The data of the AdaGoLF paper (Section VI-C), as scenario settings."""

import csv
import hashlib
import io
from pathlib import Path
from typing import Any

from peer.data.table import open_table
from peer.scenario.settings import DEFAULT_DRIFT_EVERY

SEGMENTATION_FILES = ("segment_train.csv", "segment_test.csv")  # with a header row, and the label in "class"

SUDDEN: dict[str, Any] = {"stream": "hyperplane-sudden"}
INCREMENTAL: dict[str, Any] = {"stream": "hyperplane-incremental"}


def segmentation(data_dir: Path, work_dir: Path) -> dict[str, Any]:
    """UCI Image Segmentation with rotating labels, from one file that this writes in `work_dir`.

    The published training rows all occur among the test rows too. So the two are pooled without repeats,
    and the scenario splits them anew.
    """
    names: list[str] = []
    rows: dict[tuple[Any, ...], None] = {}
    for name in SEGMENTATION_FILES:
        with open_table(str(data_dir / name), expect=["class"]) as table:
            columns = table.read("class").columns
        if sorted(names := names or list(columns)) != sorted(columns):
            raise ValueError(f"{' and '.join(SEGMENTATION_FILES)} in {data_dir} have different columns")
        rows |= dict.fromkeys(zip(*(columns[column].tolist() for column in names), strict=True))
    text = io.StringIO()
    csv.writer(text).writerows([names, *rows])
    pooled = text.getvalue().encode()
    # Named by its content, so that results kept for other data are not taken for these.
    path = work_dir.resolve() / f"segmentation-{hashlib.sha256(pooled).hexdigest()[:12]}.csv"
    if not path.exists() or path.read_bytes() != pooled:
        work_dir.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pooled)
    return {"data": str(path), "label": "class", "drift_every": DEFAULT_DRIFT_EVERY}
