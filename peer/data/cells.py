"""What a cell's text means: a number however it is written, a missing value, or text."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.data.batch import Batch, Coded, Kind, Kinds, Origin, Parsed, TableError, code
from peer.schema.names import MISSING, MISSING_SPELLINGS

# As text these may be values, such as a colour "none" or the element "Na".
_NO_NUMBER = {*MISSING, "none", "-", ".", "n.a."}
_TRUTH = {"true": 1.0, "false": 0.0}


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_WRITTEN_WITH = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}
_NEGATIVE = re.compile(r"\((\d[^()]*)\)|(\d.*)-")  # as accountants write it
_WITH_UNIT = re.compile(r"[-+]?(?:[$€£¥] ?-?\d[\d.,]*|\d[\d.,]*(?: ?[$€£¥%°]\w?| [^\W\d]{1,4}))")
_BOUND = re.compile(r"(?:[<>]=?|[≤≥]) ?(.+)|(\d.*)\+")  # the limit of a measurement, or a capped age
_NOT_PLAIN = re.compile(r"[^0-9eE+\-.\n ]")


class Numeral(str):
    """The text of a cell that its format stores as a number. Its decimal mark is always a point."""


def as_text(value: object) -> str:
    """A typed cell, of JSON or a workbook, as a CSV file would have it."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return "true" if value else "false"
    return Numeral(value) if isinstance(value, int | float) else str(value)


def is_number(cell: str) -> bool:
    return bool(cell and _readings(cell, ".,"))


def text(cell: str) -> str | None:
    cell = cell.strip().strip("\0")
    return None if cell in MISSING_SPELLINGS else cell


def verbatim(cell: str) -> str | None:
    return cell.strip() or None


MEANING = {"text": text, "verbatim": verbatim}


def kind_of_label(classes: Iterable[str]) -> Kind:
    """A label "NA" is missing, unless there is such a class."""
    return "text" if MISSING_SPELLINGS.isdisjoint(classes) else "verbatim"


def _readings(cell: str, marks: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it makes sense with."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if cell[-1] in ")-" and (negative := _NEGATIVE.fullmatch(cell)):
        cell = "-" + (negative[1] or negative[2])
    return {m: float(cell.translate(_TO_PLAIN[m])) for m in marks if _WRITTEN_WITH[m].fullmatch(cell)}


def _unbounded(cell: str) -> str:
    """`<5` and `90+` as the numbers that they name."""
    return bound[1] or bound[2] if (bound := _BOUND.fullmatch(cell)) else cell


def number(cell: str, marks: str) -> float:
    """`marks` holds the decimal marks that the file may be using."""
    marks = "." if isinstance(cell, Numeral) else marks
    cell = text(cell) or ""
    if cell.casefold() in _NO_NUMBER:
        return math.nan
    if cell.casefold() in _TRUTH:
        return _TRUTH[cell.casefold()]
    values = sorted(set(_readings(_unbounded(cell), marks).values()))
    if len(values) == 1 and math.isfinite(values[0]):
        return values[0]
    if len(values) == 2:
        reason = f"could be {values[0]:g} or {values[1]:g}; say which with --decimal . or --decimal ,"
    elif values or cell.lstrip("+-").casefold() in ("inf", "infinity"):
        reason = "is not a finite number"
    elif is_number(_unbounded(cell)):
        reason = f"does not fit the file's decimal mark {marks!r}; fix it, or give --decimal"
    elif _WITH_UNIT.fullmatch(cell):
        reason = "is not a plain number; remove the unit"
    else:
        reason = "is not a number"
    raise ValueError(f"{cell[:60]!r} {reason}")


def decimal_marks(cells: Iterable[str | None], delimiter: str) -> str:
    """The decimal marks that a file may be using, judged by cells that can be read in one way only."""
    seen: set[str] = set()
    has_points = False
    for cell in cells:
        if cell and (("." in cell and "." not in seen) or ("," in cell and "," not in seen)):
            readings = _readings(_unbounded(cell), ".,")
            has_points |= "." in cell and bool(readings)
            if len(readings) == 1:
                seen.update(readings)
    if len(seen) == 1:
        return seen.pop()
    # Semicolons come from places that write 1.234 for a thousand and more.
    return "." if delimiter == "," or (has_points and delimiter != ";") else ".,"


def guess_kind(cells: Sequence[str | None]) -> Kind:
    """A column that is mostly numbers is numbers, so that its stray text is reported and not learned."""
    distinct = [cell for cell in set(cells) if cell is not None]
    if distinct and _plain(distinct, ".") is not None:
        return "number"
    counts = Counter(cell for cell in cells if cell and cell.casefold() not in _NO_NUMBER)
    read = _unbounded if any(map(is_number, counts)) else str  # bounds alone are bands, such as <30 and >30
    words = {c: n for c, n in counts.items() if not (is_number(read(c)) or _WITH_UNIT.fullmatch(c))}
    if 2 * sum(words.values()) >= counts.total():
        return "text"
    # A few codes that keep coming back, such as 1, 2, 3, 4+ or "36 mo" and "60 mo", are a category.
    coded = sum(n for cell, n in counts.items() if not _readings(cell, ".,")) > 1
    return "text" if coded and len(counts) <= min(12, counts.total() / 4) else "number"


def _plain(cells: Sequence[str], marks: str) -> NDArray[np.float64] | None:
    """The quick way, for a column with nothing unusual in it."""
    joined = "\n".join(cells)
    if marks != ".":
        if "." in joined or (marks != "," and "," in joined):
            return None
        joined = joined.replace(",", ".")
    if not _NOT_PLAIN.search(joined):
        with suppress(ValueError):
            parts = joined.split("\n")
            values = np.fromiter(map(float, parts if all(parts) else [p or "nan" for p in parts]), float)
            if len(values) == len(cells) and not np.isinf(values).any():
                return values
    return None


def numbers(cells: Sequence[str], marks: str) -> tuple[NDArray[np.float64], dict[int, str]]:
    """A column's values, and the reason for each cell that has none."""
    if (values := _plain(cells, marks)) is not None:
        return values, {}
    meanings, reasons = {}, {}
    for cell in set(cells):
        try:
            meanings[cell] = number(cell, marks)
        except ValueError as error:
            meanings[cell], reasons[cell] = math.nan, str(error)
    values = np.fromiter(map(meanings.__getitem__, cells), float, len(cells))
    return values, {row: reasons[cell] for row, cell in enumerate(cells) if cell in reasons}


def convert(
    origin: Origin,
    cells: Mapping[str, Sequence[str] | NDArray[Any] | Coded],
    lines: Sequence[int] | NDArray[np.int64],
    kinds: Kinds,
    marks: str,
    errors: dict[int, TableError] | None = None,
) -> Parsed:
    """Type each column of text; an array is taken as typed. Rows with a bad cell join the `errors`."""
    errors = errors or {}
    columns: dict[str, NDArray[Any] | Coded] = {}
    for name, kind in kinds.items():
        column = cells[name]
        if isinstance(column, np.ndarray | Coded):
            columns[name] = column
        elif kind != "number":
            columns[name] = code(column, MEANING[kind])
        else:
            columns[name], reasons = numbers(column, marks)
            for row, reason in reasons.items():
                errors.setdefault(int(lines[row]), origin.error(int(lines[row]), reason, name))
    batch = Batch.of(origin, columns, np.asarray(lines, np.int64))
    return (batch[~np.isin(batch.lines, list(errors))] if errors else batch), errors
