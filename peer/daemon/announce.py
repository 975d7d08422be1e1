"""How a peer tells others on its machine that it is up: a file for clients, and a message for systemd."""

import json
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

ADDRESS_FILE = "addresses.json"


class AddressFile:
    """Exists while the peer runs. In between it is renamed and not deleted, so that it keeps its block
    and can be written again on a full disk."""

    def __init__(self, state: Path, addresses: Mapping[str, object]) -> None:
        self._path = state / ADDRESS_FILE
        self._spare = self._path.with_suffix(".spare")
        self._content = json.dumps(addresses).encode()
        self._published = False

    def publish(self) -> None:
        """Does nothing once it has worked. A failure must not stop predictions, so call it again later."""
        if self._published:
            return
        self.withdraw()  # that of a peer that was killed
        with suppress(OSError):
            self._spare.touch()
            with self._spare.open("r+b") as file:
                file.write(self._content)
                file.truncate()
            self._spare.replace(self._path)
            self._published = True

    def withdraw(self) -> None:
        with suppress(OSError):
            self._path.replace(self._spare)


def notify_systemd(state: str) -> None:
    """sd_notify(3), which a unit of Type=notify waits for."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
