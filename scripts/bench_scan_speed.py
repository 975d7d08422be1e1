"""Time `scan` beside MOA's naive Bayes with DDM, in memory and from files.

    python scripts/bench_scan_speed.py [memory] [out] [files] [--data-dir DIR] [--large-rows 20000000]

It needs a JDK, and takes MOA's jar from the capymoa wheel. With --data-dir, Usenet is timed too.
`files` needs two idle cores, and about 1.3 GB of temporary space.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pyarrow as pa
import pyarrow.csv

from peer.data.streams import add_noise, sea, sea_labels, sea_points
from peer.lab.omr import usenet
from peer.scan import save, scan

METHODS = ("cusum", "ddm")
CONCEPT_ROWS = 500_000  # in the large files
# A child's peak memory starts at its parent's, so a small process stands between this one and it.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def moa_command(cache: Path) -> list:
    jar = cache / "moa.jar"
    if not jar.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", cache, "capymoa"], check=True
        )
        with zipfile.ZipFile(max(cache.glob("capymoa-*.whl"))) as wheel:
            jar.write_bytes(wheel.read("capymoa/jar/moa.jar"))
    subprocess.run(["javac", "-cp", jar, "-d", cache, Path(__file__).with_name("MoaScan.java")], check=True)
    return ["java", "-cp", f"{jar}{os.pathsep}{cache}", "MoaScan"]


def write(path: Path, parts, width: int, kind: str = "numeric") -> Path:
    """As ARFF or as CSV, by the suffix."""
    names = [*(f"f{index}" for index in range(width)), "class"]
    attributes = "".join(f"@attribute {name} {kind}\n" for name in names[:-1])
    arff = f"@relation rows\n{attributes}@attribute class {{0,1}}\n@data\n"
    with path.open("wb") as file:
        file.write((arff if path.suffix == ".arff" else ",".join(names) + "\n").encode())
        for points, labels in parts:
            table = pa.table([*points.round(6).T, labels], names)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
    return path


def long_sea(rows: int):
    rng = np.random.default_rng(10_000)
    for concept, start in enumerate(range(0, rows, CONCEPT_ROWS)):
        points = sea_points(min(CONCEPT_ROWS, rows - start), rng)
        yield points, add_noise(sea_labels(points, concept), 2, 0.1, rng)


def turning(rows: int, width: int):
    """Normal columns, and a logistic rule that is drawn anew for each quarter of the rows."""
    rng = np.random.default_rng(10_000)
    points = rng.normal(size=(4, rows // 4, width))
    scores = (points @ rng.normal(size=(4, width, 1))).ravel()
    return points.reshape(-1, width), (rng.logistic(size=rows) < scores).astype(int)


def cpu_seconds(history, method: str, out: Path | None = None) -> float:
    times = []
    for _ in range(9):
        start = time.process_time()
        result = scan(*history, method=method)
        if out:
            save(result, out)
        times.append(time.process_time() - start)
    return statistics.median(times[2:])


def in_memory(moa: list, folder: Path, data_dir: Path | None) -> None:
    histories = {"SEA": (sea(60_000, np.random.default_rng(10_000)), "numeric")}
    histories["SEA, 600,000 rows"] = (sea(600_000, np.random.default_rng(10_000)), "numeric")
    histories["12 columns, 4 concepts, 100,000 rows"] = (turning(100_000, 12), "numeric")
    if data_dir:
        histories["Usenet"] = (usenet(data_dir), "{0,1}")  # MOA is quicker on these than on numbers
    print(
        "| Rows per CPU-second | MOA | cusum | ddm | cusum, with models and report |\n|---|---|---|---|---|"
    )
    for name, (history, kind) in histories.items():
        rows, width = history[0].shape
        file = write(folder / "rows.arff", [history], width, kind)
        passes = subprocess.run([*moa, file, "1.5"], capture_output=True, text=True, check=True).stdout
        rival = statistics.median(map(float, passes.split()))
        ours = [
            *(cpu_seconds(history, method) for method in METHODS),
            cpu_seconds(history, "cusum", out=folder / "out"),
        ]
        cells = " | ".join(f"{rows / own:,.0f} ({rival / own:.1f}x)" for own in ours)
        print(f"| {name} | {rows / rival:,.0f} | {cells} |", flush=True)


def measure(command: list, cores: int) -> list[float]:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    launcher = [sys.executable, "-S", "-c", LAUNCHER, *command]
    output = subprocess.check_output(launcher, preexec_fn=lambda: os.sched_setaffinity(0, allowed))
    return list(map(float, output.split()))


def ours(file: Path, method: str) -> list:
    return [sys.executable, "-m", "peer", "scan", file, "--label", "class", "--method", method]


def report_cost(folder: Path) -> None:
    """The whole command, with and without --out, where models are many or large."""
    rng = np.random.default_rng(10_000)
    labels, points = rng.integers(0, 256, 100_000), rng.normal(size=(300, 1000, 10))
    histories = {
        "256 classes, 100,000 rows": (rng.normal(rng.normal(size=(256, 10))[labels]), labels),
        "256 classes, 20,000 rows": (
            rng.normal(rng.normal(size=(256, 10))[labels[:20_000]]),
            labels[:20_000],
        ),
        "300 concepts, 300,000 rows": (
            points.reshape(-1, 10),
            (points @ rng.normal(size=(300, 10, 1)) > 0).ravel().astype(int),
        ),
        "300 curved concepts, 300,000 rows": (
            points.reshape(-1, 10),
            (points @ rng.normal(size=(300, 10, 1)) > 2 * np.square(points[..., :1]) - 2).ravel().astype(int),
        ),
    }
    print("\n| CPU-seconds | Plain | With --out |\n|---|---|---|")
    for name, history in histories.items():
        command = ours(write(folder / "rows.csv", [history], 10), "cusum")
        plain, out = (
            min(measure([*command, *flags], 2)[1] for _ in range(2))
            for flags in ([], ["--out", folder / "out"])
        )
        print(f"| {name} | {plain:.2f} | {out:.2f} ({out / plain:.2f}x) |", flush=True)


def from_files(moa: list, folder: Path, large_rows: int, rounds: int) -> None:
    def run(name: str, command: list, cores: tuple[int, ...] = (2,), runs: int = 1) -> None:
        medians = np.median([[measure(command, count) for count in cores] for _ in range(runs)], axis=0)
        for count, (wall, cpu, megabytes) in zip(cores, medians, strict=True):
            print(f"| {name} | {count} | {wall:.2f} | {cpu:.2f} | {megabytes:,.0f} |", flush=True)

    print("\n| File to answer | Cores | Seconds | CPU-seconds | Peak MB |\n|---|---|---|---|---|")
    for rows in (60_000, large_rows // 10, large_rows):
        files = [
            write(
                folder / name,
                [sea(rows, np.random.default_rng(10_000))] if rows == 60_000 else long_sea(rows),
                3,
            )
            for name in ("rows.csv", "rows.arff")
        ]
        os.sync()  # or writing the files back takes a core from the first run
        for method in METHODS:
            if rows == 60_000:
                subprocess.run(ours(files[0], method), stdout=subprocess.DEVNULL, check=True)  # compiles
            run(
                f"{rows:,} rows, {method}",
                ours(files[0], method),
                (2, 1) if rows == large_rows else (2,),
                rounds,
            )
        run(f"{rows:,} rows, MOA", [*moa, files[1]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["memory", "out", "files"])
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--large-rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=7, help="runs of each file")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "driftpeer" / "moa")
    options = parser.parse_args()
    moa = moa_command(options.cache)
    with tempfile.TemporaryDirectory() as folder:
        if "memory" in options.parts:
            in_memory(moa, Path(folder), options.data_dir)
        if "out" in options.parts:
            report_cost(Path(folder))
        if "files" in options.parts:
            from_files(moa, Path(folder), options.large_rows, options.rounds)


if __name__ == "__main__":
    main()
