"""The files in deploy/, each under its ecosystem's validator."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml

from peer.cli.run import command as run_command
from peer.daemon.api.metrics import METRICS
from peer.daemon.config import write_cluster
from tests.daemon.certificate import certificate
from tests.daemon.gossiping import cluster
from tests.peers import Peers

DEPLOY = Path(__file__).parents[2] / "deploy"


def check(tool, *args):
    path = shutil.which(tool) or shutil.which(tool, path=sysconfig.get_path("scripts"))
    if not path:
        pytest.skip(f"{tool} is not installed")
    done = subprocess.run([path, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def check_alerts(folder, case):
    rules = str(DEPLOY / "prometheus" / "alerts.yml")
    (folder / "cases.yml").write_text(json.dumps({"rule_files": [rules], "tests": [case]}))
    check("promtool", "test", "rules", folder / "cases.yml")


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / "driftpeer.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(re.sub(r"(?m)^(Exec\w+)=/\S+", r"\1=/bin/sh", text))  # it checks that programs exist
    assert unit.name not in check("systemd-analyze", "verify", unit).stderr
    check("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)  # 1.5 out of 10


def test_the_manifests_build_and_match_the_kubernetes_schema(tmp_path):
    folder = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes")
    write_cluster(folder, cluster())
    (folder / "api.token").write_text("token")
    (built := tmp_path / "built.yaml").write_text(check("kubectl", "kustomize", folder).stdout)
    assert check("kubernetes-validate", "--strict", built).stdout.count("passed for") == 6


def test_prometheus_takes_the_scrape_job_and_an_alert_fires(tmp_path):
    check("promtool", "check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    alert = {
        "exp_labels": {"severity": "warning", "instance": "one", "reason": "key"},
        "exp_annotations": {"summary": "one hears from a peer with another key."},
    }
    case = {
        "interval": "1m",
        "input_series": [
            {"series": f'driftpeer_rejected_total{{instance="one",reason="{reason}"}}', "values": "0+5x30"}
            for reason in ("key", "malformed")
        ],
        "alert_rule_test": [{"eval_time": "20m", "alertname": "DriftpeerMismatch", "exp_alerts": [alert]}],
    }
    check_alerts(tmp_path, case)


def test_a_peer_is_down_if_it_fails_or_vanishes_but_not_if_it_moves(tmp_path):
    gone, late = "1x10 stale", "_x11 1x30"
    series = {
        ("failing", "a"): ("1x10 0x30", gone),
        ("evicted", "b"): (gone, gone),
        ("old-address", "c"): (gone, gone),
        ("new-address", "c"): (late, late),
    }
    inputs = []
    for (instance, id), (up, info) in series.items():
        labels = f'job="driftpeer",instance="{instance}"'
        inputs.append({"series": f"up{{{labels}}}", "values": up})
        inputs.append({"series": f'driftpeer_info{{{labels},id="{id}"}}', "values": info})
    alerts = [
        {
            "exp_labels": {"severity": "critical", "job": "driftpeer", **labels},
            "exp_annotations": {"summary": f"{labels['instance']} does not answer."},
        }
        for labels in ({"instance": "failing"}, {"instance": "evicted", "id": "b"})
    ]
    test = {"eval_time": "25m", "alertname": "DriftpeerDown", "exp_alerts": alerts}
    check_alerts(tmp_path, {"interval": "1m", "input_series": inputs, "alert_rule_test": [test]})


@pytest.mark.parametrize("tls", [False, True])
def test_the_images_probe_tells_alive_from_ready_and_from_gone(tmp_path, tls):
    def probe(*path):
        env = os.environ | {"DRIFTPEER_HTTP": peer.http}
        command = [sys.executable, "-IS", DEPLOY / "healthcheck", *path]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        return done.returncode, done.stderr[:21]

    cert, key = certificate(tmp_path)
    with Peers(tmp_path, cluster()) as peers:
        peer = peers.start(args=["--tls-cert", cert, "--tls-key", key] * tls)
        assert probe() == (0, "")
        assert probe("/readyz") == (1, "the peer answered 503")
    assert probe() == (1, "no answer from 127.0.")


def test_the_init_container_can_run_again_after_the_token_has_changed(tmp_path):
    pod = yaml.safe_load((DEPLOY / "kubernetes" / "statefulset.yaml").read_text())["spec"]["template"]["spec"]
    [init] = pod["initContainers"]
    command = [re.sub("/data|/etc/driftpeer", str(tmp_path), word) for word in init["command"] + init["args"]]
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "api.token").touch(0o400)
    for token in "old", "new":
        subprocess.run(command, check=True)
        (tmp_path / "api.token").write_text(token)
        assert (tmp_path / "state" / "api.token").read_text() == token


def test_every_metric_and_variable_that_they_name_exists():
    text = "".join(path.read_text() for path in DEPLOY.rglob("*.*") if path.suffix != ".key")
    metrics = {name for name, _, _ in METRICS} | {"rejected_total", "info"}
    assert set() < set(re.findall(r"driftpeer_(\w+)", text)) <= metrics
    assert (
        set()
        < set(re.findall(r"DRIFTPEER_[A-Z_]+", text))
        <= {option.envvar for option in run_command.params}
    )


def test_the_client_and_scan_need_nothing_that_windows_lacks():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    [uvloop] = [line for line in project["dependencies"] if line.startswith("uvloop")]
    assert uvloop.endswith("; sys_platform != 'win32'")
    program = """
import sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "uvloop"]))
import peer.client, peer.scan.scanning, peer.cli.main
peer.cli.main.cli(["--help"])
"""
    assert "scan" in subprocess.check_output([sys.executable, "-c", program], text=True)
