"""A small table, and helpers to write and read it."""

import pyarrow as pa
import pyarrow.parquet

from peer.data.table import open_table

CLEAN = "price,city,class\n1234.5,Köln,yes\n-0.25,,no\n,Oslo,no\n"
CELLS = {"price": [1234.5, -0.25, None], "city": ["Köln", None, "Oslo"], "class": ["yes", "no", "no"]}
ARFF = """% made up
@RELATION shop
@attribute price REAL
@attribute 'city' {Oslo, 'Köln'}
@attribute class {no,yes}
@DATA
"""


def parquet(cells, **options):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(cells), sink, **options)
    return sink.getvalue().to_pybytes()


def plain(batch):
    return {name: [None if c != c else c for c in cells.tolist()] for name, cells in batch.columns.items()}


def read(path, **options):
    with open_table(path, ["class"], **options) as table:
        return plain(table.read("class"))
