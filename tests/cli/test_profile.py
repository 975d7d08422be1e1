import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from peer.cli.main import cli
from peer.daemon.config import read_cluster
from peer.learning.encode import Encoder
from tests.peers import Peers


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def run(line, code=0):
    result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def save(name, **columns):
    with open(name, "w") as file:
        for row in (columns, *zip(*columns.values(), strict=True)):
            print(*row, sep=",", file=file)


def profile(name, flags="--label y", **columns):
    save(f"{name}.csv", **columns)
    said = run(f"profile {name}.csv --out {name}.json {flags}")
    with open(f"{name}.json") as file:
        return file.read(), said


def schema(flags):
    said = run(f"init --out c --force {flags}")
    return read_cluster("c").schema, said


def noise(count=200, seed=0):
    return np.random.default_rng(seed).normal(size=count).round(3)


def test_a_profile_shows_nothing_that_few_rows_have():
    texts = []
    for town, label, top in (("Tiny", "rare", 987_654.0), ("Other", "odd", 61.0)):
        pay = 50 + noise()
        pay[np.argsort(pay)[-15:]] = top
        text, said = profile("a", pay=pay, town=[town] * 15 + ["Big"] * 185, y=[label] * 15 + ["no"] * 185)
        assert f"'{label}'" in said and "--classes" in said
        texts.append(text)
    assert texts[0] == texts[1]
    assert json.loads(texts[0])["columns"][1]["values"] == {"Big": 176}
    assert "--classes" in run("init --from a.json --out c", 2)
    merged, said = schema("--from a.json --classes odd")
    assert merged.classes == ("no", "odd") and "left out a class" in said


def test_a_site_is_told_how_each_column_was_read():
    notes = [f"parcel {n} came late" for n in range(200)]
    said = profile("a", "--target y --id ref", ref=range(200), x=noise(), note=notes, y=noise(200, 1))[1]
    lines = {line.split()[0]: line.split()[1:] for line in said.splitlines()}
    assert [lines[name][0] for name in ("y", "ref", "x", "note")] == ["target", "id", "number", "ignored"]
    assert lines["note"][-1] == "--text)"


def test_a_small_site_shows_no_measure():
    text, _ = profile("a", "--target y", x=noise(40), y=noise(40, 1))
    assert "mean" not in text
    assert "--range" in run("init --from a.json --out c", 2)
    assert schema("--from a.json --range 0,8")[0].target.center == 4
    assert "too few" in run("profile a.csv --target y --out a.json --min-rows 41", 2)


def test_profiles_give_nearly_the_schema_of_the_pooled_rows():
    x, y = np.append(noise(2000), 10 + 2 * noise(1000)), 5 * noise(3000, 1)
    profile("a", "--target y", x=x[:2000], y=y[:2000])
    profile("b", "--target y", x=x[2000:], y=y[2000:])
    for sources in (
        "a.json --from b.json",
        "a.json b.json",
        "b.csv --from a.json",
        "a.csv --from b.csv --target y",
    ):
        merged, _ = schema(f"--from {sources}")
        found = merged.columns[0].center, merged.columns[0].scale, merged.target.scale
        assert found == pytest.approx((x.mean(), x.std(), y.std()), rel=0.03)


