"""The parts that need no engine. scripts/check-compose runs the containers."""

import os
import subprocess
from pathlib import Path

import pytest

from peer.testbed.compose import claim, prepare
from peer.testbed.folder import Folder


def test_the_key_is_made_at_the_first_start_and_then_kept(tmp_path):
    keys = []
    for name in ("a", "a", "b"):
        (tmp_path / name).mkdir(exist_ok=True)
        prepare(Folder(tmp_path / name))
        keys.append((tmp_path / name / "cluster/cluster.key").read_text())
    assert keys[0] == keys[1] != keys[2]


def test_replicas_never_share_a_state_folder_and_a_freed_one_is_taken_again(tmp_path):
    folder, slots = Folder(tmp_path), range(1, 3)
    with claim(folder, slots) as first:
        with claim(folder, slots) as second, pytest.raises(ValueError, match="room"), claim(folder, slots):
            pass
        with claim(folder, slots) as again:
            assert (first, second, again) == (1, 2, 2)


def test_the_check_fails_where_there_is_no_engine(tmp_path):
    script = Path(__file__).parents[2] / "scripts/check-compose"
    env = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    done = subprocess.run([script], env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "no Docker engine" in done.stderr
