"""Serving speed against FastAPI with River or LightGBM, and a peer's latency and cycle under bulk load.

    python scripts/bench_api.py [speed] [latency] [--data-dir DIR] [--rivals ENVIRONMENT]
    python scripts/bench_api.py rich --data-dir DIR
    python scripts/bench_api.py release --release CHECKOUT

`rich` sets a peer that has learned magic.csv beside LightGBM. `release` sets a linear one beside a peer of
another checkout. The other parts use a linear peer too.

The rival is installed into its own environment on the first run.
"""

import argparse
import asyncio
import csv
import json
import os
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import numpy as np
import psutil
import rivals
import uvloop

sys.path.append(str(Path(__file__).parents[1]))

from peer.client import Client
from peer.daemon.config import load_cluster, write_cluster
from peer.protocol.cluster import Cluster
from peer.schema.columns import Column, Schema
from tests.peers import Peers, driftpeer, wait_until

INFER = "/v2/models/default/infer"
CYCLE = 0.1


class Table:
    """Rows of 20 random numbers, or those of a table whose last column has two classes, as requests."""

    def __init__(self, path):
        rng = np.random.default_rng(0)
        if path:
            header, *lines = csv.reader(path.read_text().splitlines())
            cells = rng.permutation(np.array(lines))
            self.names, self.values = header[:-1], cells[:, :-1].astype(float)
            self.labels = cells[:, -1] == max(cells[:, -1])
        else:
            self.names, self.values = [f"f{n}" for n in range(20)], rng.normal(size=(5000, 20))
            self.labels = self.values[:, :3].sum(axis=1) > 0

    def rows(self, count, labelled=False):
        rows = [dict(zip(self.names, row, strict=True)) for row in self._values(count).tolist()]
        for row, label in zip(rows, np.resize(self.labels, count), strict=True) if labelled else ():
            row["class"] = str(int(label))
        return {"rows": rows}

    def tensor(self, count):
        data = self._values(count).astype("<f4").tobytes()
        tensor = {"name": "rows", "shape": [count, len(self.names)], "datatype": "FP32"}
        inputs = [tensor | {"parameters": {"binary_data_size": len(data)}}]
        header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
        return request(INFER, header + data, f"Inference-Header-Content-Length: {len(header)}\r\n")

    def _values(self, count):
        return np.resize(self.values, (count, len(self.names)))


def request(path, body, headers=""):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{headers}"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def load(port, message, clients, seconds, every=0.0):
    """Send `message` again and again, and return the latencies.

    With `every`, a request is due at that interval, and one that is held up counts from when it was due.
    """

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        due = time.perf_counter()
        end = due + seconds
        while (now := time.perf_counter()) < end:
            if now < due:
                await asyncio.sleep(due - now)
                due = time.perf_counter()
            writer.write(message)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.split(b"\ncontent-length:")[1].split(b"\r")[0]))
            assert head.startswith(b"http/1.1 200"), body
            latencies.append(time.perf_counter() - due)
            due = due + every if every else time.perf_counter()
        writer.close()

    async def run():
        await asyncio.gather(*(client() for _ in range(clients)))

    latencies = []
    uvloop.run(run())
    return latencies


def rates(server, message, clients, seconds):
    """Requests per CPU-second of the server, and per second."""
    process, port = server
    cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
    count = len(load(port, message, clients, seconds))
    return count / (sum(process.cpu_times()[:2]) - cpu), count / (time.perf_counter() - start)


@contextmanager
def rival_server(environment, package, *arguments):
    rivals.install(environment, (*rivals.SERVER, package))
    with socket.create_server(("127.0.0.1", 0)) as bound:
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        child = rivals.start(environment, package, bound.fileno(), *arguments, pass_fds=[bound.fileno()])
        port = bound.getsockname()[1]
    try:
        yield psutil.Process(child.pid), port
    finally:
        child.kill()
        child.wait()


def server_of(peer):
    return psutil.Process(peer.pid), urlsplit(peer.url).port


def compare(name, own, other, rounds):
    """Two measures of a rate, taking turns. The ratio is the median of the rounds'."""
    ours, theirs = np.array([(own(), other()) for _ in range(rounds)]).T
    print(
        f"| {name} | {np.median(ours):,.0f} | {np.median(theirs):,.0f} | {np.median(ours / theirs):.2f} |",
        flush=True,
    )


