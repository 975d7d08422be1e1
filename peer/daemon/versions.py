"""The models that a peer has served, of which an operator may pin one."""

from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import structlog

from peer.daemon.store import Store
from peer.daemon.transport import clock
from peer.learning.model import Model
from peer.learning.modelfile import adapt
from peer.learning.packing import pack_model, unpack_model
from peer.protocol.method import Method
from peer.schema.columns import Schema
from peer.schema.names import show
from peer.schema.times import to_iso

log = structlog.get_logger()

MOST, FEWEST = 100, 8  # versions kept: as many as fit in `MAX_BYTES`, within these
MAX_BYTES = 4 * 2**20


class UnknownVersion(ValueError):
    pass


class _Kept(NamedTuple):
    model: Model
    time: float  # when it was first seen

    @property
    def size(self) -> int:
        """In bytes, on the disk."""
        return self.model.weights.nbytes + 16 * self.model.width + self.model.feature_map.functions.nbytes


class Versions:
    """A version is kept once it has given an answer, or has been the site's model when `note` was called."""

    def __init__(self, store: Store, method: Method, schema: Schema) -> None:
        self._store, self._method, self._schema = store, method, schema
        self._kept: dict[str, _Kept] = {}  # the oldest first
        self._saved: set[str] = set()
        self._saved_pin: str | None = None
        self._has_saved_schema = False
        self._latest: Model | None = None
        self.pinned: Model | None = None
        self._restore()

    @property
    def pinned_version(self) -> str | None:
        return None if self.pinned is None else self.pinned.version

    def serving(self, shared: bool = False) -> Model | None:
        if shared:
            return self._noted(self._method.shared_model)
        return self.pinned or self._noted(self._method.model)

    def note(self) -> None:
        self._noted(self._method.model)

    def get(self, version: str) -> Model:
        self.note()
        if version not in self._kept:
            raise UnknownVersion(
                f"this peer keeps no version {show(version)}; `driftpeer versions` lists them"
            )
        return self._kept[version].model

    def listing(self) -> dict[str, Any]:
        """The body of `GET /v1/versions`."""
        self.note()
        serving = self.serving()
        return {
            "versions": [
                {"version": version, "time": to_iso(kept.time), "age": kept.model.age}
                for version, kept in self._kept.items()
            ],
            "serving": serving and serving.version,
            "pinned": self.pinned_version,
        }

    async def pin(self, version: str | None) -> None:
        """None unpins. If the disk fails, nothing changes."""
        before, self.pinned = self.pinned, None if version is None else self.get(version)
        try:
            await self.save()
        except OSError:
            self.pinned = before
            raise

    async def save(self) -> None:
        kept = set(self._kept)
        changes: dict[str, Any] = {f"version {version}": None for version in self._saved - kept}
        for version in kept - self._saved:
            model, time = self._kept[version]
            changes[f"version {version}"] = [time, pack_model(model)]
        if (pin := self.pinned_version) != self._saved_pin or kept != self._saved:
            changes["versions"] = [list(self._kept), pin]
            if not self._has_saved_schema:
                changes["versions' schema"] = msgspec.to_builtins(self._schema)
            await self._store.put_settings(changes)
            self._saved, self._saved_pin, self._has_saved_schema = kept, pin, True

    def _noted(self, model: Model | None) -> Model | None:
        if model is not self._latest and model is not None:
            self._latest = model
            if model.version not in self._kept:
                self._kept[model.version] = _Kept(model, clock())
                if self._too_many():
                    self._thin()
        return model

    def _too_many(self) -> bool:
        size = sum(kept.size for kept in self._kept.values())
        return len(self._kept) > (MOST if size <= MAX_BYTES else FEWEST)

    def _thin(self) -> None:
        """Drop the versions that leave the smallest gaps for their age, so the past is ever sparser."""
        most = len(self._kept) - 1 - len(self._kept) // 11
        while len(self._kept) > most or self._too_many():
            versions, times = list(self._kept)[1:-1], np.array([kept.time for kept in self._kept.values()])
            gaps = (times[2:] - times[:-2]) / (np.abs(times[-1] - times[1:-1]) + 1e-9)
            if self.pinned_version in versions:
                gaps[versions.index(self.pinned_version)] = np.inf
            del self._kept[versions[gaps.argmin()]]

    def _restore(self) -> None:
        versions, pin = self._store.setting("versions") or ([], None)
        saved_schema = self._store.setting("versions' schema")
        self._saved, self._saved_pin = set(versions), pin
        schema = msgspec.convert(saved_schema, Schema) if saved_schema else self._schema
        for version in versions:
            time, packed = self._store.setting(f"version {version}") or (0.0, b"")
            with suppress(ValueError):  # the schemas have nothing in common
                model = adapt(unpack_model(packed, schema), schema, self._schema)
                self._kept[model.version] = _Kept(model, time)
                if version == pin:
                    self.pinned = model
        if pin and not self.pinned:
            log.warning("the pinned version does not fit the new schema, and is unpinned", version=pin)
