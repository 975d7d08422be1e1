import calendar
import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from peer.scan import save, scan
from peer.scan.narrative import NOTABLE, facts, opening, size
from tests.scan.histories import loans

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_a_browser_shows_the_report_with_no_other_file_and_names_stay_text(tmp_path):
    name = "<img src=x>$rows"
    result = scan(loans().rename(columns={"region": name}), "verdict")
    save(result, tmp_path, "<b>loans</b>")
    requests = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri(), timeout=120_000)
        assert page.inner_text("h1") == "Drift in <b>loans</b>"
        assert page.locator("td:nth-child(5)").all_inner_texts() == ["A", "B", "A again"]
        assert name in page.locator("tbody tr").last.inner_text()
        assert page.locator("svg rect").count() == 3
        assert page.locator("polyline").bounding_box()["height"] > 100
        assert all((tmp_path / link).is_file() for link in page.locator("td a").all_inner_texts())
    assert len(requests) == 1
    assert json.loads((tmp_path / "scan.json").read_text())["rows"] == 9000


def test_a_single_row_gets_a_report_and_no_model(tmp_path):
    save(scan(loans()[:1], "verdict"), tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "scan.json"]


def test_the_report_opens_with_what_rose_when_and_in_what_conditions(tmp_path):
    rng = np.random.default_rng(0)
    heat = rng.normal(np.where(np.arange(10_000) // 1000 == 4, 24, 20))
    speed = rng.uniform(0, 100, 10_000)
    failed = ((heat > 22) & (speed < 15)) | (rng.random(10_000) < 0.02)
    result = scan({"<i>heat": heat, "speed": speed, "failed": failed * 1}, "failed")
    sentences = " ".join(opening(result))
    assert "No change was found in the rule" in sentences
    assert re.search(
        r"failed = 1 rose from 2\.\d% to 1\d% near row 4,0\d\d, and fell .* row (4,9|5,0)", sentences
    )
    assert re.search(r"where .*speed <= 1\d", sentences)
    save(result, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;i&gt;heat: its mean rose from 20.0 to 24.0" in page
    assert "<i>heat" not in page
    assert page.count("<figure>") == 4


def test_rows_with_no_target_yet_are_no_change_in_the_outcome(tmp_path):
    rng, later = np.random.default_rng(0), np.arange(3000) >= 2048
    amount = rng.normal(3 * later)
    result = scan({"amount": amount}, target=np.where(later, np.nan, rng.normal(100 + amount)))
    [change] = result.changes
    assert (change.kind, change.after.mean) == ("inputs", None)
    assert "outcome" not in " ".join(opening(result))
    assert facts(result.traces, change) == ["amount: its mean rose from 0.0 to 3.0."]
    save(result, tmp_path)


def test_chance_between_two_shifts_is_no_change_in_the_outcome():
    rng = np.random.default_rng(0)
    months = np.array(calendar.month_name[1:], object)[np.arange(8000) // 334 % 12]
    result = scan({"month": months}, rng.random(8000) < 0.1)
    assert len(result.shifts) > 5 and max(map(size, result.changes)) > NOTABLE
    assert "outcome" not in " ".join(opening(result))


def test_a_target_that_changes_its_unit_is_told_in_full_and_not_left_to_one_model():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4096, 2))
    price = rng.normal(110 + points[:, 0]) * np.repeat([1, 100], 2048)
    sentences = " ".join(opening(scan(points, target=price)))
    assert re.search(r"the mean of target rose from 110 to 1[01],\d\d\d", sentences)
    assert "one model can serve" not in sentences
