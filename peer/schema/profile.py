"""A site's summary of its columns, and the versioned JSON file in which it travels."""

from typing import Annotated, Literal

import msgspec

from peer.schema.columns import Kind, Part
from peer.schema.names import fold, listing, twins
from peer.schema.times import Form

FORMAT = "driftpeer-profile"
VERSION = 1

Role = Literal["id", "time", "weight"]
Hint = Literal["text", "category", "weight"]  # a flag that would make more of a column
Reason = Literal["asked", "weights", "index", "empty", "dates", "times", "id", "counter", "distinct"]
REASONS: dict[Reason, str] = {
    "asked": "as asked",
    "weights": "row weights",
    "index": "a data frame's index",
    "empty": "empty",
    "dates": "dates",
    "times": "times or dates, written as numbers",
    "id": "an id",
    "counter": "a row number",
    "distinct": "an id or free text: its values hardly repeat",
}

Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]


class Moments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    mean: Annotated[float, msgspec.Meta(ge=-2e150, le=2e150)]
    deviation: Annotated[float, msgspec.Meta(ge=0, le=2e150)]


class ColumnProfile(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    kind: Kind  # of an ignored column, "number" or "category": whether its cells are numbers or text
    ignored: Reason | None = None
    hint: Hint | None = None
    rows: Count = 0  # that have a cell in it
    moments: Moments | None = None  # of a number, if it has rows enough
    binary: bool = False  # whether a number is always 0 or 1
    values: dict[str, Count] = {}  # the frequent ones, with their rows
    others: Count = 0  # how many further values it has
    parts: tuple[Part, ...] = ()  # that a date can show
    forms: tuple[Form, ...] = ()  # under which all its dates can be read
    leaks: bool = False  # whether it gives the label away


class Profile(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    format: str
    version: int
    min_rows: Count
    rows: Count  # that have a label
    label: ColumnProfile  # a category of classes, or a number
    columns: list[ColumnProfile]
    roles: dict[Role, str] = {}
    hides_classes: bool = False  # whether some are too rare to be named

    def __post_init__(self) -> None:
        names = [self.label.name, *(column.name for column in self.columns)]
        if len(set(map(fold, names))) < len(names):
            alike = twins(names) or [name for name in dict.fromkeys(names) if names.count(name) > 1]
            raise ValueError(f"a column comes twice ({listing(alike)}); letter case and spaces do not count")


class _ProfileHeader(msgspec.Struct):
    version: int


def dump_profile(profile: Profile) -> bytes:
    """Indented, since its site will want to read it before sending it."""
    return msgspec.json.format(msgspec.json.encode(profile), indent=1) + b"\n"


def load_profile(data: bytes) -> Profile:
    try:
        text = data.decode("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_ProfileHeader).version) == VERSION:
            return msgspec.json.decode(text, type=Profile)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"not a valid profile: {error}") from None
    raise ValueError(f"the profile has version {version}; this driftpeer reads {VERSION}")
