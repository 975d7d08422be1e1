"""`driftpeer run`"""

import os
import sys
from pathlib import Path
from typing import Any

import click

_FOLDER = click.Path(file_okay=False, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _option(name: str, **settings: Any) -> Any:
    variable = "DRIFTPEER_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, show_default=True, **settings)


@click.command("run")
@_option("--cluster", type=_FOLDER, required=True, help="The folder that `driftpeer init` wrote.")
@_option("--state", type=_FOLDER, required=True, help="This peer's own folder; made if missing.")
@_option("--gossip", metavar="HOST:PORT", default="0.0.0.0:7470", help="UDP and TCP. [::]:PORT adds IPv6.")
@_option("--http", metavar="HOST:PORT", default="127.0.0.1:8470", help="Where the API listens.")
@_option("--advertise", metavar="HOST:PORT", help="Where peers reach this one, if a port is forwarded to it.")
@_option(
    "--join", metavar="HOST:PORT", multiple=True, help="A peer's gossip port, by name or address. Repeatable."
)
@_option("--model", type=_FILE, help="Start from this model, unless the state folder has one.")
@_option("--tls-cert", type=_FILE, help="Serve the API over HTTPS with this certificate chain (PEM).")
@_option("--tls-key", type=_FILE, help="The certificate's private key (PEM).")
@_option("--open-predict", is_flag=True, help="Answer predictions without a token, on any address.")
@_option("--open-metrics", is_flag=True, help="Serve /metrics without a token, on any address.")
@_option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
def command(cluster: Path, join: tuple[str, ...], log_level: str, **options: Any) -> None:
    """Run one peer, until SIGTERM or Ctrl-C.

    \b
    Example:
      driftpeer run --cluster cluster --state state --join first.example.org:7470
    """
    _skip_what_a_peer_never_uses()
    from peer.daemon import logs
    from peer.daemon.config import Options, load_cluster
    from peer.daemon.peer import run

    logs.configure(log_level)
    seeds = tuple(seed for listed in join for seed in listed.split(",") if seed)
    run(*load_cluster(cluster), Options(join=seeds, cluster_dir=cluster, **options))


def _skip_what_a_peer_never_uses() -> None:
    """Together these would take a tenth of a peer's memory and a quarter of its start-up."""
    for optional in ("rich", "greenlet", "brotli"):  # structlog and aiohttp import these if they can
        sys.modules.setdefault(optional, None)  # type: ignore[arg-type]
    # aiohttp reads every root certificate for its client, and a peer is no TLS client.
    os.environ["SSL_CERT_FILE"] = os.devnull