def test_sites_that_differ_make_one_schema_and_each_can_feed_its_file(tmp_path):
    days = [f"{1 + n % 28}/3/2024 {n % 24}:00" for n in range(200)]
    notes = [f"parcel {n} came late" for n in range(200)]
    a = {
        "x": noise(),
        "rooms": [1, 2] * 100,
        "vip": [0, 1] * 100,
        "town": ["Lyon"] * 200,
        "at": days,
        "note": notes,
    }
    b = {"X": noise(), "Rooms": ["2", "4+"] * 100, "VIP": ["yes", "no"] * 100, "Town": ["LYON", "Graz"] * 100}
    profile("a", "--label y --time at", **a, y=["no"] * 100 + ["yes"] * 100)
    profile("b", **b, Y=["NO"] * 80 + ["maybe"] * 120)
    assert "give --text 'note'" in schema("--from a.json --from b.json")[1]
    merged, said = schema("--from a.json --from b.json --text note")
    assert (merged.classes, merged.time) == (("maybe", "no", "yes"), "at")
    assert [c.kind for c in merged.columns] == ["number", "category", "boolean", "category", "date", "text"]
    assert merged.columns[3].values == ("Graz", "Lyon")
    assert "'at' is not in 'b.json'" in said and "'rooms' is a number in a.json" in said
    save("typo.csv", x=[1], rooms=[1], vip=[1], tonw=["Graz"], y=["no"])
    save("few.csv", x=[1], y=["no"])
    save("late.csv", x=[1, 2], rooms=[1, 1], at=[days[0], "soon"], y=["no", "no"])
    with Peers(tmp_path / "peers", read_cluster("c")) as peers:
        state = peers.start().state
        assert "accepted 200" in run(f"feed a.csv --state {state}")
        assert run(f"feed b.csv --state {state}").count("lacks 'at', 'note'") == 1
        assert "did you mean 'tonw'" in run(f"feed typo.csv --state {state}", 2)
        assert "no column is named 'rooms'" in run(f"feed few.csv --state {state}", 2)
        assert "line 3, column 'at'" in run(f"feed late.csv --state {state}", 2)
        assert run(f"predict b.csv --state {state}").count("\n") > 200
        assert " date " in run(f"columns --state {state}")


def test_a_column_that_one_site_leaves_out_or_finds_telling_is_named():
    y = ["no", "yes"] * 100
    profile("a", "--label y --ignore age", age=noise(), x=noise(), paid=[0, 9] * 100, y=y)
    profile("b", age=noise(), x=noise(), y=y)
    merged, said = schema("--from b.json --from a.json")
    assert merged.ignore == ("age",) and "read off 'paid'" in said
    assert "read off 'x'" in profile("c", "--target y", x=noise(), y=np.exp(noise()))[1]


@pytest.mark.parametrize(
    ("old", "new", "flags", "words"),
    [
        ('"version": 1', '"version": 2', "", "b.json: the profile has version 2"),
        ('"deviation": ', '"deviation": -', "", "b.json: not a valid profile"),
        ("\n}", "", "", "b.json: not a valid profile"),
        ('"name": "x"', '"name": "Y"', "", "comes twice"),
        ('"name": "y"', '"name": "z"', "", "a.json has the label 'y' and b.json has the label 'z'"),
        ("", "", "--target y", "a.json was made with --label 'y'"),
        ("", "", "--ignore z", "no column is named 'z'"),
    ],
)
def test_a_profile_that_does_not_fit_is_named(tmp_path, old, new, flags, words):
    text, _ = profile("a", x=noise(), y=["no", "yes"] * 100)
    (tmp_path / "b.json").write_text(text.replace(old, new))
    assert words in run(f"init --from a.json --from b.json --out c {flags}", 2)


def test_only_a_profile_is_overwritten():
    profile("a", x=noise(), y=["no", "yes"] * 100)
    assert "is no profile" in run("profile a.csv --label y --out a.csv", 2)


def test_a_code_that_lost_its_zeros_at_one_site_is_listed_once():
    y = ["no", "yes"] * 100
    profile(
        "a", "--label y --category zip", zip=["01067", "80331"] * 100, grade=["01", "1", "x", "x"] * 50, y=y
    )
    profile("b", zip=[1067, 1067, 1067, 80331] * 50, grade=["1", "x"] * 100, y=y)
    found, _ = schema("--from a.json --from b.json")
    assert [column.values for column in found.columns] == [("01067", "80331"), ("01", "1", "x")]


