"""The copy of the gateway's key that `attach` and `login` make for `ssh`."""

import os
import signal
import subprocess
import sys

import pytest

JOIN = """
from types import SimpleNamespace as Table
from forgebot.cli import sessions

sessions._aaau = lambda host: ["sh", "-c", 'cat "$AAAU_IDENTITY"; exec cat']
sessions._run_aaau(Table(url="box", host_key="public", key=Table(value="private")))
"""


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGTERM])
def test_it_goes_when_the_terminal_closes(tmp_path, ending):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", JOIN], env=env, **pipes) as joined:
        assert joined.stdout.readline() == b"private\n"
        assert list(tmp_path.iterdir())
        joined.send_signal(ending)
        assert joined.wait() == 128 + ending
    assert not list(tmp_path.iterdir())
