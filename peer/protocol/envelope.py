"""Seals a message with the cluster key, and opens only those of the same cluster.

Each message is encrypted under a key of its own, derived from the cluster key and a random 128-bit
salt. AES-GCM's limit of 2^32 random nonces for one key therefore never applies, and there is no counter
that a fork, a restart or a copied state folder could repeat.
"""

import os
from collections.abc import Sequence
from hashlib import blake2b

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from peer.protocol.cluster import Cluster
from peer.protocol.method import Rejected

VERSION = 1
KEY_BYTES = 32

_MAGIC = b"DPG"
_HEADER = 24  # magic 3, version 1, key id 4, salt 16
_TERMS = 12  # schema 8, method 4
OVERHEAD = _HEADER + _TERMS + 16  # the tag
_NONCE = bytes(12)


def key_id(key: bytes) -> bytes:
    """A name for a key that gives nothing away."""
    return blake2b(key=key, digest_size=4, person=b"driftpeer id").digest()


def _cipher(key: bytes, header: bytes) -> AESGCM:
    return AESGCM(blake2b(header, key=key, digest_size=32, person=b"driftpeer seal").digest())


class Envelope:
    """Seals with the first of `keys`, and opens with any."""

    def __init__(self, cluster: Cluster, keys: Sequence[bytes]) -> None:
        self.keys = {key_id(key): key for key in keys}
        self._key = keys[0]
        self._prefix = _MAGIC + bytes([VERSION]) + key_id(keys[0])
        self._terms = cluster.schema.fingerprint + blake2b(cluster.method.encode(), digest_size=4).digest()

    def seal(self, message: bytes) -> bytes:
        header = self._prefix + os.urandom(16)
        return header + _cipher(self._key, header).encrypt(_NONCE, self._terms + message, header)

    def open(self, data: bytes) -> bytes:
        if len(data) < OVERHEAD or not data.startswith(_MAGIC):
            raise Rejected("malformed")
        if data[3] != VERSION:
            raise Rejected("version")
        key = self.keys.get(data[4:8])
        if key is None:
            raise Rejected("key")
        header = data[:_HEADER]
        try:
            plain = _cipher(key, header).decrypt(_NONCE, data[_HEADER:], header)
        except InvalidTag:
            raise Rejected("forged") from None
        if not plain.startswith(self._terms):
            raise Rejected("method" if plain.startswith(self._terms[:8]) else "schema")
        return plain[_TERMS:]