def test_a_date_of_birth_is_said_to_give_no_age():
    days = np.arange(200)
    born, seen = np.datetime64("1940-01-01") + 100 * days, np.datetime64("2020-01-01") + 9 * days
    _, said = profile("a", born=born, seen=seen, y=["no", "yes"] * 100)
    assert "'born' spans many years" in said and "'seen' spans" not in said


def test_init_warns_where_sites_write_one_thing_in_two_ways():
    x, two = noise(), lambda *values: np.repeat(values, 100)
    profile(
        "a", pay=50 + 9 * x, loan_sum=x, sex=two("F", "M"), ok=two("Y", "N"), age=x, y=["no", "yes"] * 100
    )
    other = {"pay": 5000 + 900 * x, "Loan Sum": x, "sex": two("Female", "Male"), "ok": two("yes", "no")}
    profile("b", **other, age=x + 2, y=[1, 2] * 100)
    warnings = [line for line in schema("--from a.json --from b.json")[1].splitlines() if "Warning" in line]
    assert [line.split("'")[1] for line in warnings] == ["pay", "sex", "loan_sum", "y"]
    assert "one unit" in warnings[0] and "'no', 'yes' in a.json, but '1', '2' in b.json" in warnings[3]


def test_like_names_are_warned_of_despite_a_unit_or_an_ignored_twin():
    x, y = noise(), ["no", "yes"] * 100
    profile("a", "--label y --ignore age_in,a_b", x=x, crp=x, age_in=x, a_b=x, y=y)
    profile("b", "--label y --ignore 'a b'", x=x, **{"CRP (mg/L)": x, "Age In": x, "a b": x}, y=y)
    warnings = [
        line for line in schema("--from a.json --from b.json")[1].splitlines() if "two columns" in line
    ]
    assert [line.split("'")[1] for line in warnings] == ["crp", "age_in"]


def test_sites_may_write_yes_and_no_in_their_own_ways():
    for name, y in {"a": ["Y"] * 200, "b": ["No", "Yes"] * 100, "c": [1, 1, 1, 0] * 50}.items():
        profile(name, x=noise(), y=y)
    merged, said = schema("--from a.json b.json c.json")
    assert "2 classes: 'No' (144), 'Yes' (432)" in said and "Warning" not in said
    assert Encoder(merged).labels(["Y", "n", 1, 0, True, "no"]).tolist() == [1, 0, 1, 0, 1, 0]
    profile("d", x=noise(), y=["f", "n", "t", "y"] * 50)
    assert schema("--from b.json d.json")[0].classes == ("f", "n", "No", "t", "y", "Yes")


def test_a_bound_counts_as_its_number():
    ages, levels = [*range(50, 90), *["90+"] * 10] * 4, [*["<5"] * 30, *range(5, 24), ">= 24"] * 4
    save("a.csv", age=ages, crp=levels, y=["no", "yes"] * 100)
    age, crp = schema("--from a.csv --label y")[0].columns
    assert (age.kind, age.center, crp.kind, crp.center) == ("number", 73.6, "number", 8.8)


def test_the_time_column_may_hold_day_numbers_in_any_order():
    save("a.csv", when=45_000 + np.arange(200) * 37 % 401, x=noise(), y=["no", "yes"] * 100)
    found, _ = schema("--from a.csv --label y --time when")
    assert found.columns[0].kind == "date" and found.seconds("45292") == found.seconds("2024-01-01")
    assert schema("--from a.csv --label y --time when --ignore when")[0].time == "when"


def test_one_sites_text_flag_overrules_the_guess_of_the_others():
    table = {"x": noise(), "note": [f"seen on day {day}" for day in range(200)], "y": ["no", "yes"] * 100}
    for name, flags in {"a": "--text note", "b": "", "c": "", "d": "--ignore note"}.items():
        profile(name, f"--label y {flags}", **table)
    merged, said = schema("--from a.json b.json c.json")
    assert merged.columns[1].kind == "text" and "give --text" not in said
    assert schema("--from a.json d.json")[0].ignore == ("note",)
