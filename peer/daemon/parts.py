"""What the API and the operator's controls need of the running peer that holds them."""

import asyncio
from typing import Any, Protocol

from peer.daemon.config import Options
from peer.daemon.events import Events
from peer.daemon.quality import QualityTracker
from peer.daemon.store import Store
from peer.daemon.versions import Versions
from peer.learning.encode import Encoder
from peer.learning.model import Floats, Labels
from peer.protocol.cluster import Cluster
from peer.protocol.method import Provenance
from peer.protocol.node import Node


class PeerParts(Protocol):
    cluster: Cluster
    options: Options
    encoder: Encoder
    store: Store
    node: Node
    versions: Versions
    quality: QualityTracker
    events: Events
    replayed: asyncio.Event

    def status(self) -> dict[str, Any]: ...

    def members(self) -> list[dict[str, Any]]: ...

    def observe(self, features: Floats, labels: Labels, provenance: Provenance) -> None: ...

    async def commit(self) -> None: ...
