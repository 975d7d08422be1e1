"""Learns from SQLite's write-ahead log which pages of the file have been written.

The log's layout is that of https://www.sqlite.org/fileformat2.html#wal_file_format.
"""

import os
import struct
from pathlib import Path

_HEADER = struct.Struct(">16x8s8x")  # the salt, which changes whenever the log starts over
_FRAME = struct.Struct(">II8s8x")  # the page's number; not 0 if it ends a commit; the salt


class WrittenPages:
    def __init__(self, log: Path, page_size: int) -> None:
        self.numbers: set[int] = set()
        self._log, self._step = log, _FRAME.size + page_size
        self._salt, self._end = b"", 0  # of the latest commit

    def read_commit(self) -> None:
        """Call this after each commit, since the next write may start the log over."""
        with self._log.open("rb", buffering=0) as log:
            if not (header := log.read(_HEADER.size)):
                return
            if (salt := _HEADER.unpack(header)[0]) != self._salt:
                self._salt, self._end = salt, _HEADER.size
            for at in range(self._end, log.seek(0, os.SEEK_END) - self._step + 1, self._step):
                number, commits, salt = _FRAME.unpack(os.pread(log.fileno(), _FRAME.size, at))
                if salt != self._salt:
                    break
                self.numbers.add(number)
                if commits:  # frames past the last commit were rolled back, and will be overwritten
                    self._end = at + self._step
