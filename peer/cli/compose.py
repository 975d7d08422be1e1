"""`driftpeer compose`: what the containers of docker-compose.yml run."""

from pathlib import Path

import click

_folder = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))


@click.group("compose")
def command() -> None:
    """The testbed's parts, for containers that share FOLDER.

    \b
    Example:
      driftpeer compose peer /data --join seed:7470
    """


@command.command()
@_folder
@click.option("--join", multiple=True, metavar="HOST:PORT", help="The seed. Without it, this is the seed.")
def peer(folder: Path, join: tuple[str, ...]) -> None:
    """Run one peer, which the dashboard can kill and revive."""
    from peer.testbed.compose import keep_peer
    from peer.testbed.folder import Folder

    keep_peer(Folder(folder), join)


@command.command()
@_folder
@click.option("--url", required=True, help="Where the dashboard is published, for the log.")
def dashboard(folder: Path, url: str) -> None:
    """Feed the peers, and serve the dashboard."""
    import uvloop

    from peer.testbed.compose import serve_dashboard
    from peer.testbed.folder import Folder

    uvloop.run(serve_dashboard(Folder(folder), url))
