"""Tell the files that driftpeer writes from a user's, by how they start."""

import re
from collections.abc import Callable
from pathlib import Path

_ONNX_START = re.compile(rb"\x08.\x12\x09driftpeer", re.DOTALL)  # the fields ir_version and producer_name


def holds(path: Path, format: str) -> bool:
    """Whether it is one of our JSON files of this `format`."""
    return re.search(rf'"format"\s*:\s*"{format}"'.encode(), _start(path)) is not None


def holds_onnx(path: Path) -> bool:
    """Whether it is one of our ONNX exports."""
    return _ONNX_START.match(_start(path)) is not None


def check_out(out: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    """Refuse an `--out` that would overwrite anything but an empty file or an earlier `kind`."""
    if out.is_dir() or (out.is_file() and out.stat().st_size and not is_kind(out)):
        raise ValueError(f"{out} exists, and is no {kind}; give another --out")


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)
