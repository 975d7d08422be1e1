"""The HTTP API that users call."""

from peer.daemon.api.server import serve
from peer.daemon.api.service import NoModel, Service

__all__ = ["NoModel", "Service", "serve"]
