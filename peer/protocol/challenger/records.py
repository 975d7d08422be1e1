"""The records that all peers replicate. Each has a key, and a later one replaces an earlier."""

import struct
from bisect import bisect_left
from dataclasses import dataclass
from enum import IntEnum
from typing import Any
from zlib import crc32

CLUSTER = 0  # in place of a site, for a record that any site may write
MAX_TIME = 2.0**40  # seconds; a float64 still tells milliseconds apart
MAX_VERSION = 2**31 - 1  # from here on, only stamps tell records apart

_HEAD = struct.Struct("<QBId")  # site, kind, version, stamp


class Topic(IntEnum):
    SUMMARY = 0  # a site's fit of its rows
    REPORT = 1  # how the shared model did on a site's latest rows
    CONCEPT = 2  # the latest sudden drift
    SCALER = 3
    SEED = 4  # a model to serve until the shared one is as good
    DESCRIPTION = 5  # a site's name, and how many rows it holds back
    EXCLUSION = 6  # whether a site is left out; any site may write it
    FEATURES = 7  # the feature map
    PROBE = 8  # a site's part in the trial of a feature map


@dataclass(slots=True, weakref_slot=True, eq=False)
class Record:
    data: bytes  # as sent; the other fields follow from it
    site: int
    topic: int
    version: int
    stamp: float  # on the cluster's clock
    tag: int  # a checksum of `data`
    key: int  # site and topic
    value: Any = None  # what the body says

    @classmethod
    def parse(cls, data: bytes) -> "Record":
        site, topic, version, stamp = _HEAD.unpack_from(data)
        if not (abs(stamp) < MAX_TIME and version <= MAX_VERSION):
            raise ValueError("out of range")
        return cls(data, site, topic, version, stamp, crc32(data), site << 8 | topic)

    @property
    def rank(self) -> tuple[int, float, int]:
        """Of two records with one key, the higher holds."""
        return self.version, self.stamp, self.tag

    @property
    def expires(self) -> bool:
        """What a site says of itself lives only for a TTL."""
        return self.site != CLUSTER and self.topic != Topic.EXCLUSION

    @property
    def body(self) -> bytes:
        return self.data[_HEAD.size :]


def pack_record(site: int, topic: Topic, version: int, stamp: float, body: bytes) -> bytes:
    return _HEAD.pack(site, topic, version, stamp) + body


class RecordSet:
    """Merging is idempotent and commutative, so loss, repeats and partitions need no special case."""

    def __init__(self) -> None:
        self.by_stamp: list[Record] = []
        self.checksum = 0
        self.held: set[bytes] = set()  # the records' data
        self._stamps: list[float] = []
        self._tags = bytearray()  # in the same order, as a digest has them
        self._by_key: dict[int, Record] = {}

    def get(self, site: int, topic: Topic) -> Record | None:
        return self._by_key.get(site << 8 | topic)

    def add(self, record: Record) -> bool:
        """False if a later record with its key is here."""
        if old := self._by_key.get(record.key):
            if old.rank >= record.rank:
                return False
            self.remove(old)
        self._by_key[record.key] = record
        at = bisect_left(self._stamps, record.stamp)
        self._stamps.insert(at, record.stamp)
        self.by_stamp.insert(at, record)
        self._tags[4 * at : 4 * at] = record.tag.to_bytes(4, "little")
        self.held.add(record.data)
        self.checksum ^= record.tag
        return True

    def remove(self, record: Record) -> None:
        at = self.by_stamp.index(record, bisect_left(self._stamps, record.stamp))
        del self._by_key[record.key], self.by_stamp[at], self._stamps[at], self._tags[4 * at : 4 * at + 4]
        self.held.remove(record.data)
        self.checksum ^= record.tag

    def digest(self, low: float, high: float) -> bytes:
        """The tags of the records `between` these stamps."""
        return bytes(self._tags[4 * bisect_left(self._stamps, low) : 4 * bisect_left(self._stamps, high)])

    def between(self, low: float, high: float) -> list[Record]:
        return self.by_stamp[bisect_left(self._stamps, low) : bisect_left(self._stamps, high)]
