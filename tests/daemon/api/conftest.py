import pytest

from tests.daemon.api.live import CLUSTER, train
from tests.peers import Peers


@pytest.fixture
def peers(tmp_path):
    with Peers(tmp_path, CLUSTER) as peers:
        yield peers


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with Peers(tmp_path_factory.mktemp("trained"), CLUSTER) as peers:
        peer = train(peers.start())
        yield peer
        assert "request failed" not in str(peer.log())
