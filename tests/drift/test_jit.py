import os
import subprocess
import sys

# A folder beneath a file cannot be made, even by root. So numba is left with nowhere to write.
NOWHERE = {
    "NUMBA_CACHE_DIR": f"{os.devnull}/cache",
    "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
}


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_kernels_run_where_no_cache_can_be_written():
    done = run("import peer.scan, peer.drift.cusum as c; print(c.threshold(256.0))", **NOWHERE)
    assert (done.stdout, done.stderr) == ("3072.0\n", "")


def test_the_peers_test_of_conflict_needs_no_numba():
    assert run("import sys, peer.drift.conflict; print('numba' in sys.modules)").stdout == "False\n"