def rows_rate(server, message, rows, options):
    """A measure of the rows that it answers in a CPU-second."""
    return lambda: rows * rates(server, message, 16 if rows == 1 else 2, options.seconds)[0]


def rich(_, __, options):
    import lightgbm

    table = Table(options.data_dir / "magic.csv")
    columns = map(
        Column, table.names, repeat("number"), table.values.mean(0).tolist(), table.values.std(0).tolist()
    )
    cluster = Cluster(Schema("class", ("0", "1"), tuple(columns)))
    data = lightgbm.Dataset(table.values, table.labels, feature_name=table.names)
    booster = lightgbm.train({"objective": "binary", "num_threads": 1, "verbose": -1}, data)

    def in_process(count):
        started, calls = time.process_time(), 0
        while (spent := time.process_time() - started) < options.seconds:
            calls += len(booster.predict(table.values[:count], num_threads=1))
        return calls / spent

    with tempfile.TemporaryDirectory() as folder, Peers(folder, cluster) as peers:
        peer, versions = peers.start(), []
        Client(peer.url, peer.token).learn(table.rows(len(table.labels), labelled=True)["rows"])
        while not (len(versions) > 10 and versions[-1] and versions[-1] == versions[-10]):  # until it rests
            versions.append(peer.status()["model"])
            time.sleep(cluster.cycle)
        booster.save_model(file := Path(folder) / "lightgbm.txt")
        print(
            f"\n| Rows per CPU-second | {peer.status()['model_functions']:,} functions | LightGBM | Ratio |"
        )
        print("|---|--:|--:|--:|")
        ours, one = server_of(peer), table.rows(1)
        with rival_server(options.rivals, "lightgbm", file) as rival:
            load(rival[1], theirs := request("/tuned/predict", one), 1, 0.01)
            own = rows_rate(ours, request("/v1/predict", one), 1, options)
            compare(
                "One row, beside a tuned FastAPI", own, rows_rate(rival, theirs, 1, options), options.rounds
            )
        for count in (1_000, 10_000):
            own = rows_rate(ours, table.tensor(count), count, options)
            compare(
                f"Binary batch of {count:,}, beside `predict`",
                own,
                partial(in_process, count),
                options.rounds,
            )


def release(_, table, options):
    cases = {
        "One row": (request("/v1/predict", table.rows(1)), 1),
        "JSON batch of 1,000": (request("/v1/predict", table.rows(1000)), 1000),
        "Binary batch of 1,000": (table.tensor(1000), 1000),
    }
    with tempfile.TemporaryDirectory() as folder, Peers(folder, Path(folder) / "cluster") as peers:
        with (source := Path(folder) / "rows.csv").open("w") as file:
            writer = csv.DictWriter(file, [*table.names, "class"])
            writer.writeheader()
            writer.writerows(table.rows(1000, labelled=True)["rows"])
        flags = "--from", source, "--label", "class", "--out", peers.cluster_dir, "--cycle", CYCLE
        driftpeer("init", *flags, cwd=options.release, check=True)
        linear = msgspec.structs.replace(load_cluster(peers.cluster_dir)[0], linear=True)
        write_cluster(own := Path(folder) / "linear", linear)
        pair = []
        for where in ({"cluster_dir": own}, {"prefix": ["env", "-C", options.release]}):
            pair.append(peer := peers.start(**where))
            peers.start(join=[peer], **where)
            peer.post("/v1/learn", table.rows(1000, labelled=True))
        wait_until(lambda: all(peer.status()["model"] for peer in pair))
        print("\n| Rows per CPU-second | driftpeer | The other checkout | Ratio |\n|---|--:|--:|--:|")
        for name, case in cases.items():
            compare(name, *(rows_rate(server_of(one), *case, options) for one in pair), options.rounds)


