"""ARFF, the format of Weka and MOA, dense or sparse."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from peer.data.batch import Batch, Coded, Kind, Kinds, Origin, Parsed, Source, TableError, code
from peer.data.delimited import Delimited
from peer.data.grid import Record
from peer.data.layout import distinct_names
from peer.data.text import Block, Text
from peer.schema.names import MISSING_SPELLINGS, fold, listing, show, twins

WEIGHT = "instance_weight"  # the column for the weight that may follow a row, as in `1.5, low, {2}`

STARTS = re.compile(r"(?i)(?:\s*+%.*+)*+\s*+@(?:relation|attribute)\b")
_DATA = re.compile(r"(?im)^[ \t]*@data[ \t]*(?:%.*)?$")
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_CELL = re.compile(rf"(?:^|,)((?:{_QUOTED}|[^,])*+)")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r"(?m)(?<=[,}\t ])\{[ \t]*+([-+.\deE]++)[ \t]*+\}[ \t]*+(?:%.*)?$")
_UNUSUAL = re.compile("['\"%{\t]")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_QUOTED_QUERY = "'?'"  # a value, where a bare ? is missing; it keeps its quotes until the two are told apart


class Attribute(NamedTuple):
    name: str
    kind: Kind
    values: list[str]  # of a nominal one

    @property
    def omitted(self) -> str:
        """What a sparse row means by leaving it out."""
        return _marked(self.values[0]) if self.values else "0" if self.kind == "number" else ""


class Arff(Delimited):
    def __init__(self, origin: Origin, attributes: list[Attribute], weighted: bool) -> None:
        super().__init__(origin, [one.name for one in attributes] + [WEIGHT] * weighted, [], ",")
        self._weighted = weighted
        self._omitted = [one.omitted for one in attributes]
        self.values = {one.name: one.values for one in attributes if one.values}
        self._keys = {name: set(map(fold, values)) for name, values in self.values.items()}

    def parse(self, block: Block, kinds: Kinds, marks: str) -> Parsed:
        verbatim: Kinds = {name: "number" if kind == "number" else "verbatim" for name, kind in kinds.items()}
        batch, errors = super().parse(block, verbatim, marks)
        columns: dict[str, Any] = dict(batch.columns)
        for name, (codes, cells) in batch.codings.items():
            recoded, values = code([*cells, "?"], partial(self._meaning, name))
            columns[name] = Coded(recoded[codes], values)
            for at, value in enumerate(values) if name in self._keys else ():
                if fold(value) not in self._keys[name]:
                    reason = f"{show(value)} is not among the declared values {listing(self.values[name])}"
                    for line in batch.lines[columns[name].codes == at].tolist():
                        errors.setdefault(line, self.origin.error(line, reason, name))
        batch = Batch.of(self.origin, columns, batch.lines)
        return (batch[~np.isin(batch.lines, list(errors))] if errors else batch), errors

    def _meaning(self, name: str, cell: str) -> str | None:
        """Only a bare ? is missing for certain: `NA` is a value where the header declares it."""
        if cell == _QUOTED_QUERY:
            return "?" if name not in self._keys or "?" in self._keys[name] else None
        if cell in MISSING_SPELLINGS and (cell == "?" or cell not in self.values.get(name, ())):
            return None
        return cell

    def suits_arrow(self, text: str) -> bool:
        return not self._weighted and not any(character in text for character in "'\"%{\t")

    def records(self, block: Block, errors: dict[int, TableError]) -> Iterator[Record]:
        width = len(self._omitted)
        for number, line in enumerate(map(str.strip, block.text.split("\n")), block.first):
            weight = "1"
            if _UNUSUAL.search(line):
                line = _uncommented(line)
                if found := _WEIGHT.search(line):
                    line, weight = line[: found.start()].rstrip(", \t"), found[1]
                row = self._sparse(line) if line.startswith("{") else _split(line, width)
            elif len(row := line.split(",")) < width:
                row = _split(line, width)
            if row is None:
                errors[number] = self.origin.error(number, "a sparse row must read {index value, ...}")
            elif line:
                yield number, [*row[:width], weight, *row[width:]] if self._weighted else row

    def _sparse(self, line: str) -> list[str] | None:
        row = self._omitted.copy()
        words = _WORD.findall(line[1 : line.rfind("}")])
        if "}" not in line or len(words) % 2:
            return None
        for index, value in zip(words[::2], words[1::2], strict=True):
            if not (index.isdecimal() and len(index) < 9 and int(index) < len(row)):
                return None
            row[int(index)] = _cell(value)
        return row


def open_arff(text: Text, origin: Origin) -> Source:
    while not (data := _DATA.search(text.head)):
        if not text.more():
            raise TableError(f"{origin.file}: the ARFF header has no @data line")
    header = text.head[: data.end()].split("\n")
    attributes = [_attribute(found[1], found[2], origin) for found in map(_ATTRIBUTE.match, header) if found]
    if not attributes:
        raise TableError(f"{origin.file}: the ARFF header has no @attribute line")
    declared: dict[str, Kind] = {one.name: one.kind for one in attributes}
    weighted = WEIGHT not in declared and bool(_WEIGHT.search(text.head, data.end()))
    parser = Arff(origin, attributes, weighted)
    names = distinct_names(parser.names, origin, len(header))
    return Source(
        origin,
        names,
        partial(text.line_blocks, len(header), len(names)),
        parser.parse,
        text.fraction,
        declared=declared | ({WEIGHT: "number"} if weighted else {}),
        notes=[
            f"{origin.file}: the values {listing(alike)} of {show(one.name)} are taken as one"
            for one in attributes
            if (alike := twins(one.values))
        ],
        values=parser.values,
        unended=text.unended,
    )


def _attribute(name: str, kind: str, origin: Origin) -> Attribute:
    name, kind = _unquote(name), _uncommented(kind)
    if kind.lower().startswith("relational"):
        raise TableError(f"{origin.file}: attribute {name!r} is relational, which is not a plain column")
    if kind.startswith("{"):
        listed = kind[1 : kind.rfind("}")]
        values = map(_unquote, (_CELL if "," in listed else _WORD).findall(listed))
        return Attribute(name, "text", list(filter(None, values)))
    return Attribute(
        name, "number" if kind.lower().startswith(("numeric", "real", "integer")) else "text", []
    )


def _uncommented(line: str) -> str:
    kept = _BEFORE_COMMENT.match(line) if "%" in line else None
    return kept[0].rstrip() if kept else line


def _split(line: str, width: int) -> list[str]:
    """Weka splits at commas, tabs and spaces. Other writers leave spaces unquoted, so commas come first."""
    cells = _CELL.findall(line)
    if len(cells) < width and len(words := _WORD.findall(line)) == width:
        cells = words
    return list(map(_cell, cells))


def _cell(written: str) -> str:
    return "?" if written.strip() == "?" else _marked(_unquote(written))


def _marked(value: str) -> str:
    return _QUOTED_QUERY if value == "?" else value


def _unquote(cell: str) -> str:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(['\"\\%nrt])", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])
    return cell
