"""Compressed files and zip archives, unpacked as they are read."""

import importlib
import io
import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from peer.data.batch import TableError
from peer.schema.names import listing

if TYPE_CHECKING:
    from zipfile import ZipFile

# Past this size, data that has grown by more than this factor is taken for a decompression bomb.
FREE_BYTES, MAX_GROWTH = 8 * 2**20, 500

COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9]1AY&SY)|(?P<lzma>\xfd7zXZ\0)|(?P<zstd>\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18)"
)


class _Counted(io.RawIOBase):
    """A file whose bytes are counted as a decompressor reads them, and which that cannot close."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.count = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer)
        self.count += size
        return size


class _Unpacked(io.RawIOBase):
    """What `unpack` makes of `file`. It can go back only to its start."""

    def __init__(self, file: io.BufferedReader, name: str, codec: str, unpack: Callable[[Any], Any]) -> None:
        self._file, self._name, self._codec, self._unpack = file, name, codec, unpack
        self._packed = _Counted(file)
        self._stream: Any = None
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def fileno(self) -> int:
        return self._file.fileno()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (offset, whence) != (0, os.SEEK_SET):
            raise io.UnsupportedOperation("compressed data can be read only from its start")
        self._file.seek(0)
        self._packed, self._stream, self._position = _Counted(self._file), None, 0
        return 0

    def readinto(self, buffer: Any) -> int:
        try:
            if self._stream is None:
                self._stream = self._unpack(self._packed)
            data = self._stream.read(len(buffer))
        except TableError:
            raise
        except Exception as error:  # each library has errors of its own
            raise damaged(self._name, self._codec, error) from None
        buffer[: len(data)] = data
        self._position += len(data)
        if self._packed.count:  # a zip archive reads the file itself, and its sizes were checked on opening
            _check_growth(self._name, self._packed.count, self._position)
        return len(data)


def damaged(name: str, kind: str, error: BaseException) -> TableError:
    return TableError(f"{name}: the {kind} data is damaged or cut short ({error})")


def decompress(file: io.BufferedReader, name: str, codec: str) -> io.BufferedReader:
    """`codec` is a group of `COMPRESSION`."""
    return io.BufferedReader(_Unpacked(file, name, codec, partial(_decompressor, codec)))


def _decompressor(codec: str, packed: Any) -> Any:
    if codec == "zstd":  # the one that Python lacks
        import pyarrow as pa

        return pa.CompressedInputStream(pa.PythonFile(packed, "r"), codec)
    return importlib.import_module(codec).open(packed)


def open_archive(file: io.BufferedReader, name: str) -> "ZipFile":
    import zipfile

    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise damaged(name, "zip", error) from None
    _check_growth(name, os.fstat(file.fileno()).st_size, unpacked_size(archive))
    return archive


def unpacked_size(archive: "ZipFile") -> int:
    return sum(member.file_size for member in archive.infolist())


def only_member(archive: "ZipFile", file: io.BufferedReader, name: str) -> io.BufferedReader:
    """The one file in an archive, apart from the hidden ones that macOS adds."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not os.path.basename(member.filename).startswith(".")
    ]
    if len(members) != 1:
        held = (
            f"{len(members):,} files ({listing([m.filename for m in members], 4)})" if members else "no file"
        )
        raise TableError(f"{name} is a zip archive of {held}; unpack it, and give the one table")
    if members[0].flag_bits & 1:
        raise TableError(f"{name} is a zip archive with a password; unpack it first")
    return io.BufferedReader(_Unpacked(file, name, "zip", lambda _: archive.open(members[0])))


def _check_growth(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_BYTES, MAX_GROWTH * packed):
        raise TableError(
            f"{name} unpacks to over {MAX_GROWTH} times its size, the limit; if you trust it, unpack it first"
        )
