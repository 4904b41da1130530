"""Installs release 0.2.0 from this clone's history, with the libraries that the tests run on."""

import subprocess

from tests.support import installed as installs
from tests.support.tools import CHECKOUT

COMMIT = "755d556"


class MissingHistory(Exception):
    pass


def install(folder, tools):
    """Make a venv in `folder` whose commands and modules are the release's."""
    git = ["git", "-c", f"safe.directory={CHECKOUT}", "-C", CHECKOUT]
    archive = subprocess.run([*git, "archive", COMMIT, *installs.PACKAGES], capture_output=True)
    if archive.returncode:
        raise MissingHistory(
            f"release 0.2.0 (commit {COMMIT}) is not in this checkout's history; in a shallow "
            f"clone, run `git fetch --unshallow`. git said: {archive.stderr.decode().strip()}"
        )
    source = folder / "source"
    source.mkdir()
    subprocess.run(["tar", "-x", "--no-same-owner", "-C", source], input=archive.stdout, check=True)
    return installs.Installed(installs.make_venv(folder / "venv", source), tools)
