"""A real `driftpeer testbed` process, and its dashboard's routes."""

import json
import os
import re
import signal
import subprocess
import urllib.request

import psutil

from tests.peers import DRIFTPEER, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class RunningTestbed:
    def __init__(self, folder, flags):
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self._log = folder / "log"
        command = [*DRIFTPEER, "testbed", "--port", "0", "--json", "--duration", "280", *flags.split()]
        with self._log.open("w") as log:
            env = os.environ | {"TMPDIR": str(self.temporary)}
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=env)

    def __enter__(self):
        def address():
            assert self.process.poll() is None, self.log()
            return re.search(r"http://\S+", self.log())

        self.url = wait_until(address, timeout=120)[0]
        self.wait(lambda state: True)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def log(self):
        return self._log.read_text()

    def call(self, route, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        url = route if "://" in route else self.url + route
        with _DIRECT.open(urllib.request.Request(url, data, headers or {}), timeout=60) as answer:
            return json.load(answer)

    def control(self, name, **settings):
        return self.call(f"control/{name}", settings)

    def wait(self, condition):
        """Return the first state for which `condition` holds. `state["now"]` is its latest sample."""

        def check():
            state = self.call("state")
            state["now"] = state["history"] and state["history"][-1]
            return state["now"] and condition(state) and state

        return wait_until(check, timeout=120, every=0.1)

    def family(self):
        """The launcher, then the peers."""
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        output, _ = self.process.communicate(timeout=120)
        assert self.process.returncode == 0, self.log()
        return json.loads(output)
