"""Serving speed against FastAPI with River, and a peer's latency and cycle under bulk load.

    python scripts/bench_api.py [speed] [latency] [--data-dir DIR] [--rivals ENVIRONMENT]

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
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import rivals
import uvloop

sys.path.append(str(Path(__file__).parents[1]))

from peer.protocol.cluster import Cluster
from peer.schema.columns import Schema
from tests.peers import Peers, wait_until

INFER = "/v2/models/default/infer"
CYCLE = 0.1


class Table:
    """Rows of 20 random numbers, or Spambase's, as requests."""

    def __init__(self, data_dir):
        rng = np.random.default_rng(0)
        if data_dir:
            header, *lines = csv.reader((data_dir / "spambase.csv").read_text().splitlines())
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
def river(environment, table):
    rivals.install(environment)
    with socket.create_server(("127.0.0.1", 0)) as bound:
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        child = rivals.start(environment, "river", bound.fileno(), pass_fds=[bound.fileno()])
        port = bound.getsockname()[1]
    try:
        load(port, request("/v1/learn", table.rows(1000, labelled=True)), 1, 0.01)
        yield psutil.Process(child.pid), port
    finally:
        child.kill()
        child.wait()


def speed(peer, table, options):
    ours, token = (
        (psutil.Process(peer.pid), urlsplit(peer.url).port),
        f"Authorization: Bearer {peer.token}\r\n",
    )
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
    with river(options.rivals, table) as rival:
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
    parts = {"speed": speed, "latency": latency}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts), help="speed, latency, or both")
    parser.add_argument("--data-dir", type=Path, help="use spambase.csv from here, not 20 random features")
    parser.add_argument("--rivals", type=Path, default=rivals.DEFAULT_ENVIRONMENT)
    parser.add_argument("--method", default="challenger")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    table = Table(options.data_dir)
    cluster = Cluster(Schema.of_numbers(table.names, ["0", "1"]), options.method, CYCLE)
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