def speed(peer, table, options):
    ours, token = server_of(peer), f"Authorization: Bearer {peer.token}\r\n"
    one, batch, labelled = table.rows(1), table.rows(1000), table.rows(1, labelled=True)
    cases = [
        ("One row", request("/v1/predict", one), "predict", one, 16),
        ("JSON batch of 1,000", request("/v1/predict", batch), "predict", batch, 4),
        ("Binary batch of 1,000", table.tensor(1000), "predict", batch, 4),
        ("Learn one row, 16 clients", request("/v1/learn", labelled, token), "learn", labelled, 16),
    ]
    print(
        "| Requests | driftpeer | FastAPI + River | Ratio | Tuned rival | Ratio |\n|---|--:|--:|--:|--:|--:|"
    )
    with rival_server(options.rivals, "river") as rival:
        load(rival[1], request("/v1/learn", table.rows(1000, labelled=True)), 1, 0.01)
        for name, message, route, body, clients in cases:
            runs = [(ours, message), *((rival, request(f"/{way}/{route}", body)) for way in ("v1", "tuned"))]
            # Taking turns, so that a change in the machine's load falls on all three.
            rounds = [[rates(*run, clients, options.seconds) for run in runs] for _ in range(options.rounds)]
            per_cpu, per_second = np.median(rounds, axis=0).T
            for unit, (own, usual, tuned) in [("CPU-second", per_cpu), ("second", per_second)][
                : 1 + (route == "learn")
            ]:
                cells = f"{own:,.0f} | {usual:,.0f} | {own / usual:.1f} | {tuned:,.0f} | {own / tuned:.1f}"
                print(f"| {name}, per {unit} | {cells} |", flush=True)


def latency(peer, table, options):
    port, token = urlsplit(peer.url).port, f"Authorization: Bearer {peer.token}\r\n"
    limits = peer.get("/v1/schema")["limits"]
    row_bytes = len(json.dumps(table.rows(1000, labelled=True))) / 1000
    most = min(limits["rows"], int(0.98 * limits["body_bytes"] / row_bytes))
    largest, with_ids = table.rows(most), table.rows(most) | {"ids": list(range(most))}
    cases = [
        ("Nothing", b"", 0),
        ("Learn, 4 clients, batches of 1,000", request("/v1/learn", table.rows(1000, True), token), 4),
        (f"Learn, batches of {most:,}", request("/v1/learn", table.rows(most, True), token), 1),
        (f"Predict, JSON batches of {most:,}", request("/v1/predict", largest), 1),
        ("The same with ids", request("/v1/predict", with_ids, token), 1),
        (f"Predict, binary batches of {limits['rows']:,}", table.tensor(limits["rows"]), 1),
    ]
    seconds, single = options.seconds * options.rounds, request("/v1/predict", table.rows(1))
    print("\n| Load | Its batches per second | Median, ms | p99, ms | Cycles run |\n|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1) as pool:
        for name, message, clients in cases:
            before = peer.status()
            bulk = pool.submit(load, port, message, clients, seconds)
            waits = np.array(load(port, single, 1, seconds, every=0.005)) * 1000
            batches, after = len(bulk.result()) / seconds, peer.status()
            ran, missed = (after[key] - before[key] for key in ("cycles", "cycles_missed"))
            cells = (
                f"{statistics.median(waits):.1f} | {np.percentile(waits, 99):.1f} | {ran} of {ran + missed}"
            )
            print(f"| {name} | {batches:,.0f} | {cells} |", flush=True)


def main():
    parts = {"speed": speed, "latency": latency, "rich": rich, "release": release}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["speed", "latency"], help=", ".join(parts))
    parser.add_argument("--release", type=Path, help="a checkout of another version")
    parser.add_argument("--data-dir", type=Path, help="use spambase.csv from here, not 20 random features")
    parser.add_argument("--rivals", type=Path, default=rivals.DEFAULT_ENVIRONMENT)
    parser.add_argument("--method", default="challenger")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for part, flag in (("rich", "data-dir"), ("release", "release")):
        if part in options.parts and not getattr(options, flag.replace("-", "_")):
            parser.error(f"{part} needs --{flag}")
    table = Table(options.data_dir and options.data_dir / "spambase.csv")
    cluster = Cluster(Schema.of_numbers(table.names, ["0", "1"]), options.method, CYCLE, linear=True)
    with tempfile.TemporaryDirectory() as folder, Peers(folder, cluster) as peers:
        print(f"{len(table.names)} features, {options.method}, {os.cpu_count()} cores, state in {folder}\n")
        peer = peers.start()
        peers.start(join=[peer])
        peer.post("/v1/learn", table.rows(1000, labelled=True))
        wait_until(lambda: peer.status()["model"])
        for part in options.parts:
            parts[part](peer, table, options)


if __name__ == "__main__":
    main()
