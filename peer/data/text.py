"""Cut a file or a pipe into blocks of whole lines."""

import codecs
import io
import os
import select
from collections.abc import Callable, Iterator
from typing import NamedTuple

from peer.data.batch import Origin, TableError

HEAD_BYTES = 1 << 18  # the layout is judged from this much
BLOCK_BYTES = 1 << 21
BLOCK_CELLS = 1 << 20
MAX_ROW_CHARS = 1 << 24
_PATIENCE = 0.1  # seconds of silence on a pipe before the rows so far are handed on


class Block(NamedTuple):
    text: str  # ends with a line end, which is always "\n"
    first: int  # the number of its first line, counting from 1
    lines: int


class Text:
    """An open file's text. Only a file that can seek is read more than once."""

    def __init__(self, file: io.BufferedReader, origin: Origin, encoding: str | None) -> None:
        self._file, self._origin, self._encoding = file, origin, encoding or "utf-8-sig"
        try:
            "".encode(self._encoding)
        except LookupError:
            raise TableError(f"{encoding!r} is not a text encoding; try cp1252 or utf-16") from None
        self._chunks = self._decode()
        self._fresh = True
        self._unended: int | None = None
        self.head = ""
        # A header and a row, or one line of JSON: a pipe may be in no hurry to give more.
        while self.head.lstrip().count("\n") < (1 if self.head.startswith("{") else 2) and self.more():
            pass

    def blocks(self, skip: int, cut: Callable[[str], int]) -> Iterator[Block]:
        """Blocks after the first `skip` lines. `cut` says where a text's last whole row ends."""
        if self._fresh:
            pending, self._fresh = self.head, False
        else:
            self._file.seek(0)
            pending, self._chunks = "", self._decode()
        line = 1
        while True:
            if line <= skip:
                *skipped, pending = pending.split("\n", skip - line + 1)
                line += len(skipped)
            if end := cut(pending):
                block = Block(pending[:end], line, pending.count("\n", 0, end))
                pending, line = pending[end:], line + block.lines
                yield block
            if len(pending) > MAX_ROW_CHARS:
                reason = f"the row is over {MAX_ROW_CHARS:,} characters long; is a quote left open?"
                raise self._origin.error(line, reason)
            if (chunk := self._next(pending, line)) is None:
                break
            pending += chunk
        if pending and line > skip:
            self._unended = line
            yield Block(pending + "\n", line, pending.count("\n") + 1)

    def line_blocks(self, skip: int, columns: int) -> Iterator[Block]:
        """Blocks of a row a line. Rows may leave cells out, so little text can make many cells."""
        most = max(1, BLOCK_CELLS // columns)
        for block in self.blocks(skip, last_line_end):
            if block.lines <= most:
                yield block
                continue
            lines = io.StringIO(block.text).readlines()
            for at in range(0, len(lines), most):
                part = lines[at : at + most]
                yield Block("".join(part), block.first + at, len(part))

    def fraction(self) -> float | None:
        if not self._file.seekable():
            return None
        descriptor = self._file.fileno()  # of the file on disk, also where that is compressed
        return os.lseek(descriptor, 0, os.SEEK_CUR) / max(1, os.fstat(descriptor).st_size)

    def unended(self) -> int | None:
        """The last row's line, once that has been read and has no line end. It is a block of its own."""
        return self._unended

    def whole(self, most: int) -> str | None:
        """All of the text, in place of `blocks`. None if it has over `most` characters."""
        chunks, size, line = [self.head], len(self.head), 1
        while size <= most and (chunk := self._next(chunks[-1], line)) is not None:
            size, line = size + len(chunk), line + chunks[-1].count("\n")
            chunks.append(chunk)
        return "".join(chunks) if size <= most else None

    def more(self) -> bool:
        """Lengthen `head`, for a header that goes on past it."""
        chunk = self._next(self.head, 1)
        self.head += chunk or ""
        return chunk is not None and len(self.head) <= MAX_ROW_CHARS

    def _next(self, pending: str, line: int) -> str | None:
        """The chunk that follows `pending`, which starts on `line`."""
        try:
            return next(self._chunks, None)
        except UnicodeError as error:
            name = self._encoding.removesuffix("-sig").upper()
            reason = f"this is not {name} text; name its encoding with --encoding, such as cp1252 or utf-16"
            if getattr(error, "reason", "") == "unexpected end of data":
                reason = "the file ends in the middle of a character; it is cut short, or needs --encoding"
            raise self._origin.error(line + pending.count("\n"), reason) from None

    def _decode(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self._encoding)()
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        size = HEAD_BYTES
        try:
            while data := self._read(size):
                size = BLOCK_BYTES
                if chunk := line_ends.decode(decoder.decode(data)):
                    yield chunk
            yield line_ends.decode(decoder.decode(b"", final=True), final=True)
        except UnicodeDecodeError as error:
            # The text before the fault is sound, and the lines in it lead to the fault's own.
            yield line_ends.decode(error.object[: error.start].decode(error.encoding, "replace"))
            raise

    def _read(self, size: int) -> bytes:
        if self._file.seekable() or not isinstance(self._file.raw, io.FileIO):
            return self._file.read(size)
        data = bytearray(self._file.read1(size))
        while data and len(data) < size and select.select([self._file], [], [], _PATIENCE)[0]:
            if not (part := os.read(self._file.fileno(), size - len(data))):
                break
            data += part
        return bytes(data)


def last_line_end(text: str) -> int:
    return text.rfind("\n") + 1
