"""The files in deploy/, each under its ecosystem's validator."""

import json
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from peer.cli.run import command as run_command
from peer.daemon.api.metrics import METRICS
from peer.daemon.config import write_cluster
from tests.daemon.gossiping import cluster

DEPLOY = Path(__file__).parents[2] / "deploy"


def check(tool, *args):
    path = shutil.which(tool) or shutil.which(tool, path=sysconfig.get_path("scripts"))
    if not path:
        pytest.skip(f"{tool} is not installed")
    done = subprocess.run([path, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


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
    assert check("kubernetes-validate", "--strict", built).stdout.count("passed for") == 4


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
    rules = str(DEPLOY / "prometheus" / "alerts.yml")
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [rules], "tests": [case]}))
    check("promtool", "test", "rules", tmp_path / "cases.yml")


def test_every_metric_and_variable_that_they_name_exists():
    text = "".join(path.read_text() for path in DEPLOY.rglob("*.*") if path.suffix != ".key")
    metrics = {name for name, _, _ in METRICS} | {"rejected_total"}
    assert set() < set(re.findall(r"driftpeer_(\w+)", text)) <= metrics
    assert (
        set()
        < set(re.findall(r"DRIFTPEER_[A-Z_]+", text))
        <= {option.envvar for option in run_command.params}
    )
