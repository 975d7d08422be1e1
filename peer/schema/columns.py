"""What a cluster's rows look like. Every peer has the same schema, so weights mean the same everywhere."""

import hashlib
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from peer.schema.names import Spellings, fold_case, match_columns, show
from peer.schema.times import Form, to_seconds

MAX_WIDTH = 10_000  # features, after categories are spread out
MAX_CLASSES = 256
MAX_WEIGHTS = 250_000  # features times classes: a model must still travel every cycle
MAX_VALUES = 5_000  # that `init` lists for a category
TEXT_BUCKETS = 512
WIDE = 128  # features of a category, past which it is kept sparse

Kind = Literal["number", "category", "boolean", "date", "text"]
Part = Literal["hour", "weekday", "month"]
PARTS: dict[Part, tuple[str, ...]] = {
    "hour": tuple(f"{hour:02}:00" for hour in range(24)),
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}


class Column(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    kind: Kind
    center: float = 0.0
    scale: float = 1.0
    values: tuple[str, ...] = ()  # a category's values that have a feature each
    buckets: int = 4  # features that all its other values share by hash, or that a text's words do
    parts: tuple[Part, ...] = ()  # of a date: each has a feature for every hour, weekday or month
    form: Form = "iso"  # in which a date may be written

    def __post_init__(self) -> None:
        if not (math.isfinite(self.center) and 0 < self.scale < math.inf):
            raise ValueError(f"column {show(self.name)} needs a finite center and a scale above 0")
        if self.buckets < 1:
            raise ValueError(f"column {show(self.name)} needs at least one bucket")
        if self.kind == "date" and not 0 < len(self.parts) == len(set(self.parts)):
            raise ValueError(f"column {show(self.name)} needs `parts`: some of {', '.join(PARTS)}, each once")
        if self.values:
            _require_distinct(self.values, f"the values of column {show(self.name)}")

    @property
    def width(self) -> int:
        return sum(self.groups)

    @property
    def is_wide(self) -> bool:
        return self.kind == "category" and self.width > WIDE

    @property
    def groups(self) -> tuple[int, ...]:
        """The widths of its runs of features. In each run, a row's squares add up to about 1."""
        if self.kind == "date":
            return tuple(len(PARTS[part]) for part in self.parts)
        if self.kind == "category":
            return (len(self.values) + self.buckets,)
        return (self.buckets if self.kind == "text" else 1,)

    @property
    def feature_names(self) -> list[str]:
        if self.kind == "date":
            return [f"{self.name}={value}" for part in self.parts for value in PARTS[part]]
        if self.kind == "text":
            return [f"{self.name}=(words {bucket + 1})" for bucket in range(self.buckets)]
        if self.kind != "category":
            return [self.name]
        others = [f"(other {bucket + 1})" for bucket in range(self.buckets)]
        return [f"{self.name}={value}" for value in (*self.values, *others)]


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A label that is a number. It is learned as (value - center) / scale."""

    center: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not (math.isfinite(self.center) and 0 < self.scale < math.inf):
            raise ValueError("the target needs a finite center and a scale above 0")


class Schema(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    label: str
    classes: tuple[str, ...]  # none for a target
    columns: tuple[Column, ...]
    ignore: tuple[str, ...] = ()  # columns that a row may have, and that are not learned from
    # Three of those may have a role, and the time may be a date column instead.
    # Unset, they are left out of model files.
    id: str | msgspec.UnsetType = msgspec.UNSET  # names a row, so that it can be replaced or forgotten
    time: str | msgspec.UnsetType = msgspec.UNSET  # says when it happened
    weight: str | msgspec.UnsetType = msgspec.UNSET  # says how many rows it counts for
    target: Target | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if self.target and self.classes:
            raise ValueError("a schema has classes or a target, not both")
        if not self.target and not 2 <= len(self.classes) <= MAX_CLASSES:
            raise ValueError(f"a schema needs 2 to {MAX_CLASSES} classes, not {len(self.classes)}")
        if not 1 <= self.width <= MAX_WIDTH:
            raise ValueError(f"a schema needs 1 to {MAX_WIDTH:,} features, not {self.width:,}")
        if self.width * len(self.classes) > MAX_WEIGHTS:
            raise ValueError(
                f"{self.width:,} features times {len(self.classes)} classes is over {MAX_WEIGHTS:,} weights"
            )
        _require_distinct(self.classes, "the classes")
        dated = [c.name for c in self.columns if c.kind == "date" and c.name == self.time]
        for name in self.roles:
            if (name in (self.label, *self.names) and name not in dated) or self.roles.count(name) > 1:
                raise ValueError(
                    f"column {show(name)} can be only one of label, feature, id, time and weight"
                )
        if unlisted := [name for name in self.roles if name not in (*self.ignore, *dated)]:
            msgspec.structs.force_setattr(self, "ignore", (*self.ignore, *unlisted))
        _require_distinct((self.label, *self.names, *self.ignore), "the column names")

    @classmethod
    def of_numbers(cls, names: Iterable[str], classes: Iterable[str], label: str = "class") -> "Schema":
        return cls(label, tuple(classes), tuple(Column(name, "number") for name in names))

    @classmethod
    def of_answer(cls, answer: Mapping[str, Any]) -> "Schema":
        """From the body of `GET /v1/schema`, which has other fields too."""
        return msgspec.convert({name: answer[name] for name in cls.__struct_fields__ if name in answer}, cls)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def spellings(self) -> Spellings[str]:
        """Of every column that a row may have."""
        names = (self.label, *self.names, *self.ignore)
        return Spellings(names, names)

    @property
    def roles(self) -> tuple[str, ...]:
        """The id, time and weight columns, where there are such."""
        return tuple(name for name in (self.id, self.time, self.weight) if name)

    @property
    def outputs(self) -> int:
        """Rows of a weight matrix. A target has one, and two classes share one."""
        return len(self.classes) if len(self.classes) > 2 else 1

    @cached_property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Each column's first feature."""
        return tuple(accumulate((column.width for column in self.columns[:-1]), initial=0))

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.feature_names)

    @cached_property
    def numeric(self) -> NDArray[np.bool_]:
        """Which features come from number columns."""
        columns = self.columns
        return np.repeat([column.kind == "number" for column in columns], [c.width for c in columns])

    @cached_property
    def unmeasured(self) -> NDArray[np.bool_]:
        """Which features have the scaling that `init` gives when it has seen no rows."""
        columns = self.columns
        return np.repeat([(c.center, c.scale) == (0, 1) for c in columns], [c.width for c in columns])

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        """The mean square that each feature is taken to have, and last the bias's."""
        widths = [width for column in self.columns for width in column.groups]
        return np.append(np.repeat(1 / np.array(widths), widths), 1.0)

    @cached_property
    def stiffness(self) -> NDArray[np.float64]:
        """The curvature to allow for in each weight. A category's commonest values far exceed its mean."""
        return np.sqrt(self.sizes)

    @cached_property
    def spare(self) -> NDArray[np.bool_]:
        """Which features, and last the bias, may long have no rows: unlisted values, and a date's parts."""
        parts = [
            np.arange(c.width) >= len(c.values) if c.kind == "date" or c.values else np.zeros(c.width, bool)
            for c in self.columns
        ]
        return np.concatenate([*parts, [False]])

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal for two schemas exactly when they give weights the same meaning."""
        columns = [
            (c.name, c.kind, float(c.center), float(c.scale), c.parts or c.values, c.width)
            for c in self.columns
        ]
        labels = self.classes or (self.target and (float(self.target.center), float(self.target.scale)))
        # An editor may save an accent as a character of its own.
        text = unicodedata.normalize("NFC", msgspec.json.encode((self.label, labels, columns)).decode())
        return hashlib.sha256(msgspec.msgpack.encode(msgspec.json.decode(text))).digest()[:8]

    def seconds(self, cell: object) -> float | None:
        """A cell of the time column as Unix time, or None if it is missing. Raises `ValueError`."""
        return to_seconds(cell, self._time_form)

    @cached_property
    def _time_form(self) -> Form:
        return next((column.form for column in self.columns if column.name == self.time), "iso")

    def kinds(self, names: Iterable[str], labelled: bool = True) -> dict[str, Literal["number", "text"]]:
        """How to read a table with these column `names`: in the schema's order, with the label last."""
        wanted = (*self.names, self.label) if labelled else self.names
        numbers = {column.name for column in self.columns if column.kind == "number"}
        numbers |= {self.label} if self.target else set()
        spelled = match_columns(names, wanted)
        return {
            own: "number" if name in numbers else "text" for name, own in zip(wanted, spelled, strict=True)
        }


def _require_distinct(values: Iterable[str], what: str) -> None:
    for key, count in Counter(map(fold_case, values)).items():
        if not key:
            raise ValueError(f"one of {what} is empty")
        if count > 1:
            raise ValueError(f"{show(key)} is among {what} twice (letter case and spaces do not count)")
