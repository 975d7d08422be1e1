"""The flags that say which peer a command talks to."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from peer.cli.flags import FILE, FOLDER, option

if TYPE_CHECKING:
    from peer.client import Client

START_UP = 5.0  # seconds to wait for a peer that the line before may have started
PATIENCE = 30.0  # seconds to wait for a peer that goes away part of the way through a file


def connection_options(command: Callable[..., Any], wait: bool = False) -> Callable[..., Any]:
    """Gives `command` a `client` argument."""

    @option(
        "--url", metavar="URL", help="The peer's API: by default that of --state, or http://127.0.0.1:8470."
    )
    @option("--state", type=FOLDER, help="The peer's state folder, which holds its URL and token.")
    @option("--token-file", type=FILE, help="A copy of the peer's api.token.")
    @option("--ca-file", type=FILE, help="Certificates to trust for https.")
    @functools.wraps(command)
    def connected(
        url: str | None, state: Path | None, token_file: Path | None, ca_file: Path | None, **arguments: Any
    ) -> Any:
        from peer.client import PeerError

        if _is_flag("state"):  # it names the peer, whatever other peer the variables name
            url = url if _is_flag("url") else None
            token_file = token_file if _is_flag("token_file") else None
        elif url and state and not state.exists():  # a variable that is meant for `run`
            state = None
        connect = functools.partial(_connect, url, state, token_file, ca_file)
        if wait and state:
            _await_start(connect, state)
        if state and not state.exists():
            raise ValueError(f"the state folder {state} does not exist; `driftpeer run` makes it")
        with connect() as client:
            try:
                return command(client=client, **arguments)
            except PeerError as error:
                raise _advised(error, client, named=bool(url or state), token=token_file or state) from None

    return connected


def waiting_connection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """As `connection_options`, and gives the peer of --state a moment to start."""
    return connection_options(command, wait=True)


def _is_flag(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _connect(url: str | None, state: Path | None, token_file: Path | None, ca_file: Path | None) -> "Client":
    from peer.client import DEFAULT_URL, Client, read_state, read_token

    if state and url is None:
        url, _ = read_state(state)
    if state and not token_file:
        token_file = state / "api.token"
    token = read_token(token_file) if token_file else None
    return Client(DEFAULT_URL if url is None else url, token, ca_file=ca_file)


def _await_start(connect: Callable[[], "Client"], state: Path) -> None:
    deadline, told = time.monotonic() + START_UP, False
    while time.monotonic() < deadline:
        try:
            with connect() as client:
                client.ready()
            return
        except OSError as error:
            # Only these two end once the peer is up: no file yet, and nothing listening yet.
            if not isinstance(error.__context__ or error, FileNotFoundError | ConnectionRefusedError):
                return
        if not told:
            click.echo(f"Waiting for a peer to start in {state}", err=True)
            told = True
        time.sleep(0.1)


def _advised(error: OSError, client: "Client", named: bool, token: Path | None) -> Exception:
    """The error, with the flag that would mend it."""
    from urllib.parse import urlsplit

    from peer.client import Unreachable

    status = getattr(error, "status", None)
    if status == 401 and token is None:
        return ValueError("the peer needs its token: give --state DIR, or its api.token as --token-file")
    if status == 401:
        return OSError(f"the token from {token} is not that of the peer at {client.url}")
    if status == 404 and urlsplit(client.url).path:
        return ValueError(f"there is no peer's API under {client.url}; give --url without the path")
    if isinstance(error, Unreachable) and not named:
        return OSError(f"{error}; start one with `driftpeer run`, or name another with --url or --state")
    return error
