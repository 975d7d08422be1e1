import csv
import io
import os
import subprocess
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from peer.cli import feeding
from peer.cli.bookmark import load_bookmark
from peer.cli.main import cli
from peer.client import Client
from peer.learning.model import Model
from peer.learning.modelfile import dump_model
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.peers import DRIFTPEER, Peers, driftpeer, wait_until

SCHEMA = Schema("class", ("-1", "=high"), (Column("x", "number"), Column("ok", "boolean")), ("id",))


def table(count, start=0):
    return "".join(f"{n}.5,yes,{'=high' if n % 2 else '-1'}\n" for n in range(start, start + count))


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    """Serves a model that says "=high" where x is above 0, and ticks too rarely to replace it."""
    folder = tmp_path_factory.mktemp("feed")
    (folder / "model.json").write_bytes(dump_model(Model(np.array([[1.0, 0, 0]]), 10**6), SCHEMA))
    with Peers(folder, Cluster(SCHEMA, "adagolf", cycle=3600)) as peers:
        yield peers.start(args=["--model", folder / "model.json"])


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    path = tmp_path / "rows.csv"
    path.write_text("x,ok,class\n" + table(100))
    return path


@pytest.fixture
def run(peer, file):
    """Runs a command on the file. Its result's `rows` are those that the peer has gained in this test."""
    before = peer.status()["rows_accepted"]

    def run(command, *flags):
        arguments = [command, str(file), "--state", str(peer.state), *flags]
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        result.rows = peer.status()["rows_accepted"] - before
        return result

    return run


def test_only_rows_that_the_peer_has_not_had_are_sent(run, file):
    assert [run("feed").rows, run("feed").rows] == [100, 100]
    file.write_text("CLASS;ok;x\n" + "".join(";".join(r.split(",")[::-1]) + "\n" for r in table(130).split()))
    assert run("feed").rows == 130
    assert run("feed", "--again").rows == 260
    file.write_text("x,ok,class\n" + table(10, start=500))
    assert run("feed").rows == 270


def test_changed_rows_are_not_sent_again_unasked(run, file):
    run("feed")
    file.write_text(file.read_text().replace("50.5", "51.5") + table(5))
    result = run("feed")
    assert (result.exit_code, result.rows) == (2, 100)
    assert "have changed since" in result.stderr
    assert run("feed", "--skip", "100").rows == 105


@pytest.mark.parametrize(
    ("bad", "column"), [("many,yes,-1", "x"), ("1,maybe,-1", "ok"), ("1,yes,low", "class")]
)
def test_a_bad_row_deep_in_a_file_loses_nothing(run, file, bad, column):
    file.write_text(f"x,ok,class\n{table(7000)}{bad}\n{table(50)}")
    result = run("feed")
    assert (result.exit_code, result.rows) == (2, 7000)
    assert f"rows.csv, line 7002, column '{column}'" in result.stderr
    assert run("feed").rows == 7000
    file.write_text(file.read_text().replace(bad, "1,yes,-1"))
    assert run("feed").rows == 7051


def test_skipped_rows_are_reported(run, file):
    file.write_text(f"x,ok,class\n{table(5)}many,yes,-1\n1,maybe,-1\n1,yes,\n1,yes,low\n{table(5)}")
    result = run("feed", "--skip-bad")
    assert (result.exit_code, result.rows) == (0, 10)
    assert all(f"line {line}" in result.stderr for line in range(7, 11))


def test_good_rows_between_bad_ones_go_in_one_request(run, file, monkeypatch):
    file.write_text("x,ok,class\n" + "1,yes,-1\n1,maybe,-1\n2,no,-1\n1,yes,low\n" * 1000)
    learn, requests = Client.learn, []
    monkeypatch.setattr(Client, "learn", lambda *given, **named: requests.append(learn(*given, **named)))
    assert "Skipped 2,000 rows in all" in run("feed", "--skip-bad").stderr
    assert requests == [2000]


