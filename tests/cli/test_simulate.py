import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from peer.cli.main import cli
from tests.peers import driftpeer
from tests.scenario.tables import write_disc, write_table

SMALL = ["simulate", "--peers", "10", "--cycles", "60"]


def invoke(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


def test_the_same_seed_gives_the_same_output_in_another_process():
    flags = [*SMALL, "--faults", "af-mild", "--json", "--seed"]
    first, second = (driftpeer(*flags, "1").stdout for _ in range(2))
    assert first == second != invoke(*flags, "2").stdout
    result = json.loads(first)
    assert 0 < result["error"] < 0.5 and result["score_from"] == 30
    assert 0.5 < result["messages_per_peer_cycle"] < 8 and result["bytes_per_peer_cycle"] > 100


def test_a_scenario_file_says_the_same_as_flags(tmp_path):
    (tmp_path / "s.toml").write_text(
        'method = "minadagolf"\nstream = "sea"\ndelay = [0.5, 2]\ndrift-every = 20\n'
    )
    flags = ["--method", "minadagolf", "--stream", "sea", "--delay", "0.5,2", "--drift-every", "20"]
    from_file = invoke(*SMALL, "--scenario", tmp_path / "s.toml").stdout
    assert "minadagolf" in from_file and from_file == invoke(*SMALL, *flags).stdout


def test_a_table_is_shown_beside_its_references(tmp_path):
    table = write_table(tmp_path / "t.csv")
    with open(table["data"], "a") as file:
        file.write("5000,red,1,\n")
    result = invoke(
        "simulate", "--method", "adagolf", "--peers", "4", "--data", table["data"], "--label", "Kind", "--cpu"
    )
    for text in ("test-then-train", "0 to 100", "alone", "central", "last label  0.005", "µs of CPU"):
        assert text in result.stdout
    assert "1 rows that have no label" in result.stderr and "sorted by class" in result.stderr


@pytest.mark.parametrize("order", [(), ("--drift-every", 0, "--cycles", 60)])
def test_a_table_s_probabilities_are_judged_joined_alone_and_central(tmp_path, order):
    rng = np.random.default_rng(0)
    lines = [f"{x:.3f},{int(rng.logistic() < 3 * x - 2)}" for x in rng.normal(size=600)]
    (tmp_path / "t.csv").write_text("\n".join(["x,y", *lines, ""]))
    flags = ("simulate", "--peers", 4, "--rate", 2, "--data", tmp_path / "t.csv", "--label", "y", *order)
    quality = json.loads(invoke(*flags, "--json").stdout)["quality"]
    assert list(quality) == ["joined", "alone", "central"]
    for one in quality.values():
        assert 0.85 < one["auc"] < 0.97 and 0.65 < one["average_precision"] < 0.95 and one["log_loss"] < 0.45
    assert "average precision" in invoke(*flags).stdout


def test_linear_keeps_every_learner_to_a_line(tmp_path):
    table = write_disc(tmp_path / "t.csv", 6000)  # a site alone has twice the rows for a map when scored
    flags = f"simulate --peers 2 --rate 50 --data {table['data']} --label kind --score-from 40 --json".split()
    for more, low, high in (([], 0, 0.2), (["--linear"], 0.3, 0.7)):
        result = json.loads(invoke(*flags, *more).stdout)
        assert all(low < result[name] < high for name in ("error", "error_alone", "error_central"))


def test_it_says_when_min_rows_holds_a_scenario_back():
    assert "min_rows = 16 holds" in invoke(*SMALL, "--rate", 0.2).stderr
    assert "min_rows" not in invoke(*SMALL, "--rate", 0.2, "--min-rows", 1).stderr
    assert "min_rows" not in invoke(*SMALL, "--rate", 4).stderr


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("simulate --method gulf", "choose from challenger"),
        ("simulate --delay soon", "two numbers"),
        ("simulate --drop 2", "drop must be from 0 to 1"),
        ("simulate --method golf --peers 2 --cycles 5 --score-from 5", "before the run's end"),
        ("simulate --method golf --epsilon 1", "needs the challenger"),
        ("simulate --stream sea --data t.csv --label y", "not both"),
        ("reproduce 9 --out figures", "unknown figure '9'"),
        ("reproduce 4 --out figures", "needs segment_train.csv"),
    ],
)
def test_a_mistake_is_named(arguments, problem):
    result = invoke(*arguments.split())
    assert result.exit_code == 2 and problem in result.stderr


def test_reproduce_writes_a_figure_and_resumes(tmp_path):
    command = ["reproduce", "table1", "--out", tmp_path, "--quick", "--workers", "1"]
    assert invoke(*command).stdout.split() == [str(tmp_path / "table1.csv"), str(tmp_path / "table1.png")]
    assert (tmp_path / "table1.png").read_bytes().startswith(b"\x89PNG")

    lost, cut_short, *kept = sorted((tmp_path / "runs").iterdir())
    lost.unlink()
    cut_short.write_bytes(cut_short.read_bytes()[:10])
    stamps = [path.stat().st_mtime_ns for path in kept]
    assert invoke(*command).exit_code == 0
    assert [path.stat().st_mtime_ns for path in kept] == stamps
    rows = list(csv.DictReader((tmp_path / "table1.csv").read_text().splitlines()))
    assert len(rows) == 18
    assert [row["messages"] for row in rows if row["method"] == "vote"] == ["19.0", "199.0"]


def test_the_testbeds_duration_is_counted_in_cycles():
    result = invoke("simulate", "--peers", 3, "--duration", 2, "--cycle", 0.1, "--json")
    assert json.loads(result.stdout)["cycles"] == 20


def test_a_drifting_target_is_followed_and_its_intervals_cover():
    flags = "--stream target-sudden --peers 4 --rate 8 --drift-every 60 --cycles 120 --score-from 100 --json"
    result = json.loads(invoke("simulate", *flags.split()).stdout)
    assert max(point["error"] for point in result["curve"][30:]) > 1
    assert 0.07 < result["error_central"] < 0.12 and result["error"] < 0.12  # 0.09 is noise
    assert 0.85 < result["quality"]["joined"]["coverage"] < 0.95


@pytest.mark.parametrize("flags", ["--rate 2", "--drift-every 0 --cycles 50 --rate 4 --deal by-class"])
def test_a_tables_target_is_scored_in_its_unit(tmp_path, flags):
    data = write_table(tmp_path / "t.csv")["data"]
    table = ["simulate", "--peers", 2, "--min-rows", 1, "--data", data, *flags.split(), "--target"]
    joined = json.loads(invoke(*table, "height", "--json").stdout)["quality"]["joined"]
    assert 8 < joined["rmse"] < 30  # the noise is 10, and the spread 80
    assert "RMSE" in invoke(*table, "height").stdout
    assert "holds text" in invoke(*table, "colour").stderr
    for method in ("golf", "vote"):
        assert "needs the challenger method" in invoke(*table, "height", "--method", method).stderr
