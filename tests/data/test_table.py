import gzip
import os
import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from peer.data import text
from peer.data.batch import TableError, concatenate
from peer.data.survey import survey
from peer.data.table import open_table
from tests.data.reading import ARFF, CELLS, CLEAN, parquet, plain, read

JSON = """{"price": 1234.5, "city": "Köln", "class": "yes"}
{"class": "no", "price": "-0.25"}

{"price": NaN, "city": "Oslo", "class": "no"}"""


SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "accountant": CLEAN.replace("-0.25", "(0.25)"),
    "title": "Sales, March\n\n" + CLEAN,
    "padded title": "Sales,,\nExported,today,\n,,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("yes\n", "yes\n\n  \n,,\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , ").replace("Oslo", '"Oslo"'),
    "other order": "class,city,price\nyes,Köln,1234.5\nno,NA,-0.25\nno,Oslo,?\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": JSON,
    "parquet": parquet(CELLS, row_group_size=2),
    "arff": ARFF + "1234.5, 'Köln', yes % first\n% more\n-0.25,?,no,\n?,Oslo,no\n",
    "sparse arff": ARFF + "{0 1234.5, 1 'Köln', 2 yes}\n{0 -0.25, 1 ?}\n{0 ?}\n",
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them_give_the_clean_result(save, name, request):
    assert read(save(SAME[name])) == CELLS
    request.getfixturevalue("small_blocks")
    assert read(save(SAME[name])) == CELLS


@pytest.mark.parametrize("name", ["clean", "gzip", "parquet", "json lines", "arff"])
def test_a_pipe_gives_what_a_file_gives(pipe, name):
    assert read(pipe(SAME[name])) == CELLS


def test_rows_of_a_pipe_come_before_it_closes():
    reading, writing = os.pipe()
    os.write(writing, b"x,class\n1,a\n")
    with open_table(f"/dev/fd/{reading}") as table:
        batches = table.batches({"x": "number"})
        assert plain(next(batches)) == {"x": [1]}
        os.write(writing, b"2,b\n")
        assert plain(next(batches)) == {"x": [2]}
    os.close(reading)
    os.close(writing)


WRONG = {
    "line 3, column 'price': 'soon' is not a number": CLEAN.replace("-0.25", "soon") + "3,Oslo,no\n",
    "line 3, column 'price': '1e999' is not a finite": CLEAN.replace("-0.25", "1e999"),
    "line 2, column 'price': '5 kg' .* unit": "price,class\n5 kg,a\n6 kg,b\n",
    "line 2, column 'x': '1.234' could be 1.234 or 1234": "x;class\n1.234;a\n5;b\n",
    "line 4, column 'x': '2,5' does not fit": 'x,class\n1.5,a\n0.5,a\n"2,5",b\n',
    "line 3: the header has 3 cells, and this row 2": CLEAN.replace(",,", ","),
    "line 2: the header has 3 cells, and this row 4": CLEAN.replace("1234.5", "1234,5"),
    "line 2: a quote is left open": CLEAN.replace("Köln", '"Köln'),
    "line 1: 2 columns are named 'price'": CLEAN.replace("city", "price"),
    "line 2: this is not UTF-8 text": CLEAN.encode("cp1252"),
    "line 1: this is not UTF-8 text": CLEAN.encode("utf-16"),
    "line 2: each line must be one JSON object": JSON.replace('"-0.25"}', '"-0.25"'),
    "line 7: a sparse row": ARFF + "{9 1}\n",
    "row 2, column 'x': 'inf' is not a finite": parquet({"x": [1, np.inf], "class": ["a", "b"]}),
    "gzip data is damaged": gzip.compress(CLEAN.encode())[:-9],
    "Parquet data is damaged": parquet(CELLS)[:-9],
    "zip data is damaged": b"PK\x03\x04....",
    "row 1: a row of JSON must be an object": "[[1, 2], [3, 4]]",
    "the limit is 20,000": "x," * 30_000,
    "is empty": "\n",
    "has a header but no rows": "x,class\n",
}


@pytest.mark.parametrize("message", WRONG)
def test_what_cannot_be_read_is_told_by_file_line_and_cause(save, message):
    with pytest.raises(TableError, match=f"rows.*{message}"):
        read(save(WRONG[message]))


def test_options_settle_what_is_ambiguous(save):
    assert read(save(CLEAN.encode("utf-16")), encoding="utf-16") == CELLS
    assert read(save("x;class\n1.234;a\n"), decimal=",")["x"] == [1234]
    assert read(save("x;class\n1.234;a\n"), decimal=".")["x"] == [1.234]


