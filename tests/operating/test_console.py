import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema, Target
from tests.operating.shop import start
from tests.peers import Peers, wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
COLUMN, VALUE = "</script><img src=x onerror=hacked=1>", '"><b>$name'
SITE = "<!--<script>hacked=1</script>"
SCHEMA = Schema(
    "y", ("<i>no", "<i>yes"), (Column(COLUMN, "number"), Column("__proto__", "category", values=(VALUE,)))
)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    with Peers(tmp_path_factory.mktemp("console"), Cluster(SCHEMA, cycle=0.05)) as peers:
        first = start(peers, SITE)
        sites = first, start(peers, "plain", join=[first])
        values = np.random.default_rng(0).normal(size=(4, 2, 200))
        for at, (x, noise) in enumerate(values):
            labels = np.array(SCHEMA.classes)[(3 * x > noise).astype(int)]
            sites[at % 2].client.learn(
                {COLUMN: x, "__proto__": [VALUE] * 200}, labels, ids=range(200 * at, 200 * at + 200)
            )
            wait_until(lambda rows=200 * at + 200: sum(site["rows"] for site in first.client.sites()) == rows)
        yield sites


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


def unlock(page, token):
    page.fill("#token", token)
    page.click("#unlock button")


def test_an_operator_looks_explains_pins_excludes_and_forgets(browser, sites):
    peer, page, faults, requests = sites[0], browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(peer.url)
    expect(page.locator("h1")).to_have_text(f"driftpeer {SITE}")
    expect(page.locator("#quality polyline")).to_have_count(3)
    expect(page.locator("#sites")).to_contain_text(SITE)
    expect(page.locator("#versions button").first).to_be_disabled()
    assert not page.locator("figure").count() and peer.token not in page.content()

    unlock(page, "wrong")
    expect(page.locator("#message")).to_contain_text("not this peer's token")
    unlock(page, peer.token)
    expect(page.locator("figcaption").first).to_contain_text(COLUMN)
    expect(page.locator("figure").last).to_contain_text(VALUE)
    page.get_by_label(COLUMN).fill("2")
    page.click("#ask button")
    expect(page.locator("#answer b")).to_have_text("<i>yes")
    expect(page.locator("#answer .bars span").first).to_have_text(COLUMN)

    page.locator("#versions button").last.click()
    expect(page.locator("#banner")).to_contain_text("pinned version")
    assert peer.status()["pinned"] == peer.client.versions()["versions"][0]["version"]
    page.get_by_role("button", name="Unpin").click()
    page.locator("#sites tr", has_text=SITE).get_by_role("button", name="Exclude").click()
    wait_until(lambda: sites[1].client.sites()[0]["state"] == "excluded")
    page.get_by_role("button", name="Include").click()
    page.fill("#ids", "3\nnobody")
    page.click("#forget button")
    expect(page.locator("#forgotten")).to_have_text("1 forgotten, 1 unknown")
    expect(page.locator("#events .tag")).to_have_text(["forget", "include", "exclude", "unpin", "pin"])

    assert page.evaluate("window.hacked") is None and not page.locator("img").count() and not faults
    assert all(url.startswith(peer.url) for url in requests)


def test_behind_a_proxy_the_password_opens_the_page_and_nothing_else(browser, sites):
    peer = sites[1]
    credentials = {"username": "anyone", "password": peer.token}
    page = browser.new_page(extra_http_headers={"X-Forwarded-For": "127.0.0.2"}, http_credentials=credentials)
    page.goto(peer.url)
    expect(page.locator("#sites")).to_contain_text("plain")
    page.click("#ask button")
    expect(page.locator("#message")).to_contain_text("Unlock")
    assert page.evaluate("fetch('v1/columns').then(answer => answer.status)") == 401
    unlock(page, peer.token)
    expect(page.locator("figure")).to_have_count(2)
    expect(page.locator("#banner")).not_to_contain_text("does not answer")


def test_a_target_has_its_own_figures_and_an_interval(browser, tmp_path):
    schema = Schema(VALUE, (), (Column("x", "number"),), target=Target(250_000, 50_000))
    with Peers(tmp_path, Cluster(schema, cycle=0.05)) as peers:
        peer, page, faults = start(peers), browser.new_page(), []
        for x, noise in np.random.default_rng(0).normal(size=(2, 2, 200)):
            peer.client.learn({"x": x}, 250_000 + 48_000 * x + 10_000 * noise)
            wait_until(peer.client.sites)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(peer.url)
        expect(page.locator("#quality")).to_contain_text("RMSE")
        unlock(page, peer.token)
        expect(page.locator("figure polyline")).to_have_count(1)
        page.fill("#cells input", "1")
        page.click("#ask button")
        expect(page.locator("#answer")).to_contain_text("with a 90% interval of 2")
        expect(page.locator("#answer")).to_contain_text(VALUE)
    assert not faults
