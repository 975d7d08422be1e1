"""How far a file has been fed to a peer, kept on disk so that `feed` can resume."""

import fcntl
import hashlib
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from peer.data.batch import Batch
from peer.schema.names import fold_case

VERSION = 1


class FeedBookmark(msgspec.Struct):
    """Saved before each request. Rows are counted after skipped ones are left out."""

    version: int = VERSION
    run: str = msgspec.field(default_factory=lambda: secrets.token_hex(12))  # starts each idempotency key
    rows: int = 0  # sent, or about to be
    in_doubt: int = 0  # the last of those, until the peer has acknowledged them
    finished: bool = False
    first: dict[str, int] = {}  # checksums by column, of the first row
    sums: dict[str, int] = {}  # and of all `rows`
    # And of all but the last, if that had no line end: its writer may still add to it.
    whole_sums: dict[str, int] | msgspec.UnsetType = msgspec.UNSET

    def add(self, batch: Batch, unended: bool = False) -> None:
        self.whole_sums = self.sums if unended else msgspec.UNSET
        if not self.rows:
            self.first = _checksums(batch[:1], {})
        self.sums = _checksums(batch, self.sums)
        self.rows += len(batch)

    def covers(self, column: str) -> bool:
        """Whether the rows had this column."""
        return fold_case(column) in self.sums

    def starts_like(self, other: "FeedBookmark") -> bool:
        return _agree(self.first, other.first)

    def matches(self, other: "FeedBookmark") -> bool:
        return self.rows == other.rows and _agree(self.sums, other.sums)

    def before_unended(self) -> "FeedBookmark | None":
        """The place before the last row, if that had no line end."""
        if self.whole_sums is msgspec.UNSET:
            return None
        return FeedBookmark(rows=self.rows - 1, sums=self.whole_sums)

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(self))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def load_bookmark(path: Path) -> FeedBookmark:
    try:
        bookmark = msgspec.json.decode(path.read_bytes(), type=FeedBookmark)
    except FileNotFoundError:
        return FeedBookmark()
    except msgspec.DecodeError:
        raise ValueError(f"{path} is damaged, so feeding cannot resume; give --again or --skip") from None
    if bookmark.version != VERSION:
        raise ValueError(f"{path} is from another version of driftpeer; give --again or --skip")
    return bookmark


@contextmanager
def bookmark_path(file: Path, peer_id: str) -> Iterator[Path]:
    """Where this file's bookmark for this peer is, locked against a second `feed`."""
    folder = (
        Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "driftpeer" / "feed"
    )
    name = hashlib.sha256(os.fsencode(f"{peer_id} {file.resolve()}")).hexdigest()[:32]
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        lock = (folder / f"{name}.lock").open("w")
    except OSError as error:
        raise OSError(
            f"feed keeps its place in {folder}: {error.strerror}; set XDG_STATE_HOME to a writable folder"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"{file} is being fed to this peer already") from None
        yield folder / f"{name}.json"


def _checksums(batch: Batch, sums: dict[str, int]) -> dict[str, int]:
    """Of values, not of text, and the same however the rows are cut into batches."""
    result = {}
    for name, cells in batch.columns.items():
        if cells.dtype == object:
            data = "".join([f"{cell or ''}\0" for cell in cells.tolist()]).encode(errors="replace")
        else:
            data = cells.tobytes()
        key = fold_case(name)
        result[key] = zlib.crc32(data, sums.get(key, 0))
    return result


def _agree(ours: dict[str, int], theirs: dict[str, int]) -> bool:
    """A column that the cluster's schema has gained or lost since does not count."""
    return all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
