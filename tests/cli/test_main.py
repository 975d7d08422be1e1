import subprocess
import sys

import pytest
from click.testing import CliRunner

from peer.cli.main import COMMANDS, cli


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example(name):
    assert f"driftpeer {name}" in CliRunner().invoke(cli, [name, "--help"]).stdout.partition("Example")[2]


def test_help_and_the_client_load_no_heavy_library():
    code = """
import sys, peer.client, peer.cli.main
peer.cli.main.cli(["--help"], standalone_mode=False)
print("loaded:", *{"pyarrow", "numba", "matplotlib", "rich", "pandas", "aiohttp"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("loaded:\n")
