"""The flags that say which peer a command talks to."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from peer.client import Client

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def connection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives `command` a `client` argument."""

    @click.option(
        "--url", envvar="DRIFTPEER_URL", help="The peer's API. [default: that of --state, or port 8470 here]"
    )
    @click.option(
        "--state",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        envvar="DRIFTPEER_STATE",
        help="The peer's state folder, which holds its URL and token.",
    )
    @click.option(
        "--token-file", type=_FILE, envvar="DRIFTPEER_TOKEN_FILE", help="A copy of the peer's api.token."
    )
    @click.option(
        "--ca-file", type=_FILE, envvar="DRIFTPEER_CA_FILE", help="Certificates to trust for https."
    )
    @functools.wraps(command)
    def connected(
        url: str | None, state: Path | None, token_file: Path | None, ca_file: Path | None, **arguments: Any
    ) -> Any:
        with _connect(url, state, token_file, ca_file) as client:
            return command(client=client, **arguments)

    return connected


def _connect(url: str | None, state: Path | None, token_file: Path | None, ca_file: Path | None) -> "Client":
    from peer.client import DEFAULT_URL, Client, read_state, read_token

    if state and not url:
        url, _ = read_state(state)
    if state and not token_file:
        token_file = state / "api.token"
    return Client(url or DEFAULT_URL, read_token(token_file) if token_file else None, ca_file=ca_file)
