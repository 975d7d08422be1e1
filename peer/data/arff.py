"""ARFF, the format of Weka and MOA, dense or sparse."""

import re
from collections.abc import Iterator
from functools import partial

from peer.data.batch import Kind, Origin, Source, TableError
from peer.data.delimited import Delimited, Record
from peer.data.layout import distinct_names
from peer.data.text import Block, Text

STARTS = re.compile(r"(?i)(?:\s*+%.*+)*+\s*+@(?:relation|attribute)\b")
_DATA = re.compile(r"(?im)^[ \t]*@data[ \t]*(?:%.*)?$")
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_CELL = re.compile(rf"(?:^|,)((?:{_QUOTED}|[^,%])*+)(?:%.*)?")
_UNUSUAL = re.compile("['\"%{]")


class Arff(Delimited):
    def __init__(self, origin: Origin, names: list[str], omitted: list[str]) -> None:
        super().__init__(origin, names, ",")
        self._omitted = omitted  # what a sparse row means by leaving each cell out

    def suits_arrow(self, text: str) -> bool:
        return not any(character in text for character in "'\"%{")

    def records(self, block: Block, errors: dict[int, TableError]) -> Iterator[Record]:
        for number, line in enumerate(map(str.strip, block.text.split("\n")), block.first):
            if not _UNUSUAL.search(line):
                yield number, line.split(",")
            elif not line.startswith("{"):
                yield number, list(map(_unquote, _CELL.findall(line)))
            elif (row := self._sparse(line)) is not None:
                yield number, row
            else:
                errors[number] = self.origin.error(number, "a sparse row must read {index value, ...}")

    def _sparse(self, line: str) -> list[str] | None:
        row = self._omitted.copy()
        if "}" not in line:
            return None
        for entry in filter(str.strip, _CELL.findall(line[1 : line.rfind("}")])):
            index, *value = entry.split(None, 1)
            if not (value and index.isdecimal() and len(index) < 9 and int(index) < len(row)):
                return None
            row[int(index)] = _unquote(value[0])
        return row


def open_arff(text: Text, origin: Origin) -> Source:
    while not (data := _DATA.search(text.head)):
        if not text.more():
            raise TableError(f"{origin.file}: the ARFF header has no @data line")
    header = text.head[: data.end()].split("\n")
    names = []
    declared: dict[str, Kind] = {}
    omitted = []
    for attribute in filter(None, map(_ATTRIBUTE.match, header)):
        name, kind = _unquote(attribute[1]), attribute[2]
        if kind.lower().startswith("relational"):
            raise TableError(f"{origin.file}: attribute {name!r} is relational, which is not a plain column")
        names.append(name)
        declared[name] = "number" if kind.lower().startswith(("numeric", "real", "integer")) else "text"
        values = _CELL.findall(kind[1 : kind.rfind("}")]) if kind.startswith("{") else None
        omitted.append(_unquote(values[0]) if values else "0" if declared[name] == "number" else "")
    if not names:
        raise TableError(f"{origin.file}: the ARFF header has no @attribute line")
    parser = Arff(origin, distinct_names(names, origin, len(header)), omitted)
    blocks = partial(text.line_blocks, len(header), len(names))
    return Source(origin, names, blocks, parser.parse, text.fraction, declared=declared)


def _unquote(cell: str) -> str:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(['\"\\%])", r"\1", cell[1:-1])
    return cell
