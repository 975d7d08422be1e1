"""A site's writing of records, on the cluster's clock."""

from collections.abc import Callable

import msgspec

from peer.protocol.challenger.records import Topic
from peer.protocol.challenger.replica import Description, Replica
from peer.protocol.challenger.summary import Summary


class Publisher:
    def __init__(self, replica: Replica, now: Callable[[], float]) -> None:
        self.replica = replica
        self.now = now  # the site's own clock, which its rows' times are on
        self.offset = 0.0  # to the cluster's clock: the fastest of its peers'
        self.site = 0
        self.news: list[bytes] = []  # records that should not wait for the cycle

    @property
    def clock(self) -> float:
        return self.now() + self.offset

    def publish(
        self,
        site: int,
        topic: Topic,
        version: int,
        body: bytes | Callable[[float], bytes],
        urgent: bool = True,
    ) -> None:
        """`body` may depend on the record's stamp."""
        stamp = self.replica.stamp(site, topic, self.clock)
        data = self.replica.publish(
            site, topic, version, stamp, body if isinstance(body, bytes) else body(stamp)
        )
        if urgent:
            self.news.append(data)

    def renew(self, older_than: float) -> None:
        """Stamp the site's old records anew, so that they outlive their TTL."""
        for topic in (Topic.SUMMARY, Topic.DESCRIPTION):
            record = self.replica.records.get(self.site, topic)
            if record is not None and record.stamp < self.clock - older_than:
                body = record.value.pack if isinstance(record.value, Summary) else record.body
                self.publish(self.site, topic, record.version, body)

    def describe(self, name: str | None, held: int, settled: bool) -> None:
        """Tell the other sites this one's name, and how many rows it holds: roughly, while that grows."""
        old = self.replica.description_of(self.site)
        if old.name != name or (old.held != held and (settled or not old.held < held < 1.25 * old.held)):
            self.publish(self.site, Topic.DESCRIPTION, 0, msgspec.msgpack.encode(Description(name, held)))
