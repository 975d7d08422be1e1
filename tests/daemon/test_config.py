import stat
from pathlib import Path

import pytest

from peer.daemon.config import Options, load_cluster, write_cluster
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema

SAMPLE = Path(__file__).parents[1] / "samples" / "cluster-1.toml"
COLUMNS = (
    Column("size", "number", 1e-7, 1e21),
    Column('a "b"\\\n\x7f', "category", values=("grün", "😀", "# no comment")),
    Column("flag", "boolean"),
)
CLUSTER = Cluster(Schema("class", ("no", "yes"), COLUMNS, ignore=("id",)), cycle=0.5, epsilon=4.0)


def test_a_cluster_comes_back_as_written_and_keeps_its_private_key(tmp_path):
    write_cluster(tmp_path, Cluster(Schema.of_numbers("a", "ny")))
    _, keys = load_cluster(tmp_path)
    write_cluster(tmp_path, CLUSTER)
    assert load_cluster(tmp_path) == (CLUSTER, keys)
    assert stat.S_IMODE((tmp_path / "cluster.key").stat().st_mode) == 0o600
    assert keys[0].hex() not in (tmp_path / "cluster.toml").read_text()


def test_the_sample_of_format_1_opens_also_as_windows_saves_it(tmp_path):
    (tmp_path / "cluster.toml").write_text(SAMPLE.read_text(), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "cluster.key").write_text("AB" * 32 + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert load_cluster(tmp_path) == (CLUSTER, [b"\xab" * 32])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 3", "reads format = 1 or 2, not 3"),
        ("cycle = 0.5", "cycle = 0", "cycle must be"),
        ("cycle = 0.5", "cycle = nan", "cycle must be"),
        ("cycle = 0.5", "cylce = 0.5", "cylce"),
        ("cycle = 0.5", "cycle = 0,5", "line 7"),
        ('"challenger"', '"best"', "unknown method 'best'"),
        ('"challenger"', '"golf"', "epsilon needs the challenger"),
        ('"boolean"', '"bool"', r"columns\[2\].kind"),
    ],
)
def test_a_mistake_in_the_cluster_file_is_named(tmp_path, old, new, message):
    (tmp_path / "cluster.toml").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"cluster.toml: .*{message}"):
        load_cluster(tmp_path)


@pytest.mark.parametrize("key", [b"", b"ab" * 31, b"zz" * 32, b"\xff\xfe"])
def test_a_damaged_key_is_named_and_not_shown(tmp_path, key):
    write_cluster(tmp_path, CLUSTER)
    (tmp_path / "cluster.key").write_bytes(key)
    with pytest.raises(ValueError, match=r"is damaged: each line must be a key of 64 hex digits$"):
        load_cluster(tmp_path)


@pytest.mark.parametrize("address", ["0.0.0.0:7470", "[::]:7470", "host:0", "host", "host:65536", "::1:7470"])
def test_an_address_that_no_peer_can_have_is_refused(address):
    for options in ({"advertise": address}, {"join": (address,)}):
        with pytest.raises(ValueError, match=r"no peer can be reached|not HOST:PORT"):
            Options(Path(), **options)
