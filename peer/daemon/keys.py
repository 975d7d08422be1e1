"""cluster.key: one key a line, in hex. A peer seals with the first, and opens with any."""

import os
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path

from peer.protocol.envelope import KEY_BYTES

KEY_FILE = "cluster.key"


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def read_keys(folder: Path) -> list[bytes]:
    path = Path(folder, KEY_FILE)
    try:
        keys = [bytes.fromhex(line) for line in path.read_text(encoding="utf-8-sig").split()]
    except FileNotFoundError:
        raise ValueError(
            f"{path} does not exist; copy it from the folder that `driftpeer init` wrote"
        ) from None
    except ValueError:
        keys = []
    if not keys or any(len(key) != KEY_BYTES for key in keys):
        raise ValueError(f"{path} is damaged: each line must be a key of {2 * KEY_BYTES} hex digits")
    return keys


def create_key(folder: Path) -> None:
    with open(os.open(Path(folder, KEY_FILE), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(new_key().hex() + "\n")


def replace_keys(folder: Path, keys: Sequence[bytes]) -> None:
    """All at once, and with the file's owner and mode, since a running peer may read it at any time."""
    path = Path(folder, KEY_FILE).resolve()
    before = path.stat()
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, KEY_FILE)
        with draft.open("w") as file:
            file.writelines(key.hex() + "\n" for key in keys)
            file.flush()
            os.fsync(file.fileno())
        os.chown(draft, before.st_uid, before.st_gid)
        draft.chmod(before.st_mode)
        draft.replace(path)
