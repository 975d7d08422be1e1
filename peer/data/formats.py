"""Tell a file's format by its content, and open it with that format's reader."""

import io
import os
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack

from peer.data import arff, jsonfile, packed
from peer.data.batch import Hints, Origin, Source, TableError
from peer.data.delimited import open_delimited
from peer.data.text import Text

MAX_LAYERS = 2  # of compression, such as a .csv.gz in a zip archive

_ZIP, _OLD_WORKBOOK = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_PARQUET, _FEATHER = b"PAR1\x15", b"ARROW1\0\0"

# Formats that are not read, by how they start.
_OTHER_FORMATS = {
    "an SQLite database": rb"SQLite format 3\0",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a NumPy array": rb"\x93NUMPY",
    "an HDF5 file": rb"\x89HDF",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an R data file": rb"RD[XA][23]\n|X\n\0\0",
    "an SPSS file": rb"\$FL[23]@",
    "a Stata file": rb"<stata_dta>",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\0-\x08\x11]",
    "an Arrow stream": rb"\xff\xff\xff\xff",
    "a Feather file of version 1": rb"FEA1\0",
    "a PDF document": rb"%PDF-",
    "a tar archive": rb"(?s).{257}ustar[\0 ]",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a Git LFS pointer to a file": rb"version https://git-lfs",
    "XML or HTML": rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)\b",
    "in the LIBSVM format": rb"(#.*\n)*[-+\d.,]+( qid:\d+)?([ \t]+\d+:[-+\d.eE]+)+ *([\r\n#]|\d*:?\Z)",
    "a Markdown table": rb"\s*\|.*\n\|[-:| ]+\r?\n",
}
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")


def open_source(path: str | os.PathLike[str], hints: Hints, files: ExitStack) -> Source:
    """Whatever is opened is left in `files` to be closed."""
    name = "stdin" if path == "-" else os.fspath(path)
    if path != "-" and os.path.isdir(path):
        from peer.data.columnar import open_parts

        return _self_describing(open_parts(name), hints)
    try:
        file = files.enter_context(open(os.dup(sys.stdin.fileno()) if path == "-" else path, "rb"))  # noqa: SIM115
    except OSError as error:
        raise TableError(f"{name}: {error.strerror}") from None
    for _ in range(MAX_LAYERS + 1):
        start = file.peek(512)[:512]
        if start.startswith((*_ZIP, _OLD_WORKBOOK, _PARQUET, _FEATHER)):
            file = _on_disk(file, files)
        if compression := packed.COMPRESSION.match(start):
            file = packed.decompress(file, name, str(compression.lastgroup))
        elif not start.startswith(_ZIP):
            return _open_unpacked(file, name, start, hints)
        elif _WORKBOOK_PARTS.isdisjoint((archive := packed.open_archive(file, name)).namelist()):
            file = packed.only_member(archive, file, name)
        else:
            return _open_workbook(file, name, packed.unpacked_size(archive), hints)
    raise TableError(
        f"{name} is packed more than {MAX_LAYERS} times over, which is the limit; unpack it first"
    )


def _on_disk(file: io.BufferedReader, files: ExitStack) -> io.BufferedReader:
    """For a format whose index is at its end: a pipe or unpacked data is copied to a temporary file."""
    if file.seekable() and isinstance(file.raw, io.FileIO):
        return file
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        return files.enter_context(open(os.dup(copy.fileno()), "rb"))


def _open_workbook(file: io.BufferedReader, name: str, size: int, hints: Hints) -> Source:
    from peer.data.workbook import open_workbook

    return open_workbook(file, name, size, hints)


def _open_unpacked(file: io.BufferedReader, name: str, start: bytes, hints: Hints) -> Source:
    if start.startswith(_OLD_WORKBOOK):
        return _open_workbook(file, name, os.fstat(file.fileno()).st_size, hints)
    if hints.sheet is not None:
        raise TableError(f"{name} is not a workbook; leave out --sheet")
    if start.startswith((_PARQUET, _FEATHER)):
        from peer.data.columnar import open_feather, open_parquet

        return _self_describing(
            (open_parquet if start.startswith(_PARQUET) else open_feather)(file, name), hints
        )
    _refuse_other_formats(name, start, hints)
    origin = Origin(name)
    text = Text(file, origin, hints.encoding)
    if not text.head.strip():
        raise TableError(f"{name} is empty")
    if jsonfile.STARTS.match(text.head):
        return _self_describing(jsonfile.open_json(text, origin, hints), hints)
    if arff.STARTS.match(text.head):
        return _self_describing(arff.open_arff(text, origin), hints)
    return open_delimited(text, origin, hints)


def _refuse_other_formats(name: str, start: bytes, hints: Hints) -> None:
    kind = next((kind for kind, pattern in _OTHER_FORMATS.items() if re.match(pattern, start)), None)
    # UTF-16 has control bytes too, and starts with a byte-order mark.
    if not (kind or hints.encoding or start.startswith((b"\xff\xfe", b"\xfe\xff"))) and _CONTROL.search(
        start
    ):
        kind = "in a binary format"
    if kind:
        raise TableError(f"{name} is {kind}, which driftpeer does not read; save the table as CSV or Parquet")


def _self_describing(source: Source, hints: Hints) -> Source:
    if hints.columns:
        raise TableError(f"{source.origin.file} names its own columns; leave out --columns")
    return source
