"""`forget`, and feeding a file from which rows have been taken."""

import json

import pytest
from click.testing import CliRunner

from peer.cli.main import cli
from peer.client import Client
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.peers import Peers

SCHEMA = Schema("class", ("a", "b"), (Column("x", "number"),), ("id",), id="id")


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with Peers(tmp_path_factory.mktemp("erasing"), Cluster(SCHEMA, cycle=0.5)) as peers:
        yield peers.start()


@pytest.fixture
def run(peer, tmp_path):
    def run(*arguments, input=None):
        line = [*map(str, arguments), "--state", str(peer.state)]
        return CliRunner().invoke(cli, line, input, {"XDG_STATE_HOME": str(tmp_path)}, catch_exceptions=False)

    return run


def learn(peer, ids):
    with Client(peer.url, peer.token) as client:
        client.learn([{"x": 1, "class": "a"}] * len(ids), ids=ids)


@pytest.mark.parametrize(
    ("saved", "ids"),
    [
        ("\ufeffr1\r\n\r\nr2\r\n", ["r1", "r2"]),
        ('\ufeff"r1"\n  "r2" \n""\n \n007', ["r1", "r2", "007"]),
        ("r1\rZo\xeb\r", ["r1", "Zo\xeb"]),
        ('Roe, J\n"Doe, J"\n"5"" disk"\n3" disk\n', ["Roe, J", "Doe, J", '5" disk', '3" disk']),
    ],
)
def test_ids_are_read_as_people_save_them(peer, run, saved, ids):
    learn(peer, ids)
    result = run("forget", "-", "--json", input=saved.encode())
    assert (json.loads(result.stdout), result.stderr) == ({"forgotten": len(ids), "unknown": []}, "")


@pytest.mark.parametrize(("saved", "words"), [(b'r1\n"r2\nr3\n', "quotes"), ("r1".encode("utf-16"), "UTF-8")])
def test_ids_that_cannot_be_read_erase_nothing(peer, run, saved, words):
    learn(peer, ["r1"])
    result = run("forget", "-", input=saved)
    assert result.exit_code == 2 and words in result.stderr
    assert "forgot 1 row." in run("forget", "r1").stdout


@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--json"], 0), (["--strict"], 1)])
def test_ids_that_the_site_lacks_are_counted(peer, run, flags, code):
    learn(peer, ["here"])
    first, repeated = (run("forget", "here", "away", "away", *flags) for _ in range(2))
    assert first.exit_code == repeated.exit_code == code
    assert "does not have 1 of the 2 ids given: 'away'" in first.stderr
    assert "2 of the 2 ids" in repeated.stderr and "Ids are per site" in repeated.stderr


def test_strict_passes_when_every_id_is_erased(peer, run):
    learn(peer, ["here"])
    assert run("forget", "here", "--strict").exit_code == 0


def test_no_ids_get_a_warning(run):
    result = run("forget", "-", input="\n")
    assert result.exit_code == 0 and "no ids" in result.stderr


def write(file, numbers, header="id,x,class"):
    file.write_text(header + "\n" + "".join(f"n{n},{n},a\n" for n in numbers))


def test_after_a_row_is_removed_a_file_with_ids_is_fed_again(run, tmp_path):
    write(file := tmp_path / "rows.csv", [1, 2, 3])
    run("feed", file)
    run("forget", "n2")
    write(file, [1, 3, 4])
    result = run("feed", file)
    assert result.exit_code == 2 and "Give --again" in result.stderr and "--skip" not in result.stderr
    run("feed", file, "--again")
    answer = json.loads(run("forget", "n1", "n2", "n3", "n4", "--json").stdout)
    assert answer == {"forgotten": 3, "unknown": ["n2"]}


@pytest.mark.parametrize("header", ["other,x,class", "id,x,class"])
def test_rows_that_were_sent_without_ids_are_skipped_by_their_new_count(run, tmp_path, header):
    write(file := tmp_path / "rows.csv", [1, 2, 3], "other,x,class")
    run("feed", file)
    write(file, [1, 3, 4], header)
    assert "--skip N, where N is 3 less any that were removed" in run("feed", file).stderr
    assert "accepted 1 rows" in run("feed", file, "--skip", 2).stdout


def test_an_id_that_pandas_wrote_with_a_point_is_the_same_id(peer, run, tmp_path):
    learn(peer, [900, "007", "1.10"])
    (file := tmp_path / "rows.csv").write_text("id;x;class\n900.0;1;b\n;2;b\n7.0;3;b\n-8,0;4;b\n")
    run("feed", file)
    with Client(peer.url, peer.token) as client:
        assert client.label(["900.0", 7], ["b", "a"]).unknown == ["900.0"]  # it has that label already
        assert client.forget([900, "7.0", -8, "1.1"]).unknown == ["1.1"]
        assert client.forget(["900.0", 7, "007", "1.10"]).unknown == ["900.0", 7]


def test_an_id_that_is_too_long_is_one_bad_row(run, tmp_path):
    write(file := tmp_path / "rows.csv", [11, "0" * 200, 13])
    assert "line 3" in run("feed", file).stderr
    write(file, [11, 12, 13])
    assert "accepted 2 rows" in run("feed", file).stdout


def test_a_run_that_finds_no_rows_keeps_the_place(run, tmp_path):
    for numbers in ([21, 22], [], [21, 22, 23]):
        write(file := tmp_path / "rows.csv", numbers)
        result = run("feed", file)
    assert "accepted 1 rows" in result.stdout
