"""On a real Dask cluster on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest

from peer.scan import runner, scan
from tests.peers import wait_until
from tests.scan.histories import sea_history

distributed = pytest.importorskip("distributed")

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, its process, and those of two workers."""
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *ON_LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [
            start("worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
            for _ in "ab"
        ]
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, scheduler, workers


def killing(process, at_row):
    return lambda _, rows: rows >= at_row and process.kill()


def test_dask_gives_the_local_answer_even_if_a_worker_is_killed(cluster, tmp_path, monkeypatch):
    address, scheduler, workers = cluster
    points, labels = sea_history(rows=200_000)
    file = tmp_path / "rows.csv"
    pd.DataFrame(points).add_prefix("f").assign(label=labels).to_csv(file, index=False)
    ddm = {"method": "ddm", "mappers": 4, "chunk": 4000}
    expected = scan(file, "label")
    assert len(expected.drifts) == 3
    assert scan(file, "label", scheduler=address, **ddm) == scan(file, "label", **ddm)

    assert (
        scan(file, "label", scheduler=address, chunk=8000, progress=killing(workers[0], 20_000)) == expected
    )
    assert workers[0].wait(60) == -9

    bad = tmp_path / "bad.csv"
    bad.write_text("x,label\n" + "1.5,a\n2,b\n" * 2000 + "oops,a\n")
    with pytest.raises(ValueError, match=r"bad\.csv, line 4002, column 'x'"):
        scan(bad, "label", scheduler=address)

    monkeypatch.setattr(runner, "CONNECT_SECONDS", 3)
    with pytest.raises(OSError, match="Dask"):
        scan(file, "label", scheduler=address, progress=killing(scheduler, 20_000), **ddm)
