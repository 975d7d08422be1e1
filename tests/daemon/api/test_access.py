import base64
import signal
import ssl
from http.client import HTTPException

import pytest

from peer.client import read_state
from tests.daemon.api.live import PROBES, address, call, labelled
from tests.daemon.certificate import certificate
from tests.peers import driftpeer, wait_until

PROBING = dict.fromkeys(["/healthz", "/readyz", "/startupz", "/v2/health/live", "/v2/health/ready"])
PREDICTING = {"/v1/predict": {"rows": PROBES}, "/v1/schema": None, "/openapi.json": None, "/v2": None}
READING = {"/v1/status": None, "/v1/members": None, "/": None}
GUARDED = {"/v1/learn": {"rows": labelled(1)}, "/v1/label": {"ids": [], "labels": []}, "/v1/model": None}
ROUTES = PROBING | PREDICTING | READING | GUARDED | {"/metrics": None}


def let_in(peer, headers=(), token=False):
    answers = {path: call(peer, path, body, headers, token) for path, body in ROUTES.items()}
    assert not any("Access-Control-Allow-Origin" in answer.headers for answer in answers.values())
    return {path for path, answer in answers.items() if answer.status not in (401, 403)}


def test_on_loopback_only_learning_and_the_model_need_the_token(trained):
    assert let_in(trained) == ROUTES.keys() - GUARDED.keys()
    assert let_in(trained, {"Authorization": "Bearer wröng"}) == ROUTES.keys() - GUARDED.keys()
    assert let_in(trained, token=True) == ROUTES.keys()
    assert call(trained, "/v1/predict", {"rows": PROBES, "ids": [1, 2]}, token=False).status == 401


@pytest.mark.parametrize(
    "header", ["Forwarded", "x-forwarded-for", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via"]
)
def test_a_forwarded_request_is_not_local(trained, header):
    assert let_in(trained, {"Host": "localhost", header: ""}) == PROBING.keys()
    assert let_in(trained, {"Host": "localhost", header: "127.0.0.1"}, token=True) == ROUTES.keys()


def test_open_predict_holds_through_a_proxy(peers):
    peer = peers.start(args=["--open-predict"])
    assert let_in(peer, {"Host": "site.example", "X-Forwarded-For": "192.0.2.1"}) == {*PROBING, *PREDICTING}


def test_the_token_changes_with_no_restart_and_no_gap(peers):
    peer = peers.start()

    def accepted():
        tokens = {"old": peer.token, "new": "new", "none": ""}
        return {n for n, t in tokens.items() if "/v1/learn" in let_in(peer, {"Authorization": f"Bearer {t}"})}

    for text, expected in (f"new\r\n\n{peer.token}\n", {"old", "new"}), ("new", {"new"}):
        (peer.state / "api.token").write_text(text)
        peer.process.send_signal(signal.SIGHUP)
        wait_until(lambda expected=expected: accepted() == expected)
        assert read_state(peer.state)[1] == "new"


@pytest.mark.parametrize("origin", ["https://site.example", "null", "http://127.0.0.1:1"])
def test_another_origin_gets_nothing(trained, origin):
    assert let_in(trained, {"Origin": origin}, token=True) == PROBING.keys()


@pytest.mark.parametrize("host", ["site.example", "localhost.site.example:80", "127.0.0.1.site.example", "["])
def test_a_rebound_name_gets_nothing(trained, host):
    assert let_in(trained, {"Host": host}) == PROBING.keys()
    assert let_in(trained, {"Host": host, "Origin": f"http://{host}"}, token=True) == PROBING.keys()
    assert let_in(trained, {"Host": host}, token=True) == ROUTES.keys()  # as through a reverse proxy


def test_another_site_may_link_to_the_page_but_not_embed_data(trained):
    assert let_in(trained, {"Sec-Fetch-Site": "cross-site"}) == {*PROBING, "/"}


@pytest.mark.parametrize(
    ("flags", "opened"), [([], []), (["--open-predict"], PREDICTING), (["--open-metrics"], ["/metrics"])]
)
def test_on_another_bind_all_but_the_probes_need_the_token(peers, flags, opened):
    peer = peers.start(args=["--http", "0.0.0.0:0", *flags])
    assert let_in(peer) == {*PROBING, *opened}
    assert let_in(peer, token=True) == ROUTES.keys()
    basic = base64.b64encode(f"me:{peer.token}".encode()).decode()
    assert let_in(peer, {"Authorization": f"Basic {basic}"}) == {*PROBING, *opened, "/"}
    assert peer.token not in str(peer.log())


def test_tls(peers, tmp_path):
    cert_file, key_file = certificate(tmp_path)
    peer = peers.start(args=["--tls-cert", cert_file, "--tls-key", key_file])
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(cert_file)
    assert call(peer, "/v1/learn", {"rows": labelled(3_000)}, tls=trust).json == {"accepted": 3_000}
    with pytest.raises((OSError, HTTPException)):
        call(peer, "/healthz")

    run = ["run", "--cluster", peers.cluster_dir, "--state", tmp_path / "other", "--gossip", "127.0.0.1:0"]
    swapped = driftpeer(*run, "--http", "127.0.0.1:0", "--tls-cert", key_file, "--tls-key", cert_file)
    assert swapped.returncode == 2 and "as a PEM certificate" in swapped.stderr
    taken = driftpeer(*run, "--http", "{}:{}".format(*address(peer)))
    assert taken.returncode == 1 and "set another --http" in taken.stderr
