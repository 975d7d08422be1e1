"""Send a table's rows to a peer, each exactly once, however often the work is interrupted."""

import copy
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path

from peer.cli.bookmark import FeedBookmark
from peer.cli.screening import BATCH_ROWS
from peer.cli.tables import note
from peer.client import Client
from peer.data.batch import Batch, concatenate
from peer.data.table import Table

QUIET = 1.0  # seconds without a write, after which a last line with no line end counts as whole
AHEAD = 8  # batches, about as many as a block of a file makes


def unless_growing(batches: Iterator[Batch], table: Table, file: Path, size: int) -> Iterator[Batch]:
    """Leave out a last row with no line end, if the file has grown from `size` or is about to."""
    for batch in batches:
        if table.is_unended(batch):
            time.sleep(min(QUIET, max(0.0, file.stat().st_mtime + QUIET - time.time())))
            if file.stat().st_size != size:
                note(f"{table.name}: line {batch.lines[0]} is still being written; the next run sends it")
                return
        yield batch


def read_ahead(batches: Iterator[Batch], thread: Executor) -> Iterator[Batch]:
    """The next few are read while the peer stores one. An error comes after the rows before it."""
    ahead = deque(thread.submit(next, batches, None) for _ in range(AHEAD))
    while batch := ahead.popleft().result():
        ahead.append(thread.submit(next, batches, None))
        yield batch


class Cursor:
    """Batches, cut where the caller likes."""

    def __init__(self, batches: Iterator[Batch]) -> None:
        self._batches = batches
        self._rest: Batch | None = None

    def peek(self) -> Batch | None:
        self._rest = self._rest or next(self._batches, None)
        return self._rest

    def take(self, most: int) -> Batch | None:
        batch = self.peek()
        if batch is None or len(batch) <= most:
            self._rest = None
            return batch
        self._rest = batch[most:]
        return batch[:most]

    def take_exactly(self, count: int) -> Iterator[Batch]:
        """Fewer only if the rows run out."""
        while count and (batch := self.take(count)):
            count -= len(batch)
            yield batch


class Feed:
    """With a `path`, the bookmark is kept there."""

    def __init__(
        self, client: Client, batches: Iterator[Batch], path: Path | None, is_unended: Callable[[Batch], bool]
    ) -> None:
        self._is_unended = is_unended
        self._client, self._cursor, self._path = client, Cursor(batches), path
        self._bookmark = FeedBookmark()
        self.passed = 0  # rows that the peer had before this run
        self.sent = 0  # and that it has acknowledged since
        self.in_doubt = 0  # rows of a request that is not answered yet

    def skip(self, count: int) -> None:
        for batch in self._cursor.take_exactly(count):
            self._add(batch)
        self.passed = self._bookmark.rows

    def resume(self, saved: FeedBookmark, name: str, id_column: str | None) -> None:
        """Go past the rows that were sent before, having checked that they are the same rows."""
        if not saved.rows or not (first := self._cursor.peek()):
            return
        start = FeedBookmark()
        start.add(first[:1])
        if saved.finished and not start.starts_like(saved):
            return  # a new file under the old name
        whole = saved.before_unended()
        self.skip(whole.rows if whole else saved.rows - saved.in_doubt)
        if whole and self._bookmark.matches(whole) and self._next_row_changed(saved):
            note(f"{name}: the last row sent was half written. The peer keeps it, and gets it whole too.")
            return
        self.skip(saved.rows - saved.in_doubt - self.passed)
        in_doubt = list(self._cursor.take_exactly(saved.in_doubt))
        for batch in in_doubt:
            self._add(batch)
        if not self._bookmark.matches(saved):
            self.passed = 0
            has_ids = id_column is not None and saved.covers(id_column) and start.covers(id_column)
            raise ValueError(_advice_on_change(name, saved.rows, has_ids))
        self._bookmark.run = saved.run
        if in_doubt:
            self._learn(concatenate(in_doubt))

    def send(self, rate: float | None, on_batch: Callable[[], None]) -> None:
        most = BATCH_ROWS if rate is None else max(1, int(min(BATCH_ROWS, rate / 10)))
        due = time.monotonic()
        while batch := self._next(most):
            if rate is not None:
                # Time lost to a slow peer or a quiet pipe is not made up in a burst.
                due = max(due, time.monotonic() - 0.1) + len(batch) / rate
                time.sleep(max(0.0, due - time.monotonic()))
            self._add(batch)
            self._save(in_doubt=len(batch))
            self._learn(batch)
            on_batch()
        self._save(in_doubt=0, finished=True)

    def _add(self, batch: Batch) -> None:
        self._bookmark.add(batch, self._is_unended(batch))

    def _next_row_changed(self, saved: FeedBookmark) -> bool:
        """Whether the next row is another than the last that `saved` counts."""
        if not (batch := self._cursor.peek()):
            return False
        ahead = copy.copy(self._bookmark)
        ahead.add(batch[:1])
        return not ahead.matches(saved)

    def _next(self, most: int) -> Batch | None:
        try:
            return self._cursor.take(most)
        except ValueError:
            self._save(in_doubt=0)
            raise

    def _learn(self, batch: Batch) -> None:
        self.in_doubt = len(batch)
        with batch.located():
            self._client.learn(batch.columns, key=f"{self._bookmark.run}-{self._bookmark.rows}")
        self.sent, self.in_doubt = self.sent + len(batch), 0

    def _save(self, in_doubt: int, finished: bool = False) -> None:
        self._bookmark.in_doubt, self._bookmark.finished = in_doubt, finished
        if self._path and self._bookmark.rows:  # a file that is empty for a moment keeps its place
            self._bookmark.save(self._path)


def _advice_on_change(name: str, sent: int, has_ids: bool) -> str:
    """What to do when the `sent` rows are no longer the start of the file."""
    if has_ids:
        advice = (
            "Give --again: a row replaces the one with its id, so only rows without an id count twice. "
            "A removed row stays at the peer until `driftpeer forget` erases it."
        )
    else:
        advice = (
            f"If new rows are only at the end, give --skip N, where N is {sent:,} less any that were "
            "removed. --again sends the whole file, and rows that the peer has then count twice."
        )
    return (
        f"{sent:,} rows of {name} went to this peer before, and have changed since: "
        f"some were edited or removed, or others put among them. {advice}"
    )
