"""Decide a schema from a sample of rows."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.schema.columns import MAX_CLASSES, Column, Schema, Target
from peer.schema.frames import as_cells, as_declared, is_missing
from peer.schema.names import TRUTH, find_column, fold, listing, match_columns, show, spell
from peer.schema.times import to_seconds

ROLES = {
    "id": "the row's id, by which it is replaced or forgotten",
    "time": "when the row happened",
    "weight": "how many rows it counts for",
}
MAX_VALUES = 50  # a category's commonest values get a feature each
WIDE_BUCKETS = 16  # for a category that has many more
WILD = 1000.0  # a number this many typical deviations from the median has no say in the scale
UNIX_TIMES = (946_684_800, 2_208_988_800)  # seconds, from 2000 to 2040
HOUR, DECADE = 3600, 315_576_000  # seconds: the spans that tell times from other large numbers
# A spreadsheet writes a date as the number of days since 30 December 1899.
RECENT_DAYS = (36_526, 51_136)  # from 2000 to 2040
ANY_DAYS = (7_306, 73_051)  # from 1920 to 2100

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z](Id|ID)")
_SERIAL_NAME = re.compile(r"(?i:.*[\W_](no|nr|num|number)\.?|.*nummer|.+#)|.*[a-z](No|Nr|Number)")
_POSTCODE_NAME = re.compile(r"(?i)(.*[\W_])?(zip|(zip|post|postal)[\W_]?code|plz|postleitzahl)")
_TIME_NAME = re.compile(r"(?i:.*(time|date|datum|stamp|epoch).*|(.*[\W_])?(ts|at|day|created))|.*[a-z]At")
_DATE_NAME = re.compile(r"(?i:(.*[\W_])?(date|dob|birthda(te|y))([\W_].*)?|.*datum)|.*[a-z]Date")
_COUNTER_NAME = re.compile(r"(?i)index|level_0|row|no\.?|nr\.?|#|column 1|\.\.\.1")
_INDEX_NAME = re.compile(r"(?i)unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|row[\W_]?names?")
_WEIGHT_NAME = re.compile(
    r"(?i)[\W_]*(sample|sampling|instance|row|case|obs|observation|example|survey)[\W_]?(weights?|wgt|wt)[\W_]*"
)
_DATE = re.compile(
    r"(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ](\d\d|\d{4}))([ t,].*)?"
)


def infer_schema(columns: Mapping[str, Any], label: str, **choices: Any) -> Schema:
    """A schema for a table given as one array per column. `choices` are those of `decide`."""
    return decide(columns, label, **choices)[0]


def decide(
    columns: Mapping[str, Any],
    label: str,
    *,
    classes: Iterable[object] | None = None,
    ignore: Iterable[str] = (),
    categories: Iterable[str] = (),
    numbers: Iterable[str] = (),
    declared: Mapping[str, Sequence[str]] | None = None,
    roles: Mapping[str, Any] | None = None,
    target: bool = False,
) -> tuple[Schema, dict[str, str]]:
    """The schema, and why each ignored column is ignored. `classes` defaults to the sample's labels.

    `declared` holds the values that a file's header lists for its categories, which the sample may lack.
    `roles` names the column for "id", "time" or "weight". With `target`, the label is a number.
    """
    label = find_column(columns, label)
    reasons = dict.fromkeys(match_columns(columns, ignore), "as asked")
    roles = {role: find_column(columns, name) for role, name in (roles or {}).items()}
    reasons |= {name: ROLES[role] for role, name in roles.items()}
    if "time" in roles:
        _check_times(roles["time"], as_cells(columns[roles["time"]]))
    categories, numbers = set(match_columns(columns, categories)), set(match_columns(columns, numbers))
    kept = []
    for name, given in columns.items():
        if name == label or name in reasons:
            continue
        cells = as_cells(given) if name in numbers else as_declared(given)
        if name in categories:
            decision: Column | str = _category(name, _count(cells.tolist()))
        elif name in numbers:
            decision = _number(name, cells.astype(float))
        else:
            decision = _guess(name, cells, alone=len(columns) == 2)
        if isinstance(decision, Column):
            if declared and name in declared:
                decision = _with_declared(decision, cells, declared[name])
            kept.append(decision)
        else:
            reasons[name] = decision
    if not kept:
        why = "".join(f"; {show(name)} is ignored ({reason})" for name, reason in list(reasons.items())[:5])
        raise ValueError(f"no column is left to learn from{why}")
    if target:
        measured = _number(label, as_cells(columns[label]).astype(float))
        scaling = Target(measured.center, measured.scale)
        return Schema(label, (), tuple(kept), tuple(reasons), **roles, target=scaling), reasons
    found = infer_classes(as_cells(columns[label]).tolist() if classes is None else classes)
    if len(found) < 2:
        held = f"only {show(found[0])}" if found else "no labels"
        raise ValueError(f"column {show(label)} holds {held}, and a classifier needs two classes or more")
    if len(found) > MAX_CLASSES:
        raise ValueError(f"column {show(label)} holds over {MAX_CLASSES} classes ({listing(found, 4)})")
    return Schema(label, found, tuple(kept), tuple(reasons), **roles), reasons


def _check_times(name: str, cells: NDArray[Any]) -> None:
    try:
        for cell in dict.fromkeys(cells.tolist()):
            to_seconds(cell)
    except ValueError as error:
        raise ValueError(f"column {show(name)}: {error}") from None


def infer_classes(labels: Iterable[object]) -> tuple[str, ...]:
    """Distinct labels, each in its commonest spelling, in order. A Counter's counts are honoured."""
    return _in_order(_count(labels))


