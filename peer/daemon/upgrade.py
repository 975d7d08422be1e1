"""Brings a state folder of format 1 up to date."""

import sqlite3
import struct
import time
from zlib import crc32

import msgpack
import numpy as np

from peer.learning.model import Floats, Model, outputs_for
from peer.privacy.local import LocalPrivacy
from peer.protocol.cluster import Cluster
from peer.protocol.method import Payload
from peer.schema.ids import id_text

# Of a `challenger` snapshot: the start of its head, up to the rows that the network had learned.
_HEAD = struct.Struct("<4I2Hd3fd")
_MAX_FULL_ENTRIES = 6000

# New in format 2. `removed` has the numbers of the rows that the saved node does not know to be gone.
ID_TABLES = (
    "CREATE TABLE ids (id TEXT, number INTEGER, PRIMARY KEY (id, number)) WITHOUT ROWID",
    "CREATE TABLE removed (number INTEGER PRIMARY KEY)",
)


def upgrade_tables(db: sqlite3.Connection) -> None:
    """In one transaction. Format 1 kept no times, so its rows count as just stored, in their order."""
    now = time.time()
    db.execute("BEGIN")
    # Format 1 left deleted rows in free pages, out of a wipe's reach. Pages that are freed now are zeroed.
    db.execute("CREATE TABLE filler (zeros BLOB)")
    while db.execute("PRAGMA freelist_count").fetchone()[0]:
        db.execute("INSERT INTO filler VALUES (zeroblob(65536))")
    db.execute("DROP TABLE filler")
    for table in ("batches", "pending"):
        db.execute(f"ALTER TABLE {table} ADD COLUMN time REAL NOT NULL DEFAULT {now!r}")
    # Format 1 took `7.0` and `7` for two ids. Of two waiting rows with one id, the later counts.
    db.create_function("id_text", 1, id_text)
    db.execute(
        "DELETE FROM pending WHERE position NOT IN (SELECT max(position) FROM pending GROUP BY id_text(id))"
    )
    db.execute("UPDATE pending SET id = id_text(id) WHERE id != id_text(id)")
    db.execute("ALTER TABLE batches ADD COLUMN details BLOB")
    db.execute("CREATE INDEX batches_by_row ON batches (last_row)")
    for table in ID_TABLES:
        db.execute(table)
    rows = db.execute("SELECT coalesce(max(last_row), 0) FROM batches").fetchone()[0]
    db.execute("UPDATE batches SET time = time - (? - last_row) * 2e-6 - 1", (rows,))
    if saved := db.execute("SELECT value FROM settings WHERE name = 'node'").fetchone():
        variant = msgpack.unpackb(saved[0])[1][1]
        if variant.startswith("challenger"):
            db.execute("UPDATE settings SET name = 'node 1' WHERE name = 'node'")
        if " " in variant:  # it names an epsilon, which those rows have spent
            spent = msgpack.packb([b"spent", b"", 0])
            db.execute("INSERT INTO settings VALUES ('privacy', ?, ?)", (spent, crc32(spent)))
    db.execute("PRAGMA user_version = 2")
    db.execute("COMMIT")


def released_model(snapshot: Payload, cluster: Cluster) -> Model | None:
    """The champion in a node's snapshot of format 1, if it has learned rows of this schema.

    It was held as a Gaussian in natural parameters: precisions, shifts, a tally of errors, and class counts.
    """
    fingerprint, variant, _, _, [[head, champion, _, frame, survey], *_] = snapshot
    schema = cluster.schema
    if fingerprint != schema.fingerprint:
        return None
    classes, terms = len(schema.classes), schema.width + 1
    outputs, lower = outputs_for(classes), terms * (terms + 1) // 2
    if outputs * lower <= _MAX_FULL_ENTRIES:
        values = np.frombuffer(champion, "<f4").astype(float)
        triangles, shifts, tail = np.split(values, [outputs * lower, outputs * (lower + terms)])
        precisions, (row, column) = np.zeros((outputs, terms, terms)), np.tril_indices(terms)
        precisions[:, row, column] = precisions[:, column, row] = triangles.reshape(outputs, -1)
        precisions += 0.06 * terms**0.5 * np.eye(terms)
        weights = np.linalg.solve(precisions, shifts.reshape(outputs, terms, 1))[:, :, 0]
    else:
        tail = np.frombuffer(champion, "<f4", 2 + classes).astype(float)
        weights = (
            np.frombuffer(champion, "<f2", offset=4 * len(tail)).astype(float).reshape(2, outputs, terms)[1]
        )
    expected, made, *counts = tail.tolist()
    if sum(counts) <= 0:
        return None
    if " " in variant:
        _restore_slopes(weights, LocalPrivacy(float(variant.split()[1]), schema.width, classes), survey)
    weights *= min(max((expected + 1) / (made + 1), 0.25), 1.0)
    *_, experience, pooled, _, _, born = _HEAD.unpack_from(head)
    scaling = np.frombuffer(frame, "<f4").astype(float).reshape(2, -1) if frame else (None, None)
    return Model(weights, max(1, round(experience + pooled - born)), None, *scaling)


def _restore_slopes(weights: Floats, privacy: LocalPrivacy, survey: bytes | None) -> None:
    """Under an epsilon the weights were those of noisy rows, whose means and squares are in `survey`."""
    width, shrink = weights.shape[1] - 1, (1 + privacy.variance) ** -0.5
    mean, signal = np.zeros(width), shrink**2
    if survey and (moments := np.frombuffer(survey, "<f2", offset=4).astype(float))[width]:
        mean = moments[:width]
        signal = float(np.clip((moments[width + 1 :] - mean**2).mean(), 0.2 * signal, signal))
    gain = privacy.variance * shrink**2 / signal
    weights[:, -1] -= gain * weights[:, :-1] @ mean
    weights[:, :-1] *= (1 + gain) * shrink
