"""Decide a schema from rows that are in memory: their profile, merged with no other."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from peer.schema.columns import Schema
from peer.schema.merge import SchemaSettings, merge
from peer.schema.names import find_column
from peer.schema.summarise import ColumnRoles, SampledTable, summarise
from peer.schema.values import count_values, in_order


def infer_schema(columns: Mapping[str, Any], label: str, **choices: Any) -> Schema:
    """The schema that `init` gives a table, here one array per column. `choices` are those of `decide`."""
    return decide(columns, label, narrow=False, **choices)[0]


def decide(
    columns: Mapping[str, Any],
    label: str,
    *,
    classes: Iterable[object] | None = None,
    target: bool = False,
    narrow: bool = True,
    **choices: Any,
) -> tuple[Schema, dict[str, str]]:
    """The schema, and why each ignored column is ignored. `choices` are the fields of `Choices`.

    `classes` defaults to the sample's labels. With `target`, the label is a number. A `narrow` schema,
    which a scan needs, ignores dates and lists only the few commonest values of a category.
    """
    label, chosen = find_column(columns, label), ColumnRoles(**choices).among(columns)
    sample = SampledTable(columns, counts={} if classes is None else {label: Counter(classes)})
    profile, _ = summarise(sample, label, target, chosen, dates=not narrow)
    decision = merge({"the table": profile}, chosen, SchemaSettings(narrow=narrow))
    return decision.schema, decision.reasons


def infer_classes(labels: Iterable[object]) -> tuple[str, ...]:
    """Distinct labels, each in its commonest spelling, in order. A Counter's counts are honoured."""
    return in_order(count_values(labels))
