"""`driftpeer run`"""

import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from peer.cli.flags import FILE, FOLDER, option

GOSSIP_PORT = 7470
_SIZE = click.FloatRange(0.1, 1e9)


@click.command("run")
@option("--cluster", type=FOLDER, required=True, help="The folder that `driftpeer init` wrote.")
@option("--state", type=FOLDER, required=True, help="This peer's own folder; made if missing.")
@option("--name", metavar="NAME", help="What all sites call this one. [default: its id]")
@option("--gossip", metavar="HOST:PORT", default="0.0.0.0:7470", help="UDP and TCP. [::]:PORT adds IPv6.")
@option("--http", metavar="HOST:PORT", default="127.0.0.1:8470", help="Where the API listens.")
@option("--advertise", metavar="HOST:PORT", help="Where peers reach this one, if a port is forwarded to it.")
@option(
    "--join", metavar="HOST:PORT", multiple=True, help="A peer's gossip port, by name or address. Repeatable."
)
@option("--model", type=FILE, help="Start from this model, unless the state folder has one.")
@option("--tls-cert", type=FILE, help="Serve the API over HTTPS with this certificate chain (PEM).")
@option("--tls-key", type=FILE, help="The certificate's private key (PEM).")
@option("--open-predict", is_flag=True, help="Answer predictions without a token, on any address.")
@option("--open-metrics", is_flag=True, help="Serve /metrics without a token, on any address.")
@option(
    "--row-limit",
    type=_SIZE,
    metavar="MB",
    default=4000,
    help="Disk for labelled rows; older ones then live on as a weighted sample.",
)
@option(
    "--pending-limit",
    type=_SIZE,
    metavar="MB",
    default=1000,
    help="Disk for predicted rows that wait for a label.",
)
@option(
    "--pending-days",
    type=_SIZE,
    metavar="DAYS",
    default=90,
    help="How long a predicted row waits for its label.",
)
@option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
def command(cluster: Path, join: tuple[str, ...], log_level: str, **options: Any) -> None:
    """Run one peer, until SIGTERM or Ctrl-C.

    \b
    Example:
      driftpeer run --cluster cluster --state state --join first.example.org:7470
    """
    if sys.platform == "win32":
        raise ValueError("a peer needs Linux or macOS; on Windows, run it in WSL or a container")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # before the slow imports, or an early reload would kill
    _import_libraries_lightly()
    from peer.daemon import logs
    from peer.daemon.config import Limits, Options, load_cluster
    from peer.daemon.peer import run

    logs.configure(log_level)
    seeds = tuple(_seed(seed.strip()) for listed in join for seed in listed.split(",") if seed.strip())
    for name in ("gossip", "http", "advertise"):
        if options[name] is not None:
            _check(options[name], f"--{name}")
    sizes = (int(options.pop(name) * 10**6) for name in ("row_limit", "pending_limit"))
    options["limits"] = Limits(next(sizes), next(sizes), options.pop("pending_days") * 86_400)
    try:
        run(*load_cluster(cluster), Options(join=seeds, cluster_dir=cluster, **options))
    except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        # As bad input these exit with 2, which tells a supervisor that a restart will not help.
        raise ValueError(f"{error.filename}: {error.strerror}") from None


def _import_libraries_lightly() -> None:
    """Leave out two things that a peer never uses. Kept because with either one it passes its limit of
    64 MiB: rich takes 3 MiB, and the root certificates 2 MiB and a seventh of the start-up's CPU."""
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]  # structlog imports it if it can
    os.environ["SSL_CERT_FILE"] = os.devnull  # aiohttp reads them on import, and a peer is no TLS client


def _seed(address: str) -> str:
    if "://" in address:
        raise ValueError(f"--join takes a peer's gossip address, such as host:{GOSSIP_PORT}, and not a URL")
    if (":" not in address and not address.isdecimal()) or address.endswith("]"):
        address += f":{GOSSIP_PORT}"
    _check(address, "--join")
    return address


def _check(address: str, flag: str) -> None:
    from peer.protocol.address import split

    try:
        split(address)
    except ValueError as error:
        if (port := address.removeprefix(":")).isdecimal():
            raise ValueError(f"{flag} needs a host before the port, as in 127.0.0.1:{port}") from None
        raise ValueError(f"{flag}: {error}") from None
