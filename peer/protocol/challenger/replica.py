"""One peer's copy of the cluster's records, and what follows from them."""

import struct
from collections.abc import Iterable
from functools import cache
from math import inf, nextafter
from typing import Annotated, Any
from weakref import WeakValueDictionary

import msgspec

from peer.learning.model import Model
from peer.learning.packing import unpack_model
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.growth import Growth, Probe
from peer.protocol.challenger.monitor import Monitor
from peer.protocol.challenger.records import CLUSTER, MAX_VERSION, Record, RecordSet, Topic, pack_record
from peer.protocol.challenger.report import SiteReport
from peer.protocol.challenger.summary import SharedModel, Summary
from peer.protocol.cluster import Cluster
from peer.protocol.method import Rejected, Site
from peer.schema.scaler import Scaler

MAX_NAME = 200  # characters


class Concept(msgspec.Struct, array_like=True):
    onset: float  # the time by which it had begun
    witnesses: Annotated[tuple[int, ...], msgspec.Meta(max_length=100)]


class Description(msgspec.Struct, array_like=True):
    name: Annotated[str, msgspec.Meta(max_length=MAX_NAME)] | None = None
    held: Annotated[int, msgspec.Meta(ge=0)] = 0


@cache
def _records_in_use(fingerprint: bytes) -> WeakValueDictionary[bytes, Record]:
    """So that the peers of a simulation read each record once between them, and hold one copy."""
    return WeakValueDictionary()


