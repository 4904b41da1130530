import os
import shutil
import socket

import httpx
import pytest

from forgebot.errors import ForgebotError
from forgebot.ops.demo.gitea import Gitea, free_port


def test_it_runs_from_a_private_folder_restarts_and_leaves_nothing(installed, tmp_path):
    binary = shutil.copy(installed.forge, tmp_path / "gitea")
    binary.chmod(0o700)
    with Gitea(binary) as gitea:
        repo = gitea.create_repo(gitea.create_user("alice"), "widgets")
        gitea.stop()
        gitea.start()
        assert gitea.api("GET", f"/repos/{repo}")["default_branch"] == "main"
        assert gitea.root.stat().st_uid != 0
    os.unlink(binary)
    assert not gitea.root.exists()
    with pytest.raises(httpx.ConnectError):
        httpx.get(gitea.url, trust_env=False)


def test_a_free_port_is_kept_for_the_server_that_names_it():
    port = free_port()
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", port))
    socket.create_server(("127.0.0.1", port)).close()


def test_a_busy_port_is_named(installed):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        gitea = Gitea(installed.forge, busy.getsockname()[1])
        with pytest.raises(ForgebotError, match=f"cannot listen on {gitea.url}"), gitea:
            pass
    assert not gitea.root.exists()
