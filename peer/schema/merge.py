"""Decide one schema from the profiles of one site or several."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec

from peer.schema.columns import (
    MAX_CLASSES,
    MAX_VALUES,
    MAX_WEIGHTS,
    MAX_WIDTH,
    TEXT_BUCKETS,
    Column,
    Kind,
    Schema,
    Target,
)
from peer.schema.mismatches import like_names, unlike_cells
from peer.schema.names import Spellings, fold, is_yes_and_no, listing, show, unpadded
from peer.schema.profile import REASONS, ColumnProfile, Hint, Profile, Role
from peer.schema.summarise import ColumnRoles
from peer.schema.values import commonest, count_values, in_order

FEW_VALUES = 50  # a category's commonest values get a feature each, however few rows they have
FREQUENT = 8  # rows that a further value needs for a feature of its own
FEW_BUCKETS, WIDE_BUCKETS, MAX_BUCKETS = 4, 16, 1024
ROWS_PER_BUCKET = 4  # of the rows whose value is not listed
ROOM = 0.8  # of a schema's limits, up to which categories may grow

_HINTS: dict[Hint, str] = {
    "text": "looks like free text. To learn from its words, give --text",
    "category": "is named like an id, but its values repeat. To learn from them, give --category",
    "weight": "looks like row weights. Every row counts once unless you give --weight",
}

Sites = Mapping[str, Profile]  # by the name of each one's file


@dataclass(frozen=True)
class SchemaSettings:
    """What the user has said of the schema as a whole."""

    classes: Sequence[str] = ()  # besides those that the profiles show
    target: Target | None = None  # in place of the measured one
    date_order: Literal["mdy", "dmy"] | None = None  # for dates that can be read either way
    narrow: bool = False  # whether to list only each category's few commonest values


@dataclass
class Decision:
    schema: Schema
    reasons: dict[str, str] = field(default_factory=dict)  # why each ignored column is ignored
    classes: Counter[str] = field(default_factory=Counter)  # their rows
    notes: list[str] = field(default_factory=list)


@dataclass
class _Category:
    """One whose width is yet to be settled."""

    name: str
    counts: Counter[str]
    rows: int
    others: int  # values besides those counted

    def column(self, most_values: int, most_buckets: int) -> Column:
        # A value that comes once in many rows teaches nothing, and may name a person in a shared file.
        values = commonest(self.counts, 2 if self.rows >= 100 else 1, most_values)
        values = [v for rank, v in enumerate(values) if rank < FEW_VALUES or self.counts[v] >= FREQUENT]
        unlisted, buckets = len(self.counts) - len(values) + self.others, FEW_BUCKETS
        if unlisted > WIDE_BUCKETS:
            rows = self.rows - sum(self.counts[value] for value in values)
            needed = max(min(unlisted, rows // ROWS_PER_BUCKET, most_buckets), WIDE_BUCKETS)
            buckets = 1 << (needed - 1).bit_length()  # a power of two is cheapest in ONNX
        return Column(self.name, "category", values=in_order(values), buckets=buckets)


def merge(sites: Sites, choices: ColumnRoles, settings: SchemaSettings) -> Decision:
    """A column that any site has is in the schema, as a kind that can take every site's cells."""
    labels = _spelled_alike([profile.label for profile in sites.values()])
    label = labels[0].name
    if len({(fold(own.name), own.kind) for own in labels}) > 1:
        each = (
            f"{site} has the {'target' if p.label.kind == 'number' else 'label'} {show(p.label.name)}"
            for site, p in sites.items()
        )
        raise ValueError(f"the sites must predict the same thing, but {' and '.join(each)}")
    columns: dict[str, dict[str, ColumnProfile]] = {}
    for site, profile in sites.items():
        for own in profile.columns:
            columns.setdefault(fold(own.name), {})[site] = own
    named = {next(iter(at.values())).name: at for at in columns.values()}
    choices = replace(choices, roles=_roles(sites, choices.roles)).among([*named, label])
    unused = {*choices.ignore, *(name for role, name in choices.roles.items() if role != "time")}
    chosen = choices.kinds
    kept: list[Column | _Category] = []
    reasons, notes = {}, list[str]()
    for name, at in named.items():
        column = REASONS["asked"] if name in unused else _column(name, at, chosen.get(name), settings, notes)
        if isinstance(column, str):
            reasons[name] = column
            if name == choices.roles.get("time") and any(
                own.forms and "iso" not in own.forms for own in at.values()
            ):
                raise ValueError(
                    f"column {show(name)} is ignored ({column}), so it can be the time only in ISO form"
                )
        else:
            kept.append(column)
            if isinstance(column, _Category) or column.kind == "number":
                notes += unlike_cells(name, at)
            if lacking := [site for site in sites if site not in at]:
                notes.append(
                    f"Column {show(name)} is not in {listing(lacking)}: there its cells count as missing."
                )
        is_text = isinstance(column, Column) and column.kind == "text"
        if name not in chosen and name not in unused and not is_text:
            hints = {own.hint for own in at.values() if own.hint}
            notes += [f"Column {show(name)} {_HINTS[hint]} {show(name)}." for hint in sorted(hints)]

    notes += like_names(named, {column.name for column in kept})
    notes += unlike_cells(label, dict(zip(sites, labels, strict=True)))
    for site in sites:
        if 2 * sum(site in named[column.name] for column in kept) < len(kept):
            notes.append(f"Warning: {site} lacks most of the columns, so `feed` will refuse its files.")

    details: dict[str, Any] = {str(role): name for role, name in choices.roles.items()}
    classes = _counts(labels)
    if labels[0].kind == "number":
        names, details["target"] = tuple[str, ...](), settings.target or _target(labels)
    else:
        names = _classes(labels, count_values(classes + Counter([*classes, *settings.classes])))
    if not kept:
        why = "".join(f"; {show(name)} is ignored ({reason})" for name, reason in list(reasons.items())[:5])
        raise ValueError(f"no column is left to learn from{why}")
    room = 0 if settings.narrow else ROOM * min(MAX_WIDTH, MAX_WEIGHTS / max(len(names), 1))
    return Decision(
        Schema(label, names, _fitted(kept, room), tuple(reasons), **details), reasons, classes, notes
    )


