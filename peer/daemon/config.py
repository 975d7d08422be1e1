"""The cluster folder, which all peers share, and one peer's own options."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from peer.daemon.keys import KEY_FILE, create_key, read_keys
from peer.protocol.address import split
from peer.protocol.challenger.replica import MAX_NAME
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from peer.schema.names import show

CLUSTER_FILE = "cluster.toml"
FORMAT = 2  # format 1 has the same form, and fewer settings and kinds of column

_DETAILS = {
    "number": ("center", "scale"),
    "category": ("values", "buckets"),
    "boolean": (),
    "date": ("parts", "form"),
    "text": ("buckets",),
}


@dataclass(frozen=True)
class Limits:
    """On what a peer stores."""

    row_bytes: int = 4 * 10**9  # past this, older labelled rows live on as a weighted sample
    pending_bytes: int = 10**9  # past this, the rows that have waited longest for a label go
    pending_seconds: float = 90 * 86_400.0


@dataclass(frozen=True)
class Options:
    state: Path
    gossip: str = "0.0.0.0:7470"  # UDP and TCP; port 0 takes a free one
    http: str = "127.0.0.1:8470"
    advertise: str | None = None
    join: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    open_predict: bool = False
    open_metrics: bool = False
    model: Path | None = None  # to start from, if the state folder has none
    cluster_dir: Path | None = None  # where to look for changed keys
    limits: Limits = Limits()
    name: str | None = None  # by which all sites list this one

    def __post_init__(self) -> None:
        name = self.name
        if name is not None and not (name.strip() and name.isprintable() and len(name) <= MAX_NAME):
            raise ValueError(f"a site's name has 1 to {MAX_NAME} printable characters, unlike {show(name)}")
        split(self.gossip)
        split(self.http)
        for address in (*self.join, *([self.advertise] if self.advertise else [])):
            host, port = split(address)
            if not port or not host.strip("0.:"):
                raise ValueError(
                    f"no peer can be reached at {address}; give a host's name or address, and a port"
                )
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("TLS needs both --tls-cert and --tls-key")


def load_cluster(folder: Path) -> tuple[Cluster, list[bytes]]:
    return read_cluster(folder), read_keys(folder)


def read_cluster(folder: Path) -> Cluster:
    path = Path(folder, CLUSTER_FILE)
    try:
        settings = _parse(path.read_text(encoding="utf-8-sig"))
        if (found := settings.pop("format", None)) not in (1, FORMAT):
            raise ValueError(f"this driftpeer reads format = 1 or {FORMAT}, not {found!r}")
        return msgspec.convert(settings, Cluster)
    except (FileNotFoundError, NotADirectoryError):
        raise ValueError(
            f"{path} does not exist; make it with `driftpeer init`, or copy it from a peer"
        ) from None
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else None
        raise ValueError(f"{error}: {show(line)}" if line else str(error)) from None


def write_cluster(folder: Path, cluster: Cluster) -> None:
    """Write cluster.toml, and a key unless the folder has one."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CLUSTER_FILE).write_text(_as_toml(cluster), encoding="utf-8")
    if not (folder / KEY_FILE).exists():
        create_key(folder)


def _as_toml(cluster: Cluster) -> str:
    schema = cluster.schema
    epsilon = "# epsilon = 8.0" if cluster.epsilon is None else f"epsilon = {cluster.epsilon!r}"
    return f"""\
# Every peer gets this file and {KEY_FILE}. This one holds no secret.
format = {FORMAT}

# challenger, adagolf, minadagolf or golf. Peers with different methods do not talk.
method = {_value(cluster.method)}
# Seconds between a peer's messages. Shorter adapts sooner, and costs more traffic and CPU.
cycle = {cluster.cycle!r}
# How many peers each keeps in sight. More withstands larger failures, but forgets the dead later.
view_size = {cluster.view_size}
# Local differential privacy for each row (challenger only). Smaller hides more, and learns more slowly.
# Peers with different values do not talk.
{epsilon}
# What a site sends changes by this many rows or more at a time, under noise (challenger only).
# With 1, sites share each row at once and without noise: only for members who may see each other's rows.
min_rows = {cluster.min_rows}
# With true, the model stays linear: it learns no curves or interactions (challenger only).
linear = {_value(cluster.linear)}

# Peers with different schemas do not talk. After a change, each learns again from its stored rows.
[schema]
label = {_value(schema.label)}
classes = {_value(schema.classes)}
{_target(schema)}\
# Columns that a row may have, and that are not learned from.
ignore = {_value(schema.ignore)}
# The column by which a row is replaced or forgotten, the one that says when it happened,
# and the one that says how many rows it counts for.
{_role("id", schema.id)}
{_role("time", schema.time)}
{_role("weight", schema.weight)}

# A number is learned as (value - center) / scale. A category has a feature for each of its values,
# and `buckets` more that all other values share. A boolean needs only its name and kind.
# A text's words share its `buckets`. A date has a feature for each hour, weekday or month in its `parts`.
# Its `form` is iso, or allows more: mdy (1/31/24), dmy (31/1/24), days (45322) or clock (09:30).
{"".join(map(_column, schema.columns))}"""


def _target(schema: Schema) -> str:
    if not schema.target:
        return ""
    return f"""\
# The label is a number, which is learned as (value - center) / scale.
target = {{ center = {_value(schema.target.center)}, scale = {_value(schema.target.scale)} }}
"""


def _role(role: str, column: object) -> str:
    return f"{role} = {_value(column)}" if column else f'# {role} = "COLUMN"'


def _column(column: Column) -> str:
    lines = [
        f"{field} = {_value(getattr(column, field))}\n" for field in ("name", "kind", *_DETAILS[column.kind])
    ]
    return "\n[[schema.columns]]\n" + "".join(lines)


def _value(value: object) -> str:
    # JSON's strings, numbers and arrays are TOML's too, except that TOML wants DEL escaped.
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode().replace("\x7f", r"\u007f")
