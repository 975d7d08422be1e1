"""Real `driftpeer run` processes for tests."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from peer.daemon.config import write_cluster

DRIFTPEER = [sys.executable, "-m", "peer"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until(condition, timeout=60, every=0.05):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(every)
    return value


def driftpeer(*args, **settings):
    return subprocess.run([*DRIFTPEER, *map(str, args)], capture_output=True, text=True, **settings)


class RunningPeer:
    def __init__(self, command, state, log_file, env):
        self.state = state
        self._log_file = log_file
        with log_file.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env={**os.environ, **env})
        self.pid = self.process.pid

    def wait(self):
        addresses = wait_until(self._addresses, every=0.02)
        self.url, self.gossip, self.http = addresses["url"], addresses["gossip"], addresses["http"]
        self.token = (self.state / "api.token").read_text().strip()
        return self

    def _addresses(self):
        assert self.process.poll() is None, f"the peer exited:\n{self.log()}"
        path = self.state / "addresses.json"
        addresses = json.loads(path.read_text()) if path.exists() else {}
        return addresses if addresses.get("pid") == self.pid else None

    def get(self, path):
        return self.post(path, None)

    def post(self, path, body):
        """The answer's JSON. Raises `urllib.error.HTTPError` unless the status is 2xx."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with _DIRECT.open(urllib.request.Request(self.url + path, data, headers), timeout=60) as answer:
            return json.load(answer)

    def status(self):
        return self.get("/v1/status")

    def log(self):
        return self._log_file.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Peers:
    """Writes a cluster folder, unless `cluster` is the path of one, and kills its peers on leaving."""

    def __init__(self, folder, cluster):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.cluster_dir = cluster if isinstance(cluster, Path) else self.folder / "cluster"
        if not isinstance(cluster, Path):
            write_cluster(self.cluster_dir, cluster)
        self.started = []
        self._numbers = itertools.count()

    def start(
        self,
        join=(),
        state=None,
        args=(),
        gossip="127.0.0.1:0",
        http="127.0.0.1:0",
        cluster_dir=None,
        env=None,
        prefix=(),
        wait=True,
    ):
        """`join` takes peers or addresses. With `wait=False`, call `.wait()` on the result."""
        number = next(self._numbers)
        state = state or self.folder / f"state-{number}"
        command = [*prefix, *DRIFTPEER, "run", "--cluster", cluster_dir or self.cluster_dir, "--state", state]
        command += ["--gossip", gossip, "--http", http, *args]
        for seed in join:
            command += ["--join", getattr(seed, "gossip", seed)]
        peer = RunningPeer(list(map(str, command)), state, self.folder / f"peer-{number}.log", env or {})
        self.started.append(peer)
        return peer.wait() if wait else peer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for peer in self.started:
            peer.kill()