class Replica:
    """A summary's or a report's version is the number of its concept. Only the latest concept counts."""

    def __init__(self, cluster: Cluster, scaler: Scaler, config: Config) -> None:
        self.records = RecordSet()
        self.monitor = Monitor(config, cluster.cycle)
        self.concept, self.onset = 0, -inf
        self.witnesses: tuple[int, ...] = ()
        self.excluded: set[int] = set()
        self.seed: Model | None = None
        self.heard = 0  # summaries and reports that were news
        self._schema, self._config, self._linear = cluster.schema, config, cluster.linear
        self._rebuild(scaler)
        self._known = _records_in_use(cluster.schema.fingerprint)

    @property
    def terms(self) -> tuple[int, int]:
        """What a summary must be for, to count: the concept, and the scaler's tag."""
        return self.concept, self.shared.scaler.tag

    def merge(self, datas: Iterable[bytes], clock: float) -> bool:
        """Take those of these records that are news, or raise `Rejected` and take none."""
        held, oldest, news = self.records.held, clock - self._config.ttl, False
        # A record from the far future could never be replaced. A snapshot comes with no clock.
        newest = clock + self._config.ttl if clock > -inf else inf
        try:
            records = [self._read(data) for data in datas if data not in held]
        except (ValueError, struct.error, msgspec.DecodeError):
            raise Rejected("malformed") from None
        for record in reversed(records):  # they come newest first
            timely = record.stamp < newest and (record.stamp > oldest or not record.expires)
            if timely and self.records.add(record):
                self._apply(record)
                self.heard += record.topic <= Topic.REPORT
                news = True
        return news

    def publish(self, site: int, topic: Topic, version: int, stamp: float, body: bytes) -> bytes:
        data = pack_record(site, topic, min(version, MAX_VERSION), stamp, body)
        self.merge([data], stamp)
        return data

    def stamp(self, site: int, topic: Topic, clock: float) -> float:
        old = self.records.get(site, topic)
        return clock if old is None else max(clock, nextafter(old.stamp, inf))

    def version(self, topic: Topic, site: int = CLUSTER) -> int:
        record = self.records.get(site, topic)
        return 0 if record is None else record.version

    def summary_of(self, site: int) -> Summary | None:
        record = self.records.get(site, Topic.SUMMARY)
        return None if record is None else record.value

    def description_of(self, site: int) -> Description:
        record = self.records.get(site, Topic.DESCRIPTION)
        return Description() if record is None else record.value

    def sites(self, clock: float) -> list[Site]:
        latest = {record.site: record.stamp for record in self.records.by_stamp if record.expires}
        found = []
        for site, stamp in latest.items():
            description, summary = self.description_of(site), self.summary_of(site)
            rows = round(summary.rows) if summary and self.version(Topic.SUMMARY, site) == self.concept else 0
            found.append(
                Site(
                    site,
                    description.name,
                    rows,
                    description.held,
                    max(clock - stamp, 0.0),
                    site in self.excluded,
                )
            )
        return found

    def expire(self, clock: float) -> None:
        """Drop the records of sites that have not been heard of within the TTL."""
        for record in self.records.between(-inf, clock - self._config.ttl):
            if record.expires:
                self.records.remove(record)
                self.monitor.jump.reporters.pop(record.site, None)
                if record.topic == Topic.SUMMARY:
                    self.shared.put(record.site, None)

    def _read(self, data: bytes) -> Record:
        if (record := self._known.get(data)) is None:
            record = Record.parse(data)
            record.value = self._decode(record)
            self._known[data] = record
        return record

    def _decode(self, record: Record) -> Any:
        topic, body = record.topic, record.body
        if topic == Topic.SUMMARY:
            return Summary.unpack(body, record.stamp, self._schema) if body else None
        if topic == Topic.REPORT:
            return SiteReport.unpack(body, self._schema.outputs)
        if topic == Topic.DESCRIPTION:
            return msgspec.msgpack.decode(body, type=Description)
        if topic == Topic.EXCLUSION:
            return msgspec.msgpack.decode(body, type=bool)
        if topic == Topic.PROBE:
            return Probe.unpack(body)
        if record.site != CLUSTER:
            raise ValueError("no site has such a record")
        if (
            topic == Topic.CONCEPT
            and -inf < (concept := msgspec.msgpack.decode(body, type=Concept)).onset <= record.stamp
        ):
            return concept
        if topic == Topic.SCALER:
            return Scaler.unpack(body, self._schema.width)
        if topic == Topic.FEATURES:
            return Growth.unpack(body, self._schema.width)
        if topic == Topic.SEED:
            return unpack_model(body, self._schema)
        raise ValueError("unknown topic")

    def _apply(self, record: Record) -> None:
        topic, value = record.topic, record.value
        current = record.version == self.concept and record.site not in self.excluded
        if topic == Topic.SUMMARY:
            self.shared.put(record.site, value if current else None)
            if current and value is not None:
                self.monitor.jump.count_in(record.site, record.stamp)
        elif topic == Topic.REPORT:
            if current:
                self.monitor.take(record.site, record.stamp, value)
        elif topic == Topic.SEED:
            self.seed = value if record.version >= self.concept else None
        elif topic == Topic.SCALER:
            self._rebuild(value)
        elif topic == Topic.FEATURES:
            self.growth = self._current_growth(self.shared.scaler)
            self.shared.take_map(self.growth.feature_map)
        elif topic == Topic.EXCLUSION:
            (self.excluded.add if value else self.excluded.discard)(record.site)
            self.monitor.jump.disregard(record.site)
            if summary := self.records.get(record.site, Topic.SUMMARY):
                self._apply(summary)
        elif topic == Topic.CONCEPT:
            if not current:
                self.monitor.restart()
            self.concept, self.onset, self.witnesses = record.version, value.onset, value.witnesses
            if self.version(Topic.SEED) < self.concept:
                self.seed = None
            self._rebuild(self.shared.scaler)

    def _current_growth(self, scaler: Scaler) -> Growth:
        """A new concept or scaler starts with a linear model."""
        record, terms = self.records.get(CLUSTER, Topic.FEATURES), (self.concept, scaler.tag)
        return record.value if record and record.value.terms == terms and not self._linear else Growth(terms)

    def _rebuild(self, scaler: Scaler) -> None:
        self.growth = self._current_growth(scaler)
        self.shared: SharedModel = SharedModel(self._schema, scaler, self.onset, self._config)
        self.shared.take_map(self.growth.feature_map)
        for record in self.records.by_stamp:
            if record.topic == Topic.SUMMARY:
                self._apply(record)
