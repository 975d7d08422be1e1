import numpy as np
import pytest
from click.testing import CliRunner

from peer.cli.main import cli
from peer.daemon.config import load_cluster
from peer.learning.model import Model
from peer.learning.modelfile import dump_model
from peer.schema.columns import Column, Schema, Target

ROWS = "order_id,price,zip,member,Class\n" + "".join(
    f"{7 * n},{n % 10 + 0.5},{n % 3},{'yes' if n % 2 else 'no'},{'kept' if n < 90 else 'Returned'}\n"
    for n in range(100)
)


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text(ROWS)
    return lambda flags: CliRunner().invoke(
        cli, ["init", "--out", "out", *flags.split()], catch_exceptions=False
    )


def test_from_a_table_it_prints_what_it_decided(init, tmp_path):
    result = init("--from rows.csv --label class --category ZIP --classes lost --method golf --cycle 0.5")
    cluster, _ = load_cluster(tmp_path / "out")
    assert (cluster.method, cluster.cycle) == ("golf", 0.5)
    assert cluster.schema == Schema(
        "Class",
        ("kept", "lost", "Returned"),
        (
            Column("price", "number", 5, 2.872),
            Column("zip", "category", values=("0", "1", "2")),
            Column("member", "boolean"),
        ),
        ("order_id",),
    )
    assert "'kept' (90), 'lost' (0), 'Returned' (10)" in result.stdout
    assert "order_id  ignored   an id" in result.stdout


def test_a_class_at_the_very_end_is_found(init, tmp_path):
    (tmp_path / "rows.csv").write_text("x,class\n" + "1.5,a\n" * 200_000 + "2.5,b\n")
    init("--from rows.csv --label class")
    assert load_cluster(tmp_path / "out")[0].schema.classes == ("a", "b")


def test_na_is_a_missing_label_unless_it_is_named_as_a_class(init, tmp_path):
    (tmp_path / "rows.csv").write_text("x,region\n1.5,EU\n2,NA\n3,AS\n")
    assert "1 of them without a label" in init("--from rows.csv --label region").stdout
    assert "'NA' (1)" in init("--from rows.csv --label region --classes NA --force").stdout


def schema_of(init, tmp_path, content, flags=""):
    (tmp_path / "rows").write_text(content)
    result = init(f"--from rows --label y {flags}")
    assert result.exit_code == 0, result.output
    return load_cluster(tmp_path / "out")[0].schema, result.output


def test_a_file_with_no_header_takes_names(init, tmp_path):
    schema, said = schema_of(init, tmp_path, "1.5,a\n2.5,b\n", "--columns x,y")
    assert (schema.names, schema.classes) == (("x",), ("a", "b"))
    assert "Read 2 rows" in said


@pytest.mark.parametrize(
    ("end", "words"), [("3,high.\n", "(3)"), ("3,hi", "half written"), ("9,Total\n", "totals")]
)
def test_an_odd_last_row_makes_no_class(init, tmp_path, end, words):
    schema, said = schema_of(init, tmp_path, "x,y\n" + "1.5,low\n2.5,high\n" * 2 + end)
    assert schema.classes == ("high", "low")
    assert words in said


def test_an_arff_header_gives_the_classes_and_values(init, tmp_path):
    header = "@attribute c {yes,no,'?'}\n@attribute y {a,b,rare}\n@data\n"
    schema, _ = schema_of(init, tmp_path, header + "yes,a,{2}\nno,b\n")
    assert schema == Schema(
        "y", ("a", "b", "rare"), (Column("c", "category", values=("?", "no", "yes")),), ("instance_weight",)
    )
    (tmp_path / "rows").write_text(header.replace("rare", "A") + "yes,a\nno,b\n")
    assert "'a', 'A' would be taken as one" in init("--from rows --label y --force").stderr


def test_a_column_that_gives_the_label_away_is_warned_of(init, tmp_path):
    rng = np.random.default_rng(0)
    lines = ["refund,status,score,code,strong,noise,same,y"]
    for y in [0] * 300 + [1] * 100:
        refund, code = rng.uniform(5, 50) if y else "", 2 * rng.integers(9) + y
        cells = refund, "ab"[y], y + rng.random(), code, 3 * y + rng.normal(), rng.integers(3), 1, y
        lines.append(",".join(map(str, cells)))
    _, said = schema_of(init, tmp_path, "\n".join(lines) + "\n")
    assert "read off 'refund', 'status', 'score', 'code' alone" in said
    assert "Warning" not in init("--from rows --label y --force --ignore refund,status,score,code").output


def test_from_flags(init, tmp_path):
    init("--features a,b --classes yes,no")
    assert load_cluster(tmp_path / "out")[0].schema == Schema.of_numbers("ab", ["yes", "no"])


def test_from_a_model_file(init, tmp_path):
    schema = Schema("y", ("b", "a"), (Column("x", "number", 3.0, 0.1),))
    (tmp_path / "model.json").write_bytes(dump_model(Model(np.ones((1, 2))), schema))
    assert "--model model.json" in init("--from model.json").stdout
    assert load_cluster(tmp_path / "out")[0].schema == schema


def test_nothing_is_overwritten_unasked_and_a_key_never(init, tmp_path):
    init("--features a --classes yes,no")
    key = (tmp_path / "out/cluster.key").read_bytes()
    assert init("--features b --classes yes,no").exit_code == 2
    assert load_cluster(tmp_path / "out")[0].schema.names == ("a",)
    assert init("--features b --classes yes,no --force").exit_code == 0
    assert (tmp_path / "out/cluster.key").read_bytes() == key


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "either --from"),
        ("--from rows.csv", "--label"),
        ("--from nowhere.csv --label class", "'nowhere.csv' does not exist"),
        ("--from rows.csv --label clas", "did you mean 'Class'"),
        ("--from rows.csv --label kept", "no column is named 'kept'"),
        ("--from rows.csv --label class --number member", "line 2, column 'member'"),
        ("--from rows.csv --label class --method best", "unknown method"),
        ("--from rows.csv --label class --encoding rot13", "not a text encoding"),
        ("--features a,b", "--classes"),
        ("--features a,A --classes x,y", "twice"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(init, tmp_path, flags, message):
    result = init(flags)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_target_a_weight_and_linear_reach_the_cluster_file(init, tmp_path):
    assert "Target 'price'" in init("--from rows.csv --target price --weight zip --linear").stdout
    cluster, _ = load_cluster(tmp_path / "out")
    assert (cluster.linear, cluster.schema.target, cluster.schema.weight) == (True, Target(5, 2.872), "zip")
    assert cluster.schema.names == ("member", "Class")
    init("--features a --target y --range 0,8 --force")
    assert load_cluster(tmp_path / "out")[0].schema.target == Target(4, 2)


@pytest.mark.parametrize("count", [100, 300, 11_000])
def test_a_label_of_many_numbers_suggests_a_target(init, tmp_path, count):
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{n % 7},{n / 4}\n" for n in range(count)))
    assert "--target" in init("--from rows.csv --label y").stderr
    assert init("--from rows.csv --target y --force").exit_code == 0
