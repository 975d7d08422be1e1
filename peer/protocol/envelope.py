"""Seals a message with the cluster key, and opens only those of the same cluster.

The cipher is libsodium's secretbox, XSalsa20-Poly1305. Its nonces are long enough to draw at random for
ever (AES-GCM allows 2^32 messages a key, which 1,000 peers send in seven weeks), so there is no counter
that a fork, a restart or a copied state folder could repeat.
"""

import os
from collections.abc import Sequence
from hashlib import blake2b

from nacl.bindings import crypto_secretbox_easy, crypto_secretbox_open_easy
from nacl.exceptions import CryptoError

from peer.protocol.cluster import Cluster
from peer.protocol.method import Rejected

VERSION = 2
KEY_BYTES = 32

_MAGIC = b"DPG"
_PREFIX = 8  # magic 3, version 1, key id 4
_NONCE = 24
_HEADER = _PREFIX + _NONCE
_TERMS = 12  # schema 8, method 4
OVERHEAD = _HEADER + _TERMS + 16  # the tag


def key_id(key: bytes) -> bytes:
    """A name for a key that gives nothing away."""
    return blake2b(key=key, digest_size=4, person=b"driftpeer id").digest()


def message_id(sealed: bytes) -> bytes:
    """Half of the nonce: no two authentic messages share it."""
    return sealed[_PREFIX : _PREFIX + _NONCE // 2]


class Envelope:
    """Seals with the first of `keys`, and opens with any."""

    def __init__(self, cluster: Cluster, keys: Sequence[bytes]) -> None:
        self.keys = {key_id(key): key for key in keys}
        self._key = keys[0]
        self._prefix = _MAGIC + bytes([VERSION]) + key_id(keys[0])
        method = blake2b(cluster.method_variant.encode(), digest_size=4).digest()
        self._terms = cluster.schema.fingerprint + method

    def seal(self, message: bytes) -> bytes:
        nonce = os.urandom(_NONCE)
        return self._prefix + nonce + crypto_secretbox_easy(self._terms + message, nonce, self._key)

    def open(self, data: bytes) -> bytes:
        if len(data) < OVERHEAD or not data.startswith(_MAGIC):
            raise Rejected("malformed")
        if data[3] != VERSION:
            raise Rejected("version")
        key = self.keys.get(data[4:_PREFIX])
        if key is None:
            raise Rejected("key")
        try:
            plain = crypto_secretbox_open_easy(data[_HEADER:], data[_PREFIX:_HEADER], key)
        except CryptoError:
            raise Rejected("forged") from None
        if not plain.startswith(self._terms):
            raise Rejected("method" if plain.startswith(self._terms[:8]) else "schema")
        return plain[_TERMS:]
