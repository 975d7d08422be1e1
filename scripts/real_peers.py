"""What the benchmarks of real peer processes share: a cluster, its feeds, its models and its CPU time."""

import compileall
import io
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow.csv

from peer.client import Client, NoModel
from peer.learning.encode import Encoder
from peer.learning.modelfile import load_model
from tests.peers import DRIFTPEER, Peers, RunningPeer, driftpeer, wait_until

CYCLE = 0.05  # seconds, where only accuracy is measured
STREAM_RATE = 500  # rows a second, for each site
QUIET_SECONDS = 4
BUSY = 0.1  # the share of a core above which a peer is at work

# As pip does for a rival. A checkout's modules may otherwise be compiled at each start of a process.
compileall.compile_dir(Path(__file__).parents[1] / "peer", quiet=1)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch  # for the bookmarks of feeds
        yield Path(scratch)


@contextmanager
def started(sample: Path, count: int, *flags: Any) -> Iterator[list[RunningPeer]]:
    """Peers of a new cluster with the schema of `sample`, whose files go beside it."""
    cluster = sample.with_name("cluster")
    driftpeer("init", "--from", sample, "--label", "class", "--out", cluster, *flags, check=True)
    with Peers(sample.parent, cluster) as peers:
        seed = peers.start()
        others = [peers.start(join=[seed], wait=False) for _ in range(count - 1)]
        yield [seed, *(peer.wait() for peer in others)]


def wait_for_views(peers: list[RunningPeer]) -> None:
    wait_until(lambda: all(peer.status()["view_size"] >= min(len(peers) - 1, 10) for peer in peers))


@contextmanager
def running(
    sample: pd.DataFrame, count: int, *flags: Any, cycle: float = CYCLE
) -> Iterator[tuple[Path, list[RunningPeer]]]:
    """Peers that know each other, on a short cycle."""
    with scratch_folder() as folder:
        file = written(sample, folder / "sample.csv")
        with started(file, count, "--cycle", cycle, *flags) as peers:
            wait_for_views(peers)
            yield folder, peers


def written(table: pd.DataFrame, file: Path) -> Path:
    """As CSV, by Arrow, since pandas takes many seconds over a million rows."""
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table, preserve_index=False), file)
    return file


@contextmanager
def feeding(peer: RunningPeer, file: Path, *flags: Any) -> Iterator[subprocess.Popen]:
    """`driftpeer feed`, which is ended on leaving if it still runs."""
    command = [*DRIFTPEER, "feed", file, "--state", peer.state, *map(str, flags)]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as feed:
        try:
            yield feed
        finally:
            if feed.poll():
                log.seek(0)
                raise SystemExit(f"a feed failed:\n{log.read()}")
            feed.kill()


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])


def children_cpu_seconds() -> float:
    """Of all that this process has started, running or ended. Its own time is left out."""
    return sum(os.times()[2:4]) + sum(map(cpu_seconds, psutil.Process().children(recursive=True)))


class Rest:
    """A test of rest. A model that grows stands still while a peer searches, so peers must be idle too."""

    def __init__(self, peers: list[RunningPeer], seconds: float = QUIET_SECONDS) -> None:
        self._peers, self._seconds = peers, seconds
        self._last, self._rested = self._look(), False

    def _look(self) -> tuple[float, list[Any], np.ndarray]:
        cpu = np.array([cpu_seconds(psutil.Process(peer.pid)) for peer in self._peers])
        return time.monotonic(), [peer.status()["model"] for peer in self._peers], cpu

    def __call__(self) -> bool:
        then, models, cpu = self._last
        if time.monotonic() - then >= self._seconds:
            self._last = now, new_models, new_cpu = self._look()
            self._rested = all(models) and new_models == models and max(new_cpu - cpu) < BUSY * (now - then)
        return self._rested


def served_model(peer: RunningPeer) -> bytes | None:
    with Client(peer.url, peer.token) as client:
        try:
            return client.model()
        except NoModel:
            return None


def model_error(model_file: bytes | None, test: pd.DataFrame) -> float:
    """Scored in this process, so that it costs the peers nothing."""
    if model_file is None:
        return 1.0
    model, schema = load_model(model_file)
    encoder = Encoder(schema)
    features = encoder.columns({name: test[name] for name in test})
    return float(np.mean(model.predict(features) != encoder.labels(test["class"])))


def shared_error(
    train: pd.DataFrame, parts: list[pd.DataFrame], test: pd.DataFrame, streamed: bool, limit: float = 600
) -> float:
    """Through `driftpeer feed` and `predict --shared`, once the cluster has come to rest."""
    with running(train, len(parts)) as (folder, peers):
        with ExitStack() as stack:
            feeds = []
            for number, (peer, part) in enumerate(zip(peers, parts, strict=True)):
                pace = ("--rate", min(STREAM_RATE, len(part) // 3)) if streamed else ()
                feeds.append(
                    stack.enter_context(feeding(peer, written(part, folder / f"{number}.csv"), *pace))
                )
            for feed in feeds:
                feed.wait()
        wait_until(Rest(peers), timeout=limit, every=0.5)
        file = written(test, folder / "test.csv")
        answer = driftpeer("predict", file, "--shared", "--state", peers[0].state, check=True)
    predicted = pd.read_csv(io.StringIO(answer.stdout), dtype=str)["prediction"]
    return float(np.mean(predicted.to_numpy() != test["class"].to_numpy()))
