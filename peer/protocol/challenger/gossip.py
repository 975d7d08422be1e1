"""Anti-entropy: peers tell each other which records they hold, and send what is missing."""

import struct
from collections.abc import Iterable
from math import inf
from random import Random
from typing import Annotated

import msgspec

from peer.protocol.challenger.census import CENSUS_BYTES
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.records import MAX_TIME, Record, RecordSet, Topic
from peer.protocol.method import Payload

ROOM = 1030  # bytes of a datagram that are left for records in a reply,
ROOM_BESIDE_VIEW = 860  # and for records and digest in a cycle's message


class Message(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    clock: Annotated[float, msgspec.Meta(gt=-MAX_TIME, lt=MAX_TIME)]
    checksum: int | None  # of all the sender's records; None in a message that calls for no comparison
    records: list[bytes] = []
    digest: bytes | None = None  # the tags of all the sender's records with stamps from `low` up to `high`
    low: float = -inf
    high: float = inf
    census: Annotated[bytes, msgspec.Meta(max_length=CENSUS_BYTES)] | None = None

    def __post_init__(self) -> None:
        if len(self.digest or b"") % 4:
            raise ValueError("not a digest")


class Gossip:
    """At rest a message is a clock and a checksum. After news it also has the newest records and a digest."""

    def __init__(self, records: RecordSet, config: Config, random: Random) -> None:
        self._records, self._config, self._random = records, config, random
        self._calm = config.linger  # cycles since the last news, or sign of a difference
        self._abreast = False  # the last digest was of the newest records, and drew no full reply
        self._swept = 0  # the place among the records at which the last digest of older ones ended

    def stir(self) -> None:
        self._calm = 0

    def message(self, clock: float, count: bytes | None = None, large: bool = False) -> Payload:
        """`count` is the census.

        A large cluster always has news. So a peer that keeps up asks for it in every other cycle, which
        saves replies, and in between looks for gaps among the older records.
        """
        self._calm += 1
        if self._calm > self._config.linger:
            return [clock, self._records.checksum, *([[], None, 0, 0, count] if count else ())]
        digest, low, high = self._digest(older=large and self._abreast)
        self._abreast = high == inf
        newest = _fitting(reversed(self._records.by_stamp), ROOM_BESIDE_VIEW - len(digest))
        return [clock, self._records.checksum, newest, digest, low, high, *([count] if count else ())]

    def reply(self, message: Message, clock: float, sites: int, large: bool) -> Payload | None:
        """For a message whose records have been merged."""
        if message.checksum is None and message.records:
            sizes = [len(data) + 3 for data in message.records]
            self._abreast &= sum(sizes) + max(sizes) <= ROOM
        if message.checksum == self._records.checksum:
            return None
        if message.digest is not None:
            theirs = set(struct.unpack(f"<{len(message.digest) // 4}I", message.digest))
            missing = [r for r in self._records.between(message.low, message.high) if r.tag not in theirs]
            if missing and large and self._calm < 2 and self._can_wait(missing):
                return None
            if missing:
                budget = self._config.budget
                budget = budget * (len(missing) > 2 * self._config.digest) if large else budget // (sites + 1)
                room = max(budget, ROOM, len(missing[-1].data) + 3)
                return [clock, None, _fitting(reversed(missing), room)]
        elif message.checksum is None:
            return None
        # This peer may lack something, so its next message has a digest: behind NAT, only replies reach it.
        self._calm = min(self._calm, self._config.linger - 1)
        if message.checksum is None or (message.digest is not None and self._calm < 2):
            return None
        return [clock, None, [], *self._digest()]

    def _can_wait(self, missing: list[Record]) -> bool:
        """Whether they are routine, fill under half a reply, and are so new that later digests will tell."""
        newest = self._records.by_stamp[-self._config.digest // 2 :]
        return (
            missing[0].stamp >= newest[0].stamp
            and 2 * sum(len(record.data) + 3 for record in missing) < ROOM
            and all(record.topic <= Topic.REPORT for record in missing)
        )

    def _digest(self, older: bool = False) -> tuple[bytes, float, float]:
        """Mostly of the newest records. Now and then of older ones, and more often as news dies down."""
        ordered, size = self._records.by_stamp, self._config.digest
        end = len(ordered)
        if end > size and (older or self._random.random() < (0.1 if self._calm < 3 else 0.7)):
            # In turn, since lots would leave some gaps unfound for very long.
            self._swept = (min(self._swept, end) if self._swept > size else end) - size
            end = max(self._swept, size)
        low = ordered[end - size].stamp if end > size else -inf
        high = ordered[end].stamp if end < len(ordered) else inf
        return self._records.digest(low, high), low, high


def _fitting(records: Iterable[Record], room: int) -> list[bytes]:
    chosen = []
    for record in records:
        room -= len(record.data) + 3
        if room < 0:
            break
        chosen.append(record.data)
    return chosen
