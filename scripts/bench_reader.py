"""Time the table reader against Arrow's bare CSV reader, and show that its memory stays flat.

    python scripts/bench_reader.py [--rows 2000000 20000000] [--data-dir DIR]

Each reading is a fresh process. With --data-dir, the CSV files there are read too.
"""

import argparse
import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATED = 100_000  # distinct rows in a made file


def measure(path: str, reader: str) -> None:
    import pyarrow.csv

    from peer.data.table import open_table

    cpu = time.process_time()
    if reader == "arrow":
        rows = sum(map(len, pyarrow.csv.open_csv(path, pyarrow.csv.ReadOptions(use_threads=False))))
    else:
        with open_table(path, ["class"]) as table:
            rows = sum(map(len, table.batches(table.kinds | {"class": "text"})))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([rows, time.process_time() - cpu, megabytes]))


def make(folder: Path, sizes: list[int]) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet

    values = np.random.default_rng(0).uniform(0, 10, (REPEATED, 3)).round(6)
    labels = np.where(values[:, 0] + values[:, 1] > 8, "above", "below").tolist()
    rows = [(*row, label) for row, label in zip(values.tolist(), labels, strict=True)]
    names = ("a", "b", "c", "class")
    plain = "".join("{},{},{},{}\n".format(*row) for row in rows)
    for size in sizes:
        with (folder / f"plain-{size}.csv").open("w") as file:
            file.writelines([",".join(names) + "\n", *[plain] * (size // REPEATED)])
    times = min(sizes) // REPEATED
    quoted = "".join('{},{},{},"{}"\r\n'.format(*row) for row in rows)
    (folder / "quoted-crlf.csv").write_text(",".join(names) + "\r\n" + quoted * times)
    (folder / "plain.csv.gz").write_bytes(
        gzip.compress(b"a,b,c,class\n") + gzip.compress(plain.encode(), 1) * times
    )
    (folder / "plain.jsonl").write_text(
        "".join(json.dumps(dict(zip(names, r, strict=True))) + "\n" for r in rows) * times
    )
    table = pa.table(dict(zip(names, [*values.T, labels], strict=True)))
    pyarrow.parquet.write_table(pa.concat_tables([table] * times), folder / "plain.parquet")


def run(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument(
        "--make", type=Path, help=argparse.SUPPRESS
    )  # apart, since children inherit peak memory
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    if options.make:
        return make(options.make, options.rows)
    print("| File | Rows | CPU s | Rows per CPU-s | CPU against Arrow | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        run("--make", folder, "--rows", *options.rows)
        for path in [
            *sorted(Path(folder).iterdir()),
            *sorted(options.data_dir.glob("*.csv*") if options.data_dir else []),
        ]:
            rows, cpu, megabytes = json.loads(run("--measure", path, "driftpeer"))
            ratio = (
                f"{cpu / json.loads(run('--measure', path, 'arrow'))[1]:.1f}x" if ".csv" in path.name else ""
            )
            speed = f"{rows:,} | {cpu:.2f} | {rows / cpu:,.0f} | {ratio}"
            print(f"| {path.name} | {speed} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
