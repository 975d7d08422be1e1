"""What the default method stores between runs. It is part of the state folder's format, not of the wire."""

from math import inf

import msgspec
import numpy as np

from peer.learning.model import Model
from peer.learning.packing import pack_model, unpack_model
from peer.privacy.gate import Block
from peer.protocol.challenger.adjustment import Adjustment
from peer.protocol.challenger.contributor import Contributor
from peer.protocol.challenger.publisher import Publisher
from peer.protocol.challenger.runs import Chart
from peer.protocol.challenger.serving import Serving
from peer.protocol.challenger.site_rows import Bookmark, SiteRows
from peer.protocol.challenger.trainer import Fit
from peer.protocol.method import Payload, Rejected
from peer.schema.columns import Schema


class _SavedFit(msgspec.Struct, array_like=True):
    vectors: bytes  # weights, dual and shared
    penalty: float
    rows: float
    until: int
    withdrawn: int
    refits: int
    cluster_rows: float
    blocks: list[Block]
    change: int
    short: bool
    tags: tuple[int, ...]
    functions: int
    map_penalty: float
    stiffness: float
    sample: int = 0
    exposure: float = 0.0


class _Saved(msgspec.Struct, array_like=True):
    records: list[bytes]
    offset: float
    terms: tuple[int, int]
    bookmark: Bookmark
    withdrawn: int
    chart: Chart
    probation: int
    blamed: tuple[str, ...]
    fit: _SavedFit | None
    champion: bytes | None
    inherited: bool
    adjustment: tuple[bytes, bytes | None, float] | None
    standing: tuple[bool, bool, int]  # has met a peer, is joining, drifts seen
    classes: float = 0.0  # that the champion knows


def take(
    publisher: Publisher,
    contributor: Contributor,
    rows: SiteRows,
    serving: Serving,
    met: bool,
    joining: bool,
    drifts: int,
) -> Payload:
    fit, adjustment, saved_fit = contributor.fit, serving.adjustment, None
    if fit is not None:
        vectors = np.array([fit.weights, fit.dual, fit.shared], "<f8").tobytes()
        saved_fit = _SavedFit(vectors, *(getattr(fit, name) for name in _SavedFit.__struct_fields__[1:]))
    saved = _Saved(
        [record.data for record in reversed(publisher.replica.records.by_stamp)],
        *(publisher.offset, contributor.terms, rows.bookmark, rows.withdrawn),
        *(
            contributor.quarantine.chart,
            contributor.quarantine.probation,
            contributor.quarantine.blamed,
            saved_fit,
        ),
        _packed(serving.champion),
        serving.inherited,
        None
        if adjustment is None
        else (pack_model(adjustment.own), _packed(adjustment.base), adjustment.follow),
        (met, joining, drifts),
        serving.classes,
    )
    return msgspec.to_builtins(saved, builtin_types=(bytes,))


def _packed(model: Model | None) -> bytes | None:
    return None if model is None else pack_model(model)


def restore(
    snapshot: Payload,
    publisher: Publisher,
    contributor: Contributor,
    rows: SiteRows,
    serving: Serving,
    schema: Schema,
) -> tuple[bool, bool, int]:
    """Raises `Rejected`, and then has changed nothing."""
    try:
        saved = msgspec.convert(snapshot, _Saved)
        champion = None if saved.champion is None else unpack_model(saved.champion, schema)
        fit = adjustment = None
        if saved.fit is not None:
            vectors, *rest = msgspec.structs.astuple(saved.fit)
            fit = Fit(*np.frombuffer(vectors, "<f8").reshape(3, schema.outputs, -1), *rest)
        if saved.adjustment is not None:
            own, base, follow = saved.adjustment
            adjustment = Adjustment(
                unpack_model(own, schema), unpack_model(base, schema) if base else None, follow
            )
    except (ValueError, msgspec.ValidationError):
        raise Rejected("malformed") from None
    publisher.replica.merge(saved.records, -inf)
    publisher.offset, contributor.terms, contributor.fit = saved.offset, saved.terms, fit
    contributor.quarantine.chart, contributor.quarantine.probation, contributor.quarantine.blamed = (
        saved.chart,
        saved.probation,
        saved.blamed,
    )
    rows.resume(saved.bookmark)
    rows.withdrawn, rows.shared = saved.withdrawn, fit.until if fit else 0
    serving.champion, serving.inherited, serving.adjustment = champion, saved.inherited, adjustment
    serving.classes = saved.classes
    return saved.standing
