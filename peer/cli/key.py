"""`driftpeer key`"""

import shlex
from pathlib import Path

import click

from peer.cli.flags import FOLDER, option

_cluster = option("--cluster", type=FOLDER, required=True, help="The folder that holds cluster.key.")
_COPY = "Copy cluster.key to every peer; each reads it within 5 seconds."


@click.group("key")
def command() -> None:
    """Rotate the cluster key with no downtime. After each step, copy cluster.key to every peer.

    \b
    Example:
      driftpeer key add --cluster cluster            # prints the new key's id
      driftpeer key use NEW_ID --cluster cluster
      driftpeer key remove OLD_ID --cluster cluster
    """


@command.command("list")
@_cluster
def list_keys(cluster: Path) -> None:
    """Show the ids of the keys, never the keys themselves.

    \b
    Example:
      driftpeer key list --cluster cluster
    """
    for position, name in enumerate(_keys(cluster)):
        click.echo(f"{name}  {'accepted' if position else 'in use'}")


@command.command()
@_cluster
def add(cluster: Path) -> None:
    """Add a key that peers accept but do not use yet, and print its id.

    \b
    Example:
      driftpeer key add --cluster cluster
    """
    from peer.daemon.keys import new_key, replace_keys

    replace_keys(cluster, [*_keys(cluster).values(), new_key()])
    *_, name = _keys(cluster)
    click.echo(name)
    click.echo(f"{_COPY} Once all accept the key, run: {_step('use', name, cluster)}", err=True)


@command.command()
@click.argument("name", metavar="ID")
@_cluster
def use(name: str, cluster: Path) -> None:
    """Seal messages with this key. Every peer must accept it already.

    \b
    Example:
      driftpeer key use NEW_ID --cluster cluster
    """
    from peer.daemon.keys import replace_keys

    keys = _keys(cluster, needing=name)
    replace_keys(cluster, [keys.pop(name), *keys.values()])
    then = "".join(f" Once all use the key, run: {_step('remove', old, cluster)}" for old in list(keys)[:1])
    click.echo(_COPY + then, err=True)


@command.command()
@click.argument("name", metavar="ID")
@_cluster
def remove(name: str, cluster: Path) -> None:
    """Stop accepting this key. No peer must still be using it.

    \b
    Example:
      driftpeer key remove OLD_ID --cluster cluster
    """
    from peer.daemon.keys import replace_keys

    keys = _keys(cluster, needing=name)
    if name == next(iter(keys)):
        raise ValueError(f"key {name} is in use; switch to another with `driftpeer key use` first")
    del keys[name]
    replace_keys(cluster, list(keys.values()))
    click.echo(_COPY, err=True)


def _step(verb: str, name: str, cluster: Path) -> str:
    return shlex.join(["driftpeer", "key", verb, name, "--cluster", str(cluster)])


def _keys(cluster: Path, needing: str | None = None) -> dict[str, bytes]:
    from peer.daemon.keys import read_keys
    from peer.protocol.envelope import key_id

    keys = {key_id(key).hex(): key for key in read_keys(cluster)}
    if needing is not None and needing not in keys:
        raise ValueError(f"{cluster} has no key with that id; it has {', '.join(keys)}")
    return keys
