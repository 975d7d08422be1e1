import csv
import json
import os
import pty
import select
import signal
import subprocess

import numpy as np
import psutil
import pytest

from tests.peers import DRIFTPEER, driftpeer, wait_until
from tests.testbed.running import RunningTestbed


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_network_learns_follows_a_drift_through_faults_and_is_saved(tmp_path):
    flags = f"--peers 8 --cycle 0.04 --drop 0.3 --delay 1,3 --churn 0.25 --drift-every 0 --out {tmp_path}/run"
    with RunningTestbed(tmp_path, flags) as testbed:
        # A young model's errors are too many for a rise to stand out, so no change would be reported.
        testbed.wait(lambda state: state["now"]["error"] < 0.1 and state["now"]["cycle"] > 200)
        testbed.control("drift")
        testbed.wait(lambda state: state["now"]["error"] > 0.15)
        testbed.wait(lambda state: state["now"]["error"] < 0.1 and len(state["events"]) > 1)
        summary = testbed.stop()

    assert summary["peers"] == 8 and summary["startup_seconds"] > 0 and 0 < summary["cycles_achieved"] <= 1
    assert summary["drop_observed"] == pytest.approx(0.3, abs=0.1)
    assert summary["delivered_share"] < 0.75  # by the peers' own counts
    assert summary["delay_observed"] > 1.7
    assert 0.4 < summary["online_share"] < 1
    assert {"drift", "detected"} == {event["kind"] for event in summary["events"]}
    samples = list(csv.DictReader((tmp_path / "run/run.csv").read_text().splitlines()))
    assert float(samples[0]["error"]) > 0.2 and any("drift" in sample["events"] for sample in samples)
    assert (tmp_path / "run/run.png").read_bytes().startswith(b"\x89PNG")


def test_faults_reach_gossip_that_goes_by_http(tmp_path):
    with RunningTestbed(
        tmp_path, "--peers 4 --cycle 0.02 --features 400 --method adagolf --rate 0.1"
    ) as testbed:
        urls = [peer["url"] for peer in testbed.call("state")["peers"]]

        def total(counter):
            return sum(testbed.call(f"{url}/v1/status")[counter] for url in urls)

        def views():
            return [testbed.call(f"{url}/v1/status")["view_size"] for url in urls]

        wait_until(lambda: total("messages_sent_by_http") > 20 and views() == [3] * 4)
        testbed.control("split")
        wait_until(lambda: views() == [1] * 4)
        testbed.control("heal")
        wait_until(lambda: views() == [3] * 4)
        testbed.control("drop", share=1)
        wait_until(lambda: views() == [0] * 4)


def test_churn_by_kill_restarts_peers_with_their_state(tmp_path):
    flags = "--peers 4 --cycle 0.01 --churn 0.3 --churn-by kill --method adagolf --rate 0.2"
    with RunningTestbed(tmp_path, flags) as testbed:
        first = {}

        def restarted(state):
            for peer in state["peers"]:
                if peer["state"] == "online" and peer["rows"]:
                    first.setdefault(peer["index"], peer)
            return [
                now for now in state["peers"] if now["pid"] not in (0, first.get(now["index"], now)["pid"])
            ]

        index = restarted(testbed.wait(restarted))[0]["index"]
        assert not psutil.pid_exists(first[index]["pid"])
        testbed.wait(lambda state: state["peers"][index]["rows"] > first[index]["rows"])
        assert len(list(testbed.temporary.glob("*/peer-*"))) == 4
        assert testbed.stop()["online_share"] < 1


@pytest.mark.parametrize(
    ("victim", "how"), [("testbed", signal.SIGINT), ("testbed", signal.SIGKILL), ("launcher", signal.SIGKILL)]
)
def test_however_it_ends_it_leaves_no_process_or_file(tmp_path, victim, how):
    with RunningTestbed(tmp_path, "--peers 3") as testbed:
        family = testbed.family()
        assert len(family) == 4
        (family[0] if victim == "launcher" else testbed.process).send_signal(how)
        wait_until(lambda: testbed.process.poll() is not None and not any(map(alive, family)))
        assert not list(testbed.temporary.iterdir())
        if victim == "launcher":
            assert testbed.process.returncode == 1 and "has died" in testbed.log()


def test_it_warns_when_the_machine_cannot_hold_the_cycle(tmp_path):
    with RunningTestbed(tmp_path, "--peers 12 --cycle 0.001 --rate 0.01") as testbed:
        wait_until(lambda: "Warning: This machine cannot" in testbed.log())
        assert testbed.stop()["cycles_achieved"] < 0.9


def test_a_table_is_dealt_in_order_to_its_end_and_each_row_is_tested_first(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"{size:.1f},{rng.choice(['red', 'blue'])},{'big' if size > 500 else 'small'}"
        for size in rng.uniform(0, 1000, 450)
    ]
    table = tmp_path / "rows.csv"
    table.write_text("\n".join(["size,colour,kind", *rows]))
    flags = "--label kind --peers 3 --cycle 0.05 --rate 3 --port 0 --json"
    done = driftpeer("testbed", "--data", table, *flags.split())
    summary = json.loads(done.stdout)
    assert summary["rows_fed"] == 450
    assert summary["error"] < 0.25


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--method local", "unknown method"), ("--cycle 0", "cycle must be"), ("--duration nan", "duration")],
)
def test_bad_flags_are_named(flags, cause):
    done = driftpeer("testbed", *flags.split())
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr


def test_a_terminal_shows_a_live_chart_and_takes_keys():
    ours, theirs = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [DRIFTPEER[0], "-c", take_terminal, *DRIFTPEER, "testbed", "--peers", "4", "--port", "0"]
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return text.encode() in screen

    with subprocess.Popen(command, stdin=theirs, env=os.environ | {"TERM": "xterm"}) as testbed:
        try:
            wait_until(lambda: shows("[q] quit") and shows("50% │") and shows("4 online"))
            os.write(ours, b"k")
            wait_until(lambda: shows("killed 1 peer") and shows("3 online"))
            os.write(ours, b"q")
            wait_until(lambda: shows("Error in the second half"))
            assert testbed.wait(60) == 0
        finally:
            testbed.kill()
            os.close(ours)
            os.close(theirs)


def test_a_target_is_learned_and_the_dashboard_asks_for_it(tmp_path):
    with RunningTestbed(tmp_path, "--stream target-sudden --peers 2 --rate 8 --cycle 0.05") as testbed:
        testbed.wait(lambda state: state["now"]["error"] < 0.15)
        example = testbed.call("example")
        answer = testbed.call("predict", {"peer": 0, "row": example["row"]})
    [(low, high)] = answer["intervals"]
    assert low < answer["values"][0] < high and abs(answer["values"][0] - example["label"]) < 1.5