@pytest.mark.parametrize("fault", [b"many,a", b"1,\xe9"])
def test_every_row_before_a_deep_fault_comes_first(save, fault):
    good = 150_000
    path = save(b"x,class\n" + b"12.5,a\n" * good + fault + b"\n1,a\n")
    seen = 0
    with open_table(path) as table, pytest.raises(TableError, match=f"line {good + 2}"):
        for count in map(len, table.batches()):
            seen += count
    assert seen == good


def test_bad_rows_can_be_stepped_over(save):
    errors = []
    with open_table(save("x,class\n1,a\noops,a\n2\n3,b\n4,b\n")) as table:
        [batch] = table.batches(on_error=errors.append)
    assert batch.lines.tolist() == [2, 5, 6]
    assert len(errors) == 2


def test_a_key_that_first_appears_deep_is_not_dropped(save, small_blocks):
    with pytest.raises(TableError, match="line 101, column 'y'"):
        read(save('{"x": 1, "class": 0}\n' * 100 + '{"y": 1, "class": 0}\n'))


def test_a_survey_sees_the_end_of_a_sorted_file(save):
    content = "x,late,class\n" + "0,,a\n" * 100_000 + "10,2.5,b\n" * 100_000 + "5,1,rare\n7,1,\n"
    with open_table(save(content)) as table:
        found = survey(table, "class", {})
        assert len(table.read()) == found.rows == 200_002
    assert found.labels == {"a": 100_000, "b": 100_000, "rare": 1}
    assert len(found.sample) <= 40_000
    assert found.sample.columns["x"].mean() == pytest.approx(5, abs=0.2)
    assert np.nanmax(found.sample.columns["late"]) == 2.5


def test_the_sample_is_typed_and_takes_nothing_away(save):
    with open_table(save("x,late,class\n" + "1,,a\n" * 1500 + "2,3,b\n")) as table:
        assert len(table.sample) == 1000
        assert table.sample.columns["x"].sum() == 1000
        assert sum(map(len, table.batches())) == len(table.read()) == 1501


def test_wide_sparse_rows_come_in_small_batches(save):
    header = "".join(f"@attribute w{n} numeric\n" for n in range(2000))
    with open_table(save(header + "@data\n" + "{5 1}\n" * 1200)) as table:
        sizes = list(map(len, table.batches({"w5": "number"})))
    assert sum(sizes) == 1200
    assert max(sizes) * 2000 <= text.BLOCK_CELLS


def test_a_few_recurring_codes_are_text(save):
    assert read(save("rooms,class\n" + "1,a\n2,a\n3,b\n4+,b\n" * 10))["rooms"][:4] == ["1", "2", "3", "4+"]


@pytest.mark.parametrize("name", ["clean", "parquet", "json lines", "sparse arff"])
def test_pieces_can_be_parsed_in_another_process(save, name):
    with open_table(save(SAME[name])) as table:
        batches = [pickle.loads(pickle.dumps(piece))() for piece in table.pieces()]
    assert plain(concatenate(batches)) == CELLS
    codes, values = batches[0][:2].coded("city")
    assert (values[codes[0]], codes[1]) == ("Köln", -1)


NUMBERS = st.none() | st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text('ab,;"\n é', max_size=6).map(lambda middle: f"<{middle}>")


@settings(
    max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.tuples(NUMBERS, TEXTS, st.booleans()), min_size=1, max_size=40))
def test_cells_and_lines_survive_any_cut_into_blocks(save, small_blocks, rows):
    content, lines = "x,class\n" + "1.5,a\n" * 90, []
    for number, label, gap in rows:
        content += "\n" * gap
        lines.append(content.count("\n") + 1)
        field = '"{}"'.format(label.replace('"', '""')) if {",", "\n"} & set(label) else label
        content += f"{'' if number is None else number},{field}\n"
    with open_table(save(content), ["class"]) as table:
        batch = table.read("class")[90:]
    assert plain(batch) == {"x": [row[0] for row in rows], "class": [row[1] for row in rows]}
    assert batch.lines.tolist() == lines


@pytest.mark.parametrize("name", ["Total", "Yhteensä", ""])
@pytest.mark.parametrize("end", ["\n", ""])
def test_a_row_of_totals_is_skipped_with_a_note(save, small_blocks, name, end):
    rents = [500.5 + at for at in range(60)]
    content = "city,rent\n" + "".join(f"Oslo,{rent}\n" for rent in rents)
    with open_table(save(f"{content}{name},{sum(rents)}{end}")) as table:
        assert plain(table.read())["rent"] == rents
        assert "line 62, column 'rent': it is the total" in table.notes[-1]


@pytest.mark.parametrize("rents", [[500] * 60 + [40_000], [1, 1, 2, 4, 8, 16], [5, -5, 0]])
def test_a_last_row_that_is_only_large_or_only_a_sum_is_a_row(save, rents):
    with open_table(save("city,rent\n" + "".join(f"Oslo,{rent}\n" for rent in rents))) as table:
        assert plain(table.read())["rent"] == rents