def _count(cells: Iterable[object]) -> Counter[str]:
    """Counts of the cells that are not missing, under the commonest spelling of each."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for cell, count in Counter(cells).most_common():
        value = cell.item() if isinstance(cell, np.generic) else cell
        if not is_missing(value) and (key := fold(value)):
            counts[spellings.setdefault(key, spell(value))] += count
    return counts


def _in_order(values: Iterable[str]) -> tuple[str, ...]:
    """Whole numbers by size, then text by alphabet: the order of rows has no say."""
    return tuple(
        sorted(values, key=lambda v: (0, int(v), v) if re.fullmatch(r"-?\d{1,18}", v) else (1, 0, fold(v)))
    )


def _guess(name: str, cells: NDArray[Any], alone: bool) -> Column | str:
    """A column, or the reason to ignore it."""
    if _WEIGHT_NAME.fullmatch(name):
        return "row weights, which count only with --weight"
    if _INDEX_NAME.fullmatch(name):
        return "a data frame's index"
    if cells.dtype.kind in "mM":
        return "dates"
    if cells.dtype.kind == "O" and {type(cell) for cell in cells.tolist()} - {type(None)} <= {int, float}:
        cells = cells.astype(float)
    if cells.dtype.kind not in "fiu":
        return _guess_text(name, _count(cells.tolist()))
    if len(cells) >= 20 and _only_0_and_1(cells) and not _ID_NAME.fullmatch(name):
        return Column(name, "number")  # at once, since tables of such columns are wide
    values = cells[np.isfinite(cells)].astype(float)
    if not len(values):
        return "empty"
    if not alone and (_is_time(name, values) or _is_day_number(name, values)):
        return "times or dates, written as numbers"
    if not alone and (values == np.round(values)).all():
        if _POSTCODE_NAME.fullmatch(name):
            return _category(name, _count(values.tolist()))
        if _SERIAL_NAME.fullmatch(name) and len(np.unique(values)) >= max(20, 0.9 * len(values)):
            return "an id"
        if _ID_NAME.fullmatch(name):
            counts = _count(values.tolist())
            return _category(name, counts) if len(counts) <= min(MAX_VALUES, len(values) / 2) else "an id"
        if _is_row_number(name, values):
            return "a row number"
    return _number(name, values)


def _is_row_number(name: str, values: NDArray[np.float64]) -> bool:
    """Numbers that count up. Under an index's name they may also be filtered or shuffled."""
    named = bool(_COUNTER_NAME.fullmatch(name))
    if len(values) < (2 if named else 20):
        return False
    return bool((np.diff(values[:200]) == 1).all()) or (named and len(np.unique(values)) >= 0.9 * len(values))


