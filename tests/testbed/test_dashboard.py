import json
import re
import shutil
from urllib.error import HTTPError

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.testbed.running import RunningTestbed

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture
def testbed(tmp_path):
    with RunningTestbed(tmp_path, "--peers 8 --cycle 0.1 --drift-every 0") as testbed:
        yield testbed


@pytest.fixture
def page():
    if not CHROMIUM:
        pytest.skip("needs chromium")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page()
        page.set_default_timeout(90_000)
        yield page


def test_a_browser_watches_breaks_asks_and_saves(page, testbed):
    faults, requests = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(testbed.url)
    expect(page.locator("#online")).to_have_text("8 of 8")
    page.locator("#error").filter(has_text=re.compile(r"^\d\.\d%")).wait_for()
    for chart in ("error-chart", "overlay", "age-chart", "traffic-chart"):
        pixels = "c => new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer)"
        assert page.locator(f"#{chart}").evaluate(f"c => ({pixels})(c).includes(0xffd66917)")  # the blue

    page.click("tr[data-index='2']")
    page.click("#predict")
    expect(page.locator("#answer")).to_contain_text(re.compile("Peer 2 says “[01]”.*true label"))
    page.fill("#row", '{"<b>x0": 1}')
    page.click("#predict")
    expect(page.locator("#answer")).to_contain_text("<b>x0")

    pid = testbed.call("state")["peers"][2]["pid"]
    page.click("tr[data-index='2'] button")
    expect(page.locator("#online")).to_have_text("7 of 8")
    page.click("#kill")
    expect(page.locator("#online")).to_have_text("5 of 8")
    assert not psutil.pid_exists(pid)
    page.click("#revive")
    expect(page.locator("#online")).to_have_text("8 of 8")
    page.click("#next")
    expect(page.locator("#peers tr:visible")).to_have_count(1)

    page.fill("#drop", "0.5")
    expect(page.locator("#drop-value")).to_have_text("50% of messages")
    page.fill("#delay", "4")
    expect(page.locator("#delay-value")).to_have_text("1 to 4 cycles")
    for control in ("split", "heal", "drift"):
        page.click(f"#{control}")
    expect(page.locator("#last-event")).to_contain_text(re.compile("concept changed|noticed a drift"))
    testbed.wait(
        lambda state: state["now"]["dropped"] and state["now"]["seconds"] > state["events"][-1]["seconds"]
    )

    for link, start in (("CSV", b"seconds,cycle,error"), ("picture", b"\x89PNG")):
        with page.expect_download() as download:
            page.get_by_role("link", name=link).click()
        assert download.value.path().read_bytes().startswith(start)

    kinds = [event["kind"] for event in testbed.stop()["events"] if event["kind"] != "detected"]
    assert kinds == ["kill", "kill", "revive", "drop", "delay", "split", "heal", "drift"]
    expect(page.locator("#notice")).to_contain_text("has stopped")
    assert not faults
    assert all(url.startswith((testbed.url, "data:")) for url in requests)


def test_other_origins_and_bad_settings_change_nothing(testbed):
    for route, body, headers, status, cause in [
        ("control/kill", {}, {"Origin": "http://localhost:1"}, 403, "other origins"),
        ("control/kill", {}, {"Origin": "null"}, 403, "other origins"),
        (
            "control/kill",
            {},
            {"Origin": "http://rebound.example", "Host": "rebound.example"},
            403,
            "other origins",
        ),
        ("state", None, {"Host": "rebound.example"}, 403, "localhost"),
        ("control/drop", {"share": 2}, {}, 400, "share"),
        ("control/kill", {"peers": [0, -1]}, {}, 400, "no peer -1"),
        ("predict", {"peer": 8, "row": {}}, {}, 400, "no peer 8"),
        ("control/kill", None, {}, 404, "POST"),
    ]:
        with pytest.raises(HTTPError) as refusal:
            testbed.call(route, body, headers)
        assert refusal.value.code == status and cause in json.load(refusal.value)["error"]
    state = testbed.call("state")
    assert not state["drop"] and all(peer["state"] == "online" for peer in state["peers"])