def _spelled_alike(labels: list[ColumnProfile]) -> list[ColumnProfile]:
    """If all sites' classes are a yes and a no, in the spelling of the first that has both."""
    pair = next((own.values for own in labels if is_yes_and_no(own.values)), {})
    spellings = Spellings.of_classes(pair, pair)
    respelt = [{spellings.find(value): rows for value, rows in own.values.items()} for own in labels]
    if any(None in new or len(new) < len(own.values) for own, new in zip(labels, respelt, strict=True)):
        return labels
    return [msgspec.structs.replace(own, values=new) for own, new in zip(labels, respelt, strict=True)]


def _roles(sites: Sites, given: Mapping[Role, str]) -> dict[Role, str]:
    roles: dict[Role, str] = {}
    for profile in sites.values():
        for role, name in profile.roles.items():
            if role not in given and fold(roles.setdefault(role, name)) != fold(name):
                raise ValueError(
                    f"the sites' {role} columns differ ({listing([roles[role], name])}); "
                    f"name them alike, or choose with --{role}, which leaves some sites with no {role}"
                )
    return roles | dict(given)


def _column(
    name: str, at: Mapping[str, ColumnProfile], kind: Kind | None, settings: SchemaSettings, notes: list[str]
) -> Column | _Category | str:
    """A column, or the reason to ignore it."""
    every = list(at.values())
    filled = [own for own in every if own.ignored != "empty"] or every
    if kind is None:
        ignored = [own for own in filled if own.ignored]
        # A site that left a column out does not want it stored. Otherwise, most rows decide,
        # but a text is no guess: some site gave --text.
        if any(own.ignored == "asked" for own in ignored):
            return REASONS["asked"]
        kind = _common_kind(filled)
        if kind != "text" and 2 * sum(own.rows + 1 for own in ignored) > sum(own.rows + 1 for own in filled):
            return REASONS[max(ignored, key=lambda own: own.rows).ignored or "empty"]
        if kind == "category" and len({own.kind for own in filled} - {"boolean"}) > 1:
            each = ", ".join(f"a {own.kind} in {site}" for site, own in at.items() if own.ignored != "empty")
            notes.append(f"Column {show(name)} is {each}. It becomes a category, which takes any cell.")
    if kind == "number":
        return Column(name, "number", *_scaling(filled))
    if kind == "category":
        return _Category(name, _values(filled), sum(own.rows for own in filled), max(map(_others, filled)))
    if kind == "date":
        return _date(name, filled, settings)
    return Column(name, "text", buckets=TEXT_BUCKETS) if kind == "text" else Column(name, "boolean")


