"""A file that an operator may change while the peer runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")


class WatchedFile(Generic[T]):
    """`value` is the last good result of `load`, and `error` says why the file is of no use now."""

    def __init__(self, path: Path, load: Callable[[], T], value: T) -> None:
        self.value = value
        self.error: str | None = None
        self._path, self._load = path, load
        self._content: bytes | None = None

    def reload(self) -> bool:
        """Returns whether the value has changed."""
        before = self.value
        try:
            content = self._path.read_bytes()
            if content != self._content:
                self.value, self._content = self._load(), content
            self.error = None
        except OSError as error:
            self.error = f"{self._path}: {error.strerror}"
        except ValueError as error:
            self.error = str(error)
        return self.value != before