def test_a_half_written_last_row_is_sent_again_whole(run, file, monkeypatch):
    monkeypatch.setattr(feeding, "QUIET", 0)
    file.write_text("class,ok,x\n-1,no,10.5\n-1,no,20")
    assert [run("feed").rows, run("feed").rows] == [2, 2]
    file.write_text(file.read_text() + "00.5\n-1,no,7")
    result = run("feed")
    assert (result.rows, "half written" in result.stderr) == (4, True)
    file.write_text(file.read_text() + "\n-1,no,8\n")
    assert [run("feed").rows, run("feed").rows] == [5, 5]


def test_a_last_row_that_is_still_growing_waits_for_the_next_run(run, file, monkeypatch):
    file.write_text("class,ok,x\n-1,no,10.5\n-1,no,20")
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", lambda _: file.write_text(file.read_text() + "00.5\n"))
        result = run("feed")
    assert (result.rows, "still being written" in result.stderr) == (1, True)
    assert run("feed").rows == 2


@pytest.mark.parametrize("arrived", [False, True])
def test_a_request_in_doubt_counts_once(run, monkeypatch, arrived):
    learn = Client.learn

    def interrupted(*arguments, **named):
        if arrived:
            learn(*arguments, **named)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Client, "learn", interrupted)
        assert run("feed", "--rate", "400").rows == 40 * arrived
    assert run("feed").rows == 100


def test_feeding_survives_kills_of_both_ends(tmp_path, file):
    file.write_text("x,ok,class\n" + table(3000))
    with Peers(tmp_path, Cluster(SCHEMA, "adagolf")) as peers:
        peer = peers.start()
        command = [*DRIFTPEER, "feed", file, "--state", peer.state, "--rate", "1500"]
        with subprocess.Popen(command) as feeder:
            wait_until(lambda: peer.status()["rows_accepted"], every=0.01)
            feeder.kill()
        rows = peer.status()["rows_accepted"]
        with subprocess.Popen(command) as feeder:
            wait_until(lambda: peer.status()["rows_accepted"] > rows or rows == 3000, every=0.01)
            peer.kill()
            peer = peers.start(state=peer.state)
            feeder.kill()
        assert driftpeer("feed", file, "--state", peer.state).returncode == 0
        assert peer.status()["rows_accepted"] == 3000


def test_rate_spaces_the_requests(run, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    assert run("feed", "--rate", "50").rows == 100
    assert clock[0] == pytest.approx(2.0)


def test_stdin_and_a_token_file(peer, file):
    flags = ["--url", peer.url, "--token-file", peer.state / "api.token"]
    assert "accepted 100 rows" in driftpeer("feed", "-", *flags, input=file.read_text()).stdout


def test_the_saved_bookmark_format_opens():
    path = Path(__file__).parents[1] / "samples/feed-bookmark-v1.json"
    bookmark = load_bookmark(path)
    assert (bookmark.rows, bookmark.finished) == (100, True)
    assert msgspec.json.encode(bookmark) == path.read_bytes()


def test_predictions_line_up_with_the_input_and_text_stays_text(run, file):
    file.write_text('Title\nid,OK,X,line\n"=1+1",no,2,NA\n\n"b;\nc",,-2,-3.5\n@d,yes,0.5,-x\n')
    result = run("predict")
    assert list(csv.reader(io.StringIO(result.stdout))) == [
        ["line", "prediction", "p_-1", "p_=high", "id", "input_line"],
        ["3", "'=high", "0.119203", "0.880797", "'=1+1", "NA"],
        ["5", "-1", "0.880797", "0.119203", "b;\nc", "-3.5"],
        ["7", "'=high", "0.377541", "0.622459", "'@d", "'-x"],
    ]
    assert "not used: 'line'" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [("x,okay\n1,yes\n", "no column is named 'ok'"), ("x,ok\n1,yes\n\n2,maybe\n", "line 4, column 'ok'")],
)
def test_predict_names_the_fault(run, file, content, message):
    file.write_text(content)
    result = run("predict")
    assert result.exit_code == 2
    assert message in result.stderr


def test_without_a_token_feed_says_where_it_is(peer, file):
    result = CliRunner().invoke(cli, ["feed", os.fspath(file), "--url", peer.url])
    assert result.exit_code == 2
    assert "api.token" in result.stderr
