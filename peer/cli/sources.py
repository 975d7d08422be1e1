"""The schema that `init` makes of its sources: tables and profiles, a model file, or flags alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec

from peer.cli.own_files import holds
from peer.cli.profiling import TableFlags, leak_warning, profile_table
from peer.learning.modelfile import load_model
from peer.schema import profile as profile_file
from peer.schema.columns import PARTS, TEXT_BUCKETS, Column, Schema
from peer.schema.merge import WIDE_BUCKETS, Decision, SchemaSettings, merge
from peer.schema.names import fold, listing, match_columns, show
from peer.schema.profile import Profile


def from_sites(
    sources: Sequence[str], request: TableFlags, settings: SchemaSettings
) -> tuple[Decision, list[str]]:
    """Also gives what to say of the reading. A table counts as its profile, with nothing hidden."""
    profiles = {source: _load(source) for source in sources if holds(Path(source), profile_file.FORMAT)}
    was_given = request.label is not None  # if not, `merge` names the profiles that disagree
    for source, profile in profiles.items():
        label, is_target = profile.label.name, profile.label.kind == "number"
        if request.label is None:
            request = replace(request, label=label, is_target=is_target)
        elif was_given and (fold(request.label), request.is_target) != (fold(label), is_target):
            raise ValueError(
                f"{source} was made with {_flag(is_target)} {show(label)}; give the same, or none"
            )
    if request.is_target and request.classes:
        raise click.UsageError("these profiles have a target, so leave out --classes")
    if settings.target and not request.is_target:
        raise click.UsageError("--range goes with --target")
    sites, report = {}, []
    for source in dict.fromkeys(sources):
        if source in profiles:
            sites[source] = profiles[source]
            report.append(f"Read {source}, a profile of about {profiles[source].rows:,} rows.")
        else:
            sites[source], _, said = profile_table(source, request, 1, alone=len(sources) == 1)
            report += said
    try:
        decision = merge(sites, request.choices, settings)
    except ValueError as error:
        raise ValueError(f"{', '.join(sites)}: {error}") from None
    if hiding := [source for source, profile in profiles.items() if profile.hides_classes]:
        decision.notes.append(
            f"Warning: {listing(hiding)} left out a class that is rare there. Peers refuse a row whose "
            "class is not listed above. Ask the site for its name, and add it with --classes."
        )
    decision.notes += leak_warning(list(sites.values()), decision.schema.ignore)
    return decision, report


def from_model(source: str, request: TableFlags, settings: SchemaSettings) -> Decision:
    choices = request.choices
    if request.classes or choices.ignore or choices.kinds or settings.target:
        raise click.UsageError("a model file settles the columns and classes; edit cluster.toml to add some")
    schema = msgspec.structs.replace(load_model(Path(source).read_bytes())[1], **_roles(request))
    if request.label is not None and (fold(request.label), request.is_target) != (
        fold(schema.label),
        bool(schema.target),
    ):
        raise click.UsageError(f"this model predicts {schema.label!r}; leave out {_flag(request.is_target)}")
    return Decision(schema)


def from_flags(features: list[str], request: TableFlags, settings: SchemaSettings) -> Decision:
    choices, details = request.choices, _roles(request)
    if request.is_target != bool(settings.target):
        raise click.UsageError("with no rows to measure, --target and --range LOW,HIGH go together")
    if settings.target:
        details["target"] = settings.target
    elif not request.classes:
        raise click.UsageError("--features needs --classes too")
    columns = {name: Column(name, "number") for name in features}
    columns |= {
        name: Column(name, "category", buckets=WIDE_BUCKETS)
        for name in match_columns(features, choices.categories)
    }
    columns |= {
        name: Column(name, "text", buckets=TEXT_BUCKETS) for name in match_columns(features, choices.texts)
    }
    if (time := choices.roles.get("time")) in columns:
        columns[time] = Column(time, "date", parts=tuple(PARTS), form=settings.date_order or "iso")
    ordered = tuple(columns[name] for name in features)
    schema = Schema(
        request.label or "class", tuple(request.classes), ordered, tuple(choices.ignore), **details
    )
    return Decision(schema, dict.fromkeys(choices.ignore, "as asked"))


def _load(source: str) -> Profile:
    try:
        return profile_file.load_profile(Path(source).read_bytes())
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _roles(request: TableFlags) -> dict[str, Any]:
    return {str(role): name for role, name in request.choices.roles.items()}


def _flag(is_target: bool) -> str:
    return "--target" if is_target else "--label"
