"""A client for a peer's HTTP API, for dicts, numpy arrays, data frames and Arrow tables."""

from peer.client.answers import (
    BadRows,
    Explanation,
    Forgotten,
    Labelled,
    Member,
    NoModel,
    PeerError,
    Prediction,
    Unreachable,
)
from peer.client.asynchronous import AsyncClient
from peer.client.blocking import Client
from peer.client.calls import DEFAULT_URL
from peer.client.state import read_state, read_token

__all__ = [
    "DEFAULT_URL",
    "AsyncClient",
    "BadRows",
    "Client",
    "Explanation",
    "Forgotten",
    "Labelled",
    "Member",
    "NoModel",
    "PeerError",
    "Prediction",
    "Unreachable",
    "read_state",
    "read_token",
]
