import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from peer.scan import scan
from tests.peers import Peers, driftpeer
from tests.scan.histories import CHANGES, loans, near


def write(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix == ".arff":
        kinds = ("numeric", "{north,south,east}", "numeric", "{accept,refuse,review}")
        header = "".join(f"@attribute {name} {kind}\n" for name, kind in zip(frame, kinds, strict=True))
        path.write_text(
            f"@relation loans\n{header}@data\n" + frame.to_csv(index=False, header=False, na_rep="?")
        )
    else:
        frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.parquet", "rows.jsonl", "rows.arff"])
def test_every_format_gives_the_frames_answer(name, tmp_path):
    assert scan(write(loans(), tmp_path / name), "verdict") == scan(loans(), "verdict")


def test_json_from_stdin():
    command = [sys.executable, "-m", "peer", "scan", "-", "--label", "verdict", "--json", "--ignore", "age"]
    done = subprocess.run(command, input=loans().to_csv(), capture_output=True, text=True, check=True)
    answer = json.loads(done.stdout)
    assert answer["rows"] == 9000
    assert 0 < answer["error"] < 0.1
    assert near([drift["position"] for drift in answer["drifts"]], CHANGES, 5)
    assert near([drift["detected_at"] for drift in answer["drifts"]], CHANGES, 30)
    assert "a row number" in done.stderr


def test_a_new_cluster_starts_from_the_latest_concept(tmp_path):
    file, out = write(loans()[:6000], tmp_path / "rows.csv"), tmp_path / "scan"
    lines = driftpeer("scan", file, "--label", "verdict", "--out", out).stdout.splitlines()
    assert lines[0].startswith("6,000 rows, 1 drift, 2 concepts")
    assert lines[-1].split()[4:] == ["B", "region,", "income"]
    assert (out / "latest.json").read_bytes() == (out / "concept-B.json").read_bytes()
    assert driftpeer("init", "--from", out / "latest.json", "--out", tmp_path / "cluster").returncode == 0
    with Peers(tmp_path, tmp_path / "cluster") as peers:
        peer = peers.start(args=["--model", str(out / "latest.json")])
        rows = [{"region": region, "income": 70_000} for region in ("north", "south", "east")]
        assert peer.post("/v1/predict", {"rows": rows})["labels"] == ["refuse", "review", "accept"]


def test_a_cluster_with_a_target_starts_from_the_latest_concept(tmp_path):
    rng, file, out = np.random.default_rng(0), tmp_path / "rows.csv", tmp_path / "scan"
    size = rng.uniform(0, 10, 4000)
    price = np.where(np.arange(4000) < 2000, 200 - 10 * size, 100 + size**2) + rng.normal(0, 2, 4000)
    write(pd.DataFrame({"size": size, "price": price}), file)
    assert driftpeer("scan", file, "--target", "price", "--out", out).returncode == 0
    assert driftpeer("init", "--from", out / "latest.json", "--out", tmp_path / "cluster").returncode == 0
    with Peers(tmp_path, tmp_path / "cluster") as peers:
        peer = peers.start(args=["--model", str(out / "latest.json")])
        answer = peer.post("/v1/predict", {"rows": [{"size": 1}, {"size": 5}, {"size": 9}]})
        assert answer["values"] == pytest.approx([101, 125, 181], abs=2)


def test_a_bad_cell_deep_in_the_file_is_named(tmp_path):
    frame = loans().astype({"age": object})
    frame.loc[7000, "age"] = "forty"
    done = driftpeer("scan", write(frame, tmp_path / "rows.csv"), "--label", "verdict")
    assert (done.returncode, done.stdout) == (2, "")
    assert "line 7002, column 'age'" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("rows", [300, 9000])
def test_a_row_of_totals_is_skipped_with_a_note(tmp_path, rows):
    frame = loans()[:rows]
    totals = frame.select_dtypes("number").sum().to_frame().T.assign(verdict="Total")
    clean = scan(write(frame, tmp_path / "clean.csv"), "verdict")
    found = scan(write(pd.concat([frame, totals]), tmp_path / "rows.csv"), "verdict")
    assert (found.rows, found.error, found.schema) == (rows, clean.error, clean.schema)
    assert f"line {rows + 2}" in found.notes[-1]
