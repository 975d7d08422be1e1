"""When two spellings name the same column, class or category."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
MISSING_SPELLINGS = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
)
# The same, folded: a category that is sent as JSON must mean what it means in a file.
MISSING = tuple(sorted({spelling.casefold() for spelling in MISSING_SPELLINGS}))

_WRITTEN_AS_FLOAT = re.compile(r"[+-]?\d{1,15}(\.\d*|,0{1,2})(e[+-]?\d{1,2})?", re.IGNORECASE)
_FULL_STOP = re.compile(r"(?<=[^.\s])\.\Z")
_SIGNED = re.compile(r"[+\u2212]\d+(\.\d+)?")
_AS_DIGIT = {"true": "1", "false": "0"}


def spell(value: object) -> str:
    """A value as tidy text: no stray spaces, and a whole number without its point."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    if _WRITTEN_AS_FLOAT.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return str(int(number))
    return text


def fold_case(value: object) -> str:
    """A value without regard to letter case, spaces or Unicode form."""
    return unicodedata.normalize("NFKC", spell(value)).casefold()


def fold(value: object) -> str:
    """The key that all spellings of a value share: also `low` and `low.`, or `1`, `+1` and `true`."""
    key = _FULL_STOP.sub("", fold_case(value))
    if _SIGNED.fullmatch(key):
        return spell(key.removeprefix("+").replace("\u2212", "-"))
    return _AS_DIGIT.get(key, key)


def is_yes_and_no(values: Collection[str]) -> bool:
    return len(values) == 2 and {TRUTH.get(fold(value)) for value in values} == {True, False}


class Spellings(dict[str, T]):
    """What some names stand for, in any spelling. `low` and `low.` are one name, unless both are given."""

    def __init__(self, names: Iterable[str], meanings: Iterable[T]) -> None:
        pairs = list(zip(names, meanings, strict=True))
        super().__init__((key(name), meaning) for key in (fold, fold_case) for name, meaning in pairs)

    @classmethod
    def of_classes(cls, names: Collection[str], meanings: Iterable[T]) -> "Spellings[T]":
        """Where the only two are a yes and a no, `Y`, `1` and `true` are spellings too."""
        spellings = cls(names, meanings)
        if is_yes_and_no(names):
            by_truth = {TRUTH[fold(name)]: spellings[fold(name)] for name in names}
            spellings.update((word, by_truth[truth]) for word, truth in TRUTH.items())
        return spellings

    def find(self, spelling: object) -> T | None:
        return self[key] if (key := fold_case(spelling)) in self else self.get(fold(spelling))


def unpadded(key: str) -> str:
    """A code such as the postcode 01067 loses its zeros wherever it is taken for a number."""
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def twins(values: Iterable[str]) -> list[str]:
    """The first two of `values` that are written differently and fold together; none if there are none."""
    first: dict[str, str] = {}
    for value in values:
        if (earlier := first.setdefault(fold(value), value)) != value:
            return [earlier, value]
    return []


def show(value: object) -> str:
    """A user's value, short and escaped, for a message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def listing(values: Iterable[str], most: int = 8) -> str:
    values = list(values)
    shown = ", ".join(map(show, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most} more"


def suggest(name: str, known: Iterable[str], lead: str = "there are") -> str:
    """The end of a message about an unknown `name`."""
    known = list(known)
    close = difflib.get_close_matches(name[:100], known[:2000], n=1)
    return f"did you mean {show(close[0])}?" if close else f"{lead} {listing(known)}"


def match_columns(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """How `names` spells each of the `wanted` columns."""
    names, wanted = list(names), list(wanted)
    if set(names).issuperset(wanted):
        return wanted
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(fold(name), []).append(name)
    found = []
    for name in wanted:
        matches = spellings.get(fold(name), [])
        if not matches:
            others = set(wanted)
            spare = [str(other) for other in names if other not in others] or list(map(str, names))
            lead = "there are" if len(spare) == len(names) else "the unused ones are"
            raise ValueError(f"no column is named {show(name)}; {suggest(name, spare, lead)}")
        if len(matches) > 1:
            matches = [match for match in matches if fold_case(match) == fold_case(name)] or matches
        if len(matches) > 1:
            raise ValueError(f"the columns {listing(matches)} could each be {show(name)}; rename one")
        found.append(matches[0])
    return found


def meanings(names: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """For each of `names` that is a spelling of a `known` name, that name."""
    if set(known).issuperset(names := list(names)):
        return {name: name for name in names}
    spellings = Spellings(known, known)
    return {name: meant for name in names if (meant := spellings.find(name)) is not None}


def lacking_columns(names: Iterable[str], wanted: Iterable[str], known: Iterable[str] = ()) -> list[str]:
    """The `wanted` columns that `names` lacks. Raises if they are most, or if one seems to be misspelt.

    A name that is `known` is no misspelling of another.
    """
    names, wanted = list(names), list(wanted)
    meant = meanings(names, [*known, *wanted])
    present = set(meant.values())
    lacking = [name for name in wanted if name not in present]
    if 2 * len(lacking) > len(wanted):
        match_columns(names, wanted)
    unknown = {fold(name): name for name in names if name not in meant}
    for name in lacking[:200]:
        if close := difflib.get_close_matches(fold(name)[:100], list(unknown)[:2000], n=1):
            raise ValueError(f"no column is named {show(name)}; did you mean {show(unknown[close[0]])}?")
    return lacking


def find_column(names: Iterable[str], wanted: str) -> str:
    return match_columns(names, [wanted])[0]