def _common_kind(sites: list[ColumnProfile]) -> Kind:
    kinds = {own.kind for own in sites}
    if "text" in kinds:
        return "text"
    if len(kinds) == 1:
        return kinds.pop()
    return "boolean" if all(own.kind == "boolean" or own.binary for own in sites) else "category"


def _others(own: ColumnProfile) -> int:
    """A profile does not count a number's values. Whole numbers lie within a few deviations."""
    return min(own.rows, math.ceil(4 * own.moments.deviation)) if own.moments else own.others


def _counts(sites: list[ColumnProfile]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for own in sites:
        counts.update(own.values)
    return count_values(counts)


def _values(sites: list[ColumnProfile]) -> Counter[str]:
    """A category's counts. Codes that differ in leading zeros are one, unless some site has both."""
    apart = {key for own in sites for key, count in Counter(map(unpadded, own.values)).items() if count > 1}
    counts, joined, longest = _counts(sites), Counter[str](), dict[str, str]()
    for value in sorted(counts, key=len, reverse=True):
        key = unpadded(value)
        joined[value if key in apart else longest.setdefault(key, value)] += counts[value]
    return joined


def _date(name: str, sites: list[ColumnProfile], settings: SchemaSettings) -> Column | str:
    forms = [form for form in sites[0].forms if all(form in own.forms for own in sites)]
    if not forms:
        return "dates that the sites write in different ways: 2024-01-31 suits all"
    if forms[0] != "iso" and len(forms) > 1:
        if settings.date_order is None:
            return "dates that can be read day first or month first: say which with --date-order"
        forms = [settings.date_order]
    parts = tuple(part for part in ("hour", "weekday", "month") if any(part in own.parts for own in sites))
    return Column(name, "date", parts=parts, form=forms[0])  # type: ignore[arg-type]


def _scaling(sites: list[ColumnProfile]) -> tuple[float, float]:
    """The centre and the scale of all sites' rows together."""
    measured = [(max(own.rows, 1), own.moments) for own in sites if own.moments]
    if not measured or all(own.binary for own in sites):
        return 0.0, 1.0
    total = sum(rows for rows, _ in measured)
    center = sum(rows / total * own.mean for rows, own in measured)
    scale = math.sqrt(
        sum(rows / total * (own.deviation**2 + (own.mean - center) ** 2) for rows, own in measured)
    )
    if scale <= 1e-12 * abs(center) or scale < 1e-150:
        scale = abs(center) if abs(center) > 1e-150 else 1.0
    # Rounded to a thousandth of the scale, which keeps cluster.toml readable.
    digits = 3 - math.floor(math.log10(scale))
    return round(center, digits) + 0.0, round(scale, digits)


def _target(labels: list[ColumnProfile]) -> Target:
    if not any(own.moments for own in labels):
        raise ValueError(
            f"no profile has rows enough to show the size of {show(labels[0].name)}; give --range LOW,HIGH"
        )
    return Target(*_scaling(labels))


def _classes(labels: list[ColumnProfile], counts: Counter[str]) -> tuple[str, ...]:
    found, label = in_order(counts), show(labels[0].name)
    if len(found) < 2:
        held = f"only {show(found[0])}" if found else "no labels"
        raise ValueError(
            f"column {label} holds {held}, and a classifier needs two classes or more; "
            "name the others with --classes"
        )
    if len(found) > MAX_CLASSES:
        raise ValueError(f"column {label} holds over {MAX_CLASSES} classes ({listing(found, 4)})")
    return found


def _fitted(kept: list[Column | _Category], room: float) -> tuple[Column, ...]:
    """The widest categories are halved until the features fit in `room`, or all have their least width."""
    values, buckets = (MAX_VALUES, MAX_BUCKETS) if room else (FEW_VALUES, WIDE_BUCKETS)
    while True:
        columns = tuple(own if isinstance(own, Column) else own.column(values, buckets) for own in kept)
        if values == FEW_VALUES or sum(column.width for column in columns) <= room:
            return columns
        values, buckets = max(values // 2, FEW_VALUES), buckets // 2
