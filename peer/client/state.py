"""Where a peer on this machine is, and its token, from its state folder."""

import json
from os import PathLike
from pathlib import Path


def read_state(state: str | PathLike[str]) -> tuple[str, str]:
    """The URL and token of the peer that runs in `state`, in the order that a client takes them."""
    try:
        return json.loads(Path(state, "addresses.json").read_bytes())["url"], read_token(
            Path(state, "api.token")
        )
    except FileNotFoundError:
        raise OSError(
            f"no peer is running with the state folder {state}; `driftpeer run` starts one"
        ) from None


def read_token(file: str | PathLike[str]) -> str:
    return Path(file).read_text(encoding="utf-8-sig", errors="replace").strip().partition("\n")[0].strip()
