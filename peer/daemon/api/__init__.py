"""The HTTP API that users call."""

from peer.daemon.api.server import serve
from peer.daemon.api.service import ModelUnavailable, Service

NoModel = ModelUnavailable  # the name under which programs that embed a peer catch it

__all__ = ["ModelUnavailable", "NoModel", "Service", "serve"]
