"""How many real peers this machine holds, and whether injected faults measure as they were set.

usage: python scripts/bench_testbed.py [RUN]... [-- more flags for driftpeer testbed]
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

AF_HARD = "--peers 200 --cycle 0.15 --faults af-hard --drift-every 200 --duration 58"
RUNS = {
    "thousand": "--peers 1000 --cycle 0.5 --duration 40",
    "three-hundred": "--peers 300 --cycle 0.1 --method adagolf --duration 20",
    "af-hard": AF_HARD,
    "af-hard-kill": f"{AF_HARD} --churn-by kill",
}
CPU_SECONDS = 5.0  # over which the cores in use are measured, starting as long after the peers are up


def cpu_seconds(process: psutil.Process) -> float:
    try:
        return sum(process.cpu_times()[:4])  # with the children that it has reaped
    except psutil.NoSuchProcess:
        return 0.0


def cores_in_use(testbed: psutil.Process) -> tuple[float, float]:
    """By the process that feeds and observes, and by the launcher with its peers."""

    def read() -> tuple[float, float, float]:
        peers = sum(map(cpu_seconds, testbed.children(recursive=True)))
        return time.monotonic(), cpu_seconds(testbed), peers

    before = read()
    time.sleep(CPU_SECONDS)
    seconds, own, peers = (now - then for now, then in zip(read(), before, strict=True))
    return own / seconds, peers / seconds


def describe_drift(samples: list[dict[str, str]]) -> str:
    at = next(number for number, sample in enumerate(samples) if "drift" in sample["events"])
    errors = [float(sample["error"] or "nan") for sample in samples]
    back = (
        int(s["cycle"]) for s, error in zip(samples[at + 2 :], errors[at + 2 :], strict=True) if error < 0.1
    )
    cycles = next((f"{cycle - int(samples[at]['cycle'])} cycles" for cycle in back), "never")
    return (
        f"error {statistics.fmean(errors[at - 5 : at]):.3f} before the drift, {max(errors[at:]):.3f} after, "
        f"{statistics.fmean(errors[-5:]):.3f} at the end; back under 0.10: {cycles}"
    )


def measure(name: str, extra: list[str]) -> None:
    flags = [*RUNS[name].split(), *extra]
    print(f"{name}: driftpeer testbed {' '.join(flags)}", flush=True)
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "peer", "testbed", *flags, "--port", "0", "--json", "--out", out]
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as testbed:
            first = testbed.stderr.readline()
            if "http://" not in first:
                sys.exit(first + testbed.stderr.read())
            time.sleep(CPU_SECONDS)
            own, peers = cores_in_use(testbed)
            output, log = testbed.communicate()
        if testbed.returncode:
            sys.exit(log)
        samples = list(csv.DictReader(Path(out, "run.csv").read_text().splitlines()))
    summary = json.loads(output)
    for key, value in summary.items():
        if isinstance(value, int | float):
            print(f"  {key:24} {value:.6g}")
    cost = 1e6 * peers * summary["cycle"] / summary["peers"]
    print(
        f"  cores: {peers:.2f} for peers ({cost:.0f} us a cycle, all in), {own:.2f} to feed and observe them"
    )
    if any(event["kind"] == "drift" for event in summary["events"]):
        print(f"  {describe_drift(samples)}")


if __name__ == "__main__":
    words = [*sys.argv[1:], "--"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"any of {', '.join(RUNS)}; by default all")
    runs = parser.parse_args(words[: words.index("--")]).runs or list(RUNS)
    if unknown := set(runs) - RUNS.keys():
        parser.error(f"no run is called {unknown.pop()}")
    for run in runs:
        measure(run, words[words.index("--") + 1 : -1])