def _is_day_number(name: str, values: NDArray[np.float64]) -> bool:
    """A spreadsheet's dates. Amounts lie in this range too, so the name or the order must say so as well."""
    values = values[values > 0]
    if not len(values):
        return False
    first, last = ANY_DAYS if _DATE_NAME.fullmatch(name) else RECENT_DAYS
    if values.min() < first or values.max() > last:
        return False
    if _DATE_NAME.fullmatch(name) or _TIME_NAME.fullmatch(name):
        return True
    steps = np.diff(values)
    return bool(len(values) >= 20 and steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _is_time(name: str, values: NDArray[np.float64]) -> bool:
    """Unix times, or dates like 20240131. Every later row lies beyond them, so a weight would mislead."""
    if values.max() < 19_000_101:
        return False
    values = values[values > 0]  # 0 and -1 stand for "never"
    low, high = values.min(), values.max()
    named, many = bool(_TIME_NAME.fullmatch(name)), len(values) >= 20 and low < high
    for unit in (1, 1e3, 1e6, 1e9):
        if UNIX_TIMES[0] <= low / unit and high / unit <= UNIX_TIMES[1]:
            return named or (many and HOUR <= (high - low) / unit < DECADE)
    if not (low >= 19_000_101 and high <= 21_001_231 and (named or many)):
        return False
    month, day = np.divmod(values % 10_000, 100)
    return bool(np.isin(month, range(1, 13)).all() and np.isin(day, range(1, 32)).all())


def _guess_text(name: str, counts: Counter[str]) -> Column | str:
    if not counts:
        return "empty"
    if all(fold(value) in TRUTH for value in counts) and (len(counts) > 1 or len(next(iter(counts))) > 1):
        # A lone "F" or "N" is as likely to be a sex or a direction, so it stays a category.
        truths = {TRUTH[fold(value)] for value in counts}
        if len(counts) == 1 or len(truths) == 2:
            return Column(name, "boolean")
    if all(_DATE.fullmatch(value) for value in counts):
        return "dates"
    mostly_distinct = len(counts) > counts.total() / 2
    if _ID_NAME.fullmatch(name) and (mostly_distinct or len(counts) > MAX_VALUES):
        return "an id"
    if len(counts) >= 10 and len(counts) > 0.8 * counts.total():
        return "an id or free text: its values hardly repeat"
    return _category(name, counts)


def _with_declared(column: Column, cells: NDArray[Any], values: Sequence[str]) -> Column:
    if column.kind == "number" or (column.kind == "boolean" and all(fold(v) in TRUTH for v in values)):
        return column
    return _category(column.name, _count([*values, *values, *cells.tolist()]))  # twice, so each is listed


def _category(name: str, counts: Counter[str]) -> Column:
    # A value that comes once in many rows teaches nothing, and may name a person in a file that is shared.
    least = 2 if counts.total() >= 100 else 1
    repeated = [value for value, count in counts.items() if count >= least]
    values = _in_order(sorted(repeated, key=lambda value: (-counts[value], value))[:MAX_VALUES])
    if len(counts) - len(values) > WIDE_BUCKETS:
        return Column(name, "category", values=values, buckets=WIDE_BUCKETS)
    return Column(name, "category", values=values)


def _number(name: str, values: NDArray[np.float64]) -> Column:
    values = np.clip(values[np.isfinite(values)], -1e150, 1e150)  # so that squares stay finite
    if _only_0_and_1(values):
        return Column(name, "number")
    deviations = np.abs(values - _quantile(values, 0.5))
    if deviations.any():
        values = values[deviations <= WILD * _quantile(deviations[deviations > 0], 0.75)]
    center, scale = float(values.mean()), float(values.std())
    if scale <= 1e-12 * abs(center) or scale < 1e-150:
        scale = abs(center) if abs(center) > 1e-150 else 1.0
    # Rounded to a thousandth of the scale, which keeps cluster.toml readable.
    digits = 3 - int(np.floor(np.log10(scale)))
    return Column(name, "number", round(center, digits) + 0.0, round(scale, digits))


def _only_0_and_1(values: NDArray[Any]) -> bool:
    return np.count_nonzero(values == 1) == np.count_nonzero(values != 0)


def _quantile(values: NDArray[np.float64], share: float) -> float:
    at = int(share * (len(values) - 1))
    return np.partition(values, at)[at]  # np.quantile has an overhead that adds up over many columns
