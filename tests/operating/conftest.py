import pytest

from tests.operating.shop import CLUSTER, orders, settle, start
from tests.peers import Peers


@pytest.fixture
def peers(tmp_path):
    with Peers(tmp_path, CLUSTER) as peers:
        yield peers
        assert not [peer.log() for peer in peers.started if " failed" in peer.log()]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with Peers(tmp_path_factory.mktemp("trained"), CLUSTER) as peers:
        peer = start(peers, "only")
        peer.client.learn(orders(1000, 0))
        settle([peer], 1000)
        yield peer
        assert " failed" not in peer.log()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command at a peer, and gives its output."""
    from click.testing import CliRunner

    from peer.cli.main import cli

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def run(peer, *arguments, code=0, **settings):
        where = ["--state", peer.state] if peer else []
        result = CliRunner().invoke(cli, list(map(str, [*arguments, *where])), **settings)
        assert result.exit_code == code, (result.output, result.exception)
        return result.stderr if code else result.stdout

    return run
