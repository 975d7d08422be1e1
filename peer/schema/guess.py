"""What a column holds, judged by its name and its cells: a kind, or a reason not to learn from it."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peer.schema.columns import Kind
from peer.schema.names import TRUTH, fold
from peer.schema.profile import Hint, Reason
from peer.schema.times import ANY_DAYS, RECENT_DAYS

FEW_IDS = 50  # a column that is named like an id, and has no more values, is a category
ID_DIGITS = 6  # at least, in a number that looks like an id
ROWS_PER_ID = 5  # at most, on average: a patient or a customer may come back
UNIX_TIMES = (946_684_800, 2_208_988_800)  # seconds, from 2000 to 2040
HOUR, DECADE = 3600, 315_576_000  # seconds: the spans that tell times from other large numbers

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z](Id|ID)")
_PERSONAL_ID_NAME = re.compile(r"(?i)(.*[\W_])?(mrn|ssn|iban)")  # never a category, whose values are shown
_SERIAL_NAME = re.compile(r"(?i:.*[\W_](no|nr|nbr|num|number)\.?|.*nummer|.+#)|.*[a-z](No|Nr|Number)")
_NINES = re.compile(r"-?9{2,}")
_POSTCODE_NAME = re.compile(r"(?i)(.*[\W_])?(zip|(zip|post|postal)[\W_]?code|plz|postleitzahl)")
_CODE_NAME = re.compile(r"(?i:(.*[\W_])?(code|sku|mcc))|.*[a-z]Code")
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


def may_be_codes(name: str) -> bool:
    """Whether whole numbers under this name stand for things, and not for amounts."""
    return any(pattern.fullmatch(name) for pattern in (_POSTCODE_NAME, _CODE_NAME, _ID_NAME))


def may_be_ids(cells: NDArray[np.float64]) -> bool:
    """Whole numbers that only rise, or that are long, of one length, and often new.

    That is no proof: a meter's readings and a map's coordinates are like that too.
    """
    values = cells[np.isfinite(cells)]
    if len(values) < 20 or (values != np.round(values)).any():
        return False
    if (values[1:] > values[:-1]).all():
        return True
    digits = len(f"{values.max():.0f}")
    if digits < ID_DIGITS or values.min() < 10.0 ** (digits - 1):
        return False
    is_rounded = 2 * np.count_nonzero(values % 10) < len(values)  # as prices are
    return not is_rounded and ROWS_PER_ID * len(np.unique(values)) >= len(values)


def missing_code(cells: NDArray[np.float64]) -> float | None:
    """A number such as -999 that lies farther from all others than they span."""
    for code in (np.fmin.reduce(cells, initial=0), np.fmax.reduce(cells, initial=0)):
        if _NINES.fullmatch(f"{code:.17g}"):
            others = cells[np.isfinite(cells) & (cells != code)]
            if len(others) and np.abs(others - code).min() > np.ptp(others):
                return float(code)
    return None


def by_name(name: str) -> Reason | None:
    if _PERSONAL_ID_NAME.fullmatch(name):
        return "id"
    return "weights" if _WEIGHT_NAME.fullmatch(name) else "index" if _INDEX_NAME.fullmatch(name) else None


def of_numbers(name: str, cells: NDArray[Any], alone: bool) -> Kind | Reason:
    """`alone` says that the table has no other column to learn from."""
    if len(cells) >= 20 and only_0_and_1(cells) and not _ID_NAME.fullmatch(name):
        return "number"  # at once, since tables of such columns are wide
    values = cells[np.isfinite(cells)].astype(float)
    if not len(values):
        return "empty"
    if not alone and (_is_time(name, values) or _is_day_number(name, values)):
        return "times"
    if not alone and (values == np.round(values)).all():
        if _POSTCODE_NAME.fullmatch(name):
            return "category"
        if _SERIAL_NAME.fullmatch(name) and (
            len(np.unique(values)) >= max(20, 0.9 * len(values)) or may_be_ids(values)
        ):
            return "id"
        if _ID_NAME.fullmatch(name):
            return "category" if len(np.unique(values)) <= min(FEW_IDS, len(values) / 2) else "id"
        if _is_row_number(name, values):
            return "counter"
        if _CODE_NAME.fullmatch(name):
            return "distinct" if _hardly_repeat(len(np.unique(values)), len(values)) else "category"
    return "number"


def of_text(name: str, counts: Counter[str]) -> Kind | Reason:
    if not counts:
        return "empty"
    if are_truths(counts) and (len(counts) > 1 or len(next(iter(counts))) > 1):
        # A lone "F" or "N" is as likely to be a sex or a direction, so it stays a category.
        truths = {TRUTH[fold(value)] for value in counts}
        if len(counts) == 1 or len(truths) == 2:
            return "boolean"
    if all(_DATE.fullmatch(value) for value in counts):
        return "dates"
    if _ID_NAME.fullmatch(name) and len(counts) > min(FEW_IDS, counts.total() / 2):
        return "id"
    return "distinct" if _hardly_repeat(len(counts), counts.total()) else "category"


def hint(guess: Kind | Reason, counts: Counter[str]) -> Hint | None:
    """The flag that would make more of a column."""
    if guess == "weights":
        return "weight"
    if guess == "id" and counts and counts.total() >= ROWS_PER_ID * len(counts):
        return "category"
    if guess == "distinct" or (guess == "category" and len(counts) > FEW_IDS):
        spaces = np.median([value.count(" ") for value in islice(counts, 1000)] or [0])
        return "text" if spaces >= (1 if guess == "distinct" else 3) else None
    return None


def are_truths(values: Collection[str]) -> bool:
    return all(fold(value) in TRUTH for value in values)


def only_0_and_1(values: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(values == 1) == np.count_nonzero(values != 0))


def _hardly_repeat(distinct: int, rows: int) -> bool:
    return distinct >= 10 and distinct > 0.8 * rows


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
