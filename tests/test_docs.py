"""Runs each page's `sh` and `python` blocks in order, in one empty folder, and follows its links.

Blocks that need root, Docker, other hosts or a long wait are fenced as `console`, and are not run.
"""

import os
import random
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def script_of(page):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return "".join(
        code if kind == "sh" else f"cat > example.py <<'EXAMPLE'\n{code}EXAMPLE\npython example.py\n"
        for kind, code in blocks
    )


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    # Below the ephemeral range, and not the defaults, which a running peer may hold.
    http, gossip = (f"127.0.0.1:{port}" for port in random.SystemRandom().sample(range(20_000, 32_000), 2))
    script = script_of(page).replace("127.0.0.1:8470", http).replace("127.0.0.1:7470", gossip)
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_STATE_HOME": str(tmp_path),
        "DRIFTPEER_HTTP": http,
        "DRIFTPEER_GOSSIP": gossip,
    }
    with (tmp_path / "output").open("w+") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            shell.wait(240)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # the peers that the page left running
        output.seek(0)
        printed = output.read()
    assert shell.returncode == 0, printed
    assert "Traceback" not in printed and '{"error"' not in printed, printed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
