"""One table in every format and layout that is read, and a named cause for each that is not."""

import bz2
import gzip
import io
import json
import lzma
import sqlite3
import uuid
import zipfile
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.feather
import pytest

from peer.data import jsonfile, packed, workbook
from peer.data.batch import TableError
from peer.data.table import open_table
from tests.data.reading import ARFF, CELLS, CLEAN, parquet, plain, read

xlsxwriter = pytest.importorskip("xlsxwriter")
pd = pytest.importorskip("pandas")

HEADER, *LINES = CLEAN.splitlines(keepends=True)
GRID = [list(CELLS), *map(list, zip(*CELLS.values(), strict=True))]
RECORDS = [dict(zip(CELLS, row, strict=True)) for row in GRID[1:]]


def zipped(files):
    with zipfile.ZipFile(sink := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return sink.getvalue()


def xlsx(corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(sink := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(corner[0] + at, corner[1], row)
    return sink.getvalue()


def feather(cells):
    pyarrow.feather.write_feather(pa.table(cells), sink := io.BytesIO(), chunksize=2)
    return sink.getvalue()


SAME = {
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped({"data/": "", "data/rows.csv": CLEAN, "__MACOSX/data/._rows.csv": "\0"}),
    "gzip in zip": zipped({"rows.csv.gz": gzip.compress(CLEAN.encode())}),
    "gzipped parquet": gzip.compress(parquet(CELLS)),
    "feather": feather(CELLS),
    "workbook": xlsx(Data=GRID),
    "workbook with notes": xlsx((2, 1), Notes=[["class"]], Empty=[], Data=[["Sales"], [], *GRID]),
    "json array": json.dumps(RECORDS, indent=1),
    "wrapped json": json.dumps({"count": 3, "result": RECORDS}),
    "json wrapped twice": json.dumps({"data": {"rows": RECORDS}}),
    "json columns": json.dumps(CELLS),
    "jq output": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    **{f"pandas {way}": pd.DataFrame(CELLS).to_json(orient=way) for way in ("columns", "index", "split")},
    "pandas table": pd.DataFrame(CELLS).to_json(orient="table", index=False),
    "spaces": "price city  class\n1234.5 Köln yes\n-0.25  NA no\n NA Oslo no\n",
    "joined exports": "".join(f"\ufeff{HEADER}{line}" for line in LINES) + HEADER.upper(),
    "arff with tabs": ARFF + "1234.5\t'Köln'\tyes\n-0.25 ? no\n?,\tOslo,\tno\n",
}


@pytest.mark.parametrize("name", SAME)
def test_every_format_gives_the_clean_result(save, name):
    assert read(save(SAME[name])) == CELLS
    with open_table(save(SAME[name]), ["class"]) as table:
        assert [len(table.read()), len(table.read()), table.fraction] == [3, 3, 1]


@pytest.mark.parametrize("name", ["xz", "zstd", "zip", "feather", "workbook", "json array", "wrapped json"])
def test_every_format_comes_through_a_pipe(pipe, name):
    assert read(pipe(SAME[name])) == CELLS


def sqlite():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (x)")
    content = database.serialize()
    database.close()
    return content


WRONG = {
    "no header.*3 columns with --columns": "4.1,2.2,oak\n4.4,2.5,oak\n6.3,3.1,elm\n",
    "no header.*2 columns": "red,class\nred,other\nblue,class\n",
    "line 3: the header comes again in another order": HEADER + LINES[0] + "class,city,price\nno,Oslo,1\n",
    "line 2: the header has 2 cells, and this row 3": "x,class\n1,5,a\n2,5,b\n",
    "line 1: this is not valid JSON: it is cut short": json.dumps(RECORDS)[:-9],
    "a comma comes before the closing": '[{"x": 1},]',
    "line 8: the header comes again with other names": HEADER + "".join(LINES * 2) + "cost,city,class\n",
    "column 'a.b': two keys give this name": '[{"a.b": 1, "a": {"b": 2}}]',
    "nested too deeply": "[" * 100_000,
    "nested over 16 deep": '{"class": 1, "a":' + '{"a":' * 20 + "1" + "}" * 21,
    "several lists of rows": json.dumps({"train": RECORDS, "test": RECORDS}),
    "a zip archive of 2 files": zipped({"a.csv": CLEAN, "b.csv": CLEAN}),
    "packed more than 2 times": gzip.compress(gzip.compress(gzip.compress(CLEAN.encode()))),
    "bz2 data is damaged": SAME["bz2"][:-9],
    "zstd data is damaged": SAME["zstd"][:-9],
    "Feather data is damaged": SAME["feather"][:-9],
    "cannot be read as a workbook": zipped({"xl/workbook.xml": "<"}),
    "'March', 'April' could each be the table": xlsx(March=GRID, April=GRID),
    "row 6, column 'price': '#DIV/0!'": xlsx((1, 0), Data=[*GRID, ["#DIV/0!", "Oslo", "no"]]),
    "line 7, column 'class': 'maybe' is not among the declared": ARFF + "1,Oslo,maybe\n",
    "line 2: the file ends in the middle of a character": "class\nö".encode()[:-1],
    "is in the LIBSVM format": "+1 1:0.5 3:1\n-1 2:0.25\n",
    "is an SQLite database": sqlite(),
    "is XML or HTML": "<html><table>",
    "is in a binary format": bytes(range(256)),
}


@pytest.mark.parametrize("message", WRONG)
def test_what_is_not_read_is_named(save, message):
    with pytest.raises(TableError, match=f"rows.*{message}"):
        read(save(WRONG[message]))


@pytest.mark.parametrize("pack", [bz2.compress, lambda data: zipped({"rows.csv": data})], ids=["bz2", "zip"])
def test_a_bomb_is_refused(save, monkeypatch, pack):
    monkeypatch.setattr(packed, "FREE_BYTES", 2**16)
    with pytest.raises(TableError, match="unpacks to over 500 times its size"):
        read(save(pack(b"x,class\n" + b"1,a\n" * 2**18)))


@pytest.mark.parametrize(
    ("module", "limit", "name"),
    [
        (jsonfile, "MAX_DOCUMENT_CHARS", "json array"),
        (workbook, "MAX_BYTES", "workbook"),
        (workbook, "MAX_CELLS", "workbook"),
    ],
)
def test_what_is_read_whole_has_a_limit(save, monkeypatch, module, limit, name):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(TableError, match="limit"):
        read(save(SAME[name]))


def test_columns_are_named_for_a_file_with_no_header(save):
    assert read(save("".join(LINES)), columns=list(CELLS)) == CELLS
    assert read(save(xlsx(Data=GRID[1:])), columns=list(CELLS)) == CELLS
    assert read(save(CLEAN), columns=list(CELLS)) == CELLS
    with pytest.raises(TableError, match="names 2 columns, and this row has 3"):
        read(save("".join(LINES)), columns=["x", "class"])


@pytest.mark.parametrize("header", ["0,1,class", "2019,2020,class", "400.5,401.5,class"])
def test_columns_may_be_named_by_numbers(save, header):
    assert list(read(save(f"{header}\n0,1,a\n2.5,3,b\n"))) == header.split(",")


def test_a_repeated_header_is_skipped_among_text_in_a_large_file(save, small_blocks):
    assert read(save(("city,class\n" + "Oslo,no\n" * 100) * 3))["class"] == ["no"] * 300


@pytest.mark.parametrize("delimiter", ", \t")
def test_rs_row_names_are_a_column(save, delimiter):
    content = '"x","class"\n"7",1.5,"a"\n"3",2.5,"b"\n'.replace(",", delimiter)
    assert read(save(content)) == {"row name": [7, 3], "x": [1.5, 2.5], "class": ["a", "b"]}


def test_a_sheet_can_be_named_and_keeps_its_types(save):
    rows = [["x", "day", "ok", "class"], [1.234, date(2024, 1, 31), True, 1], ["12,5", None, False, 0]]
    assert read(save(xlsx(March=GRID, April=rows)), sheet="april", decimal=",") == {
        "x": [1.234, 12.5],
        "day": ["2024-01-31", None],
        "ok": ["true", "false"],
        "class": ["1", "0"],
    }


@pytest.mark.parametrize("form", ["lines", "array", "parquet"])
def test_nested_objects_become_columns_and_lists_are_skipped(save, form):
    rows = [{"x": {"a": 1.5, "b": {"c": "p"}}, "tags": [1], "class": "a"}, {"x": None, "class": "b"}]
    content = {"lines": "\n".join(map(json.dumps, rows)), "array": json.dumps(rows)}.get(form)
    with open_table(save(content or parquet(pa.Table.from_pylist(rows))), ["class"]) as table:
        assert plain(table.read()) == {"x.a": [1.5, None], "x.b.c": ["p", None], "class": ["a", "b"]}
        assert "'tags'" in table.notes[0]


def test_parquet_ids_bytes_and_categoricals_are_text(save):
    key = uuid.UUID(int=2**127)
    table = pa.Table.from_pandas(
        pd.DataFrame({"ward": pd.Categorical([7]), "raw": [b"a\xff"], "class": ["a"]})
    )
    table = table.append_column("id", pa.array([key.bytes], pa.uuid()))
    assert read(save(parquet(table))) == {"ward": ["7"], "raw": ["a\\xff"], "class": ["a"], "id": [str(key)]}


def test_a_dictionary_may_hold_numbers_or_intervals(save):
    bins = pa.DictionaryArray.from_arrays([0], [{"left": 1, "right": 5}])
    with open_table(
        save(feather({"bin": bins, "x": pa.array([1.234]).dictionary_encode()})), decimal=","
    ) as table:
        [batch] = table.batches({"bin": "text", "x": "number"})
    assert plain(batch) == {"bin": ["{'left': 1, 'right': 5}"], "x": [1.234]}


def test_a_folder_of_parts_is_read_in_order_with_its_partitions(tmp_path):
    parts = {
        "class=a/part.10": {"x": [2.5], "late": [1]},
        "class=a/part.2": {"x": [1]},
        "class=b/0": {"x": [3]},
    }
    for name, cells in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(parquet(cells))
    (tmp_path / "_SUCCESS").touch()
    assert read(tmp_path) == {"x": [1, 2.5, 3], "late": [None, 1, None], "class": ["a", "a", "b"]}
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(TableError, match="Delta Lake"):
        read(tmp_path)


def test_arff_values_and_weights_follow_weka(save):
    header = "@attribute c {'?', NA, 'a b', x, X} % {note}\n@attribute class {no yes}\n@data\n"
    rows = "'?',no,{2}\n?,yes % {9}\nNA,no, {0.5} % note\n{0 'a b', 1 yes}, {3}\n{}\n"
    with open_table(save(header + rows)) as table:
        assert plain(table.read()) == {
            "c": ["?", None, "NA", "a b", "?"],
            "class": ["no", "yes", "no", "yes", "no"],
            "instance_weight": [2, 1, 0.5, 3, 1],
        }
        assert "'x', 'X' of 'c' are taken as one" in table.notes[0]


def test_parquet_ids_that_became_floats_are_written_in_full(save):
    with open_table(save(parquet({"id": [20_000_001_100.0, 7.0, None, 0.5]}))) as table:
        assert plain(table.read("id")) == {"id": ["20000001100", "7", None, "0.5"]}


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_duration_is_a_number_of_days(save, unit):
    stay = pa.array([timedelta(hours=36), None], pa.duration(unit))
    assert read(save(parquet({"stay": stay, "class": ["a", "b"]})))["stay"] == [1.5, None]
