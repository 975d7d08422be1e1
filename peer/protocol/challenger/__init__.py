"""The default method. docs/challenger.md explains the design."""

from peer.protocol.challenger.method import Challenger

__all__ = ["Challenger"]
